# shellcheck shell=sh
# Puts an uploaded file in place, or removes it.

staged=$1 path=$2 folder=$3 size=$4 mode=$5 new_mode=$6 owner=$7 group=$8
trap '[ ! -e "$staged" ] || rm -f "$staged"' EXIT

fail() {
	printf '%s\n' "$1" >&2
	exit 1
}

# attributes PATH prints MODE:UID:GID.
attributes() { stat -L -c %a:%u:%g "$1" 2>/dev/null || stat -L -f %Mp%03Lp:%u:%g "$1"; }

[ "$(wc -c <"$staged")" -eq "$size" ] || fail 'the upload is incomplete'
[ -h "$path" ] || [ ! -e "$path" ] || [ -f "$path" ] || fail 'something other than a file is there'
sync "$staged" || exit

has=$(attributes "$staged") || exit
old=$has
if [ -f "$path" ]; then
	old=$(attributes "$path") || exit
	mode=${mode:-${old%%:*}}
	if [ -e /sys/fs/selinux/enforce ]; then chcon --reference="$path" "$staged" 2>/dev/null; fi
fi

# What is right already is left alone, because /etc/pve refuses chown and chmod. A new file on such
# a file system takes the mode that it is given there. chown goes first: it clears setuid.
ids=${old#*:}
ids=${owner:-${ids%:*}}:${group:-${ids#*:}}
if [ "$ids" != "${has#*:}" ]; then chown -- "$ids" "$staged" || exit; fi
if [ -z "$mode" ]; then
	chmod "$new_mode" "$staged" 2>/dev/null
elif [ "$((0$mode))" != "$((0${has%%:*}))" ]; then
	chmod "$mode" "$staged" || exit
fi

if [ -d "$path" ]; then
	# A link to a folder, which plain mv would move the file into. Busybox cannot replace it in one move.
	mv -fT "$staged" "$path" 2>/dev/null || mv -fh "$staged" "$path" 2>/dev/null ||
		{ rm -f "$path" && mv -f "$staged" "$path"; } || exit
else
	mv -f "$staged" "$path" || exit
fi
sync "$folder" 2>/dev/null
exit 0
