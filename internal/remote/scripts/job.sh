# shellcheck shell=sh disable=SC2034,SC2154
# Jobs: commands that outlive the shell that starts them. A job is these files in the run's folder:
#
#   ID.s         its state, in lines that are only ever appended
#                  w PROCESS  answers for it: first the shell, then the job's own supervisor
#                  d SECONDS  is the uptime past which it is killed
#                  p PID      the command has begun, in this process group
#                  t          it is being killed
#                  x STATUS   it has ended
#                  empty o|e  that stream has ended, and holds only its end mark
#                  o|e SIZE   that stream has ended, and is so many bytes long
#                  cut o|e    the rest of that stream does not fit
#                  tail o|e   the end of that stream is stored
#   ID.o, ID.e   its output, followed by an end mark; ID.ot and ID.et hold the end of a cut stream
#   ID.rMARK     somebody has replied to the request that started it
#   ID.u         a link to the file that is being uploaded for it

# identify PID|self sets b_process to the pid and start time of a live process.
identify() {
	read -r b_stat <"/proc/$1/stat" || return
	# shellcheck disable=SC2086 # the fields after the program's name
	set -- "${b_stat%% *}" ${b_stat##*) }
	b_process=$1.${21}
	[ "$2" != Z ]
}

alive() { identify "${1%.*}" && [ "$b_process" = "$1" ]; }

# create FILE succeeds for one caller only.
create() {
	set -C
	true >"$1"
	set -- $?
	set +C
	return "$1"
}

# running JOB loads a job's state, and succeeds if the job has yet to end.
running() {
	b_state='' b_owner='' b_due='' b_group='' b_exit='' b_out='' b_err=''
	while read -r b_key b_value; do
		b_state="$b_state $b_key=$b_value"
		case $b_key in
		w) b_owner=$b_value ;;
		d) b_due=$b_value ;;
		p) b_group=$b_value ;;
		x) b_exit=$b_value ;;
		o) b_out=$b_value ;;
		e) b_err=$b_value ;;
		esac
	done <"$1.s" && [ -z "$b_exit" ] && alive "$b_owner"
}

# report ID FROM FROM replies with a job's state, and then its output from the given offsets.
report() {
	b_job=$b_dir/$1
	if running "$b_job" 2>/dev/null; then
		frame "$b_state running"
	elif [ -e "$b_job.s" ]; then
		frame "$b_state"
	else
		frame absent
	fi
	recite o "$2" "$b_out" 2>/dev/null
	recite e "$3" "$b_err" >&2 2>/dev/null
	frame
}

# recite o|e FROM [SIZE] prints a stream. Starting tail for a short one would be a tenth of a job's cost.
recite() {
	case $b_state in *" empty=$1"*) return ;; esac
	[ -s "$b_job.$1" ] || return
	if [ "$2" = 1 ] && [ -n "$3" ] && [ "$3" -le 512 ] && slurp "$3" <"$b_job.$1"; then
		printf %s "$b_text"
	else
		tail -c "+$2" "$b_job.$1"
	fi
}

# slurp SIZE reads its input into b_text, and fails unless that is sure to be exact. Shells drop NUL
# and give meanings to other bytes, so it takes none that is not text but the end mark's first.
slurp() {
	b_text=
	while IFS= read -r b_value; do
		b_text="$b_text$b_value
"
	done
	b_text=$b_text$b_value
	case $b_text in *[![:print:][:space:]]*[![:print:][:space:]]*) return 1 ;; esac
	[ ${#b_text} = "$1" ]
}

# tails ID replies with the ends of a job's cut streams.
tails() {
	frame
	cat "$b_dir/$1.ot" 2>/dev/null
	cat "$b_dir/$1.et" >&2 2>/dev/null
	frame
}

# keep o|e END stores a stream. Writing to the file itself, the command would fail on a full disk, and
# truncate its own output by opening /dev/stderr.
keep() {
	trap '' XFSZ
	ulimit -f "$b_blocks"
	b_size=
	if { cat && { read -r _ b_size </proc/self/fdinfo/1 || true; }; } >>"$b_job.$1"; then
		# A child of the command may have kept the stream open until the job was forgotten.
		[ -e "$b_job.s" ] || return
		if [ "$b_size" = ${#2} ]; then echo "empty $1"; else echo "$1 $b_size"; fi >>"$b_job.s"
		return
	fi
	echo "cut $1" >>"$b_job.s"
	tail -c 4096 >"$b_job.$1t" || cat >/dev/null
	echo "tail $1" >>"$b_job.s"
}

# supervise PROGRAM END runs a job's command, with stdout on descriptor 4 and stderr on 1. It holds
# the lease and the command does not, so that a daemon which the command starts locks nothing.
supervise() {
	identify self
	echo "w $b_process" >>"$b_job.s"
	b_text="echo p \$\$ >>$b_quoted_dir/${b_job##*/}.s || exit; exec 2>&5 5>&-; $1"
	if [ -n "$b_piped" ]; then
		$b_signals setsid sh 5>&1 >&4 4>&- 9<&- <<-END
			$b_text
		END
	else
		printf %s "$b_text" | $b_signals setsid sh 5>&1 >&4 4>&- 9<&-
	fi
	echo "x $?" >>"$b_job.s"
	exec 9<&-
	printf %s "$2" >&4
	printf %s "$2"
}

# start ID SECONDS PROGRAM END starts a job, unless it exists. The reply comes when the job ends, or
# on hurry.
#
# The state file is made first and the seat checked second. So either the job's file was there before
# a later shell removed the seat, and that shell finds it, or the job never starts.
start() {
	jobs >/dev/null 2>&1
	b_job=$b_dir/$1
	if create "$b_job.s" 2>/dev/null; then
		if [ -e "$b_seat" ] && intend "$2" 2>/dev/null; then
			launch "$@"
			return
		fi
		rm -f "$b_job.s"
	fi
	b_replied=$b_mark
	if [ -e "$b_job.s" ]; then
		report "$1" 1 1
	else
		frame refused
		frame
	fi
}

intend() {
	read -r b_now _ </proc/uptime
	echo "w $b_shell" >>"$b_job.s" || return
	[ "$1" = 0 ] || echo "d $((${b_now%.*} + $1))" >>"$b_job.s"
}

# The keeper of stderr holds the other keeper's pipe, so the reply waits for both. A child of the
# command may delay it for ever, by when the job's files are gone and nothing must be said.
launch() {
	{
		exec 6>&-
		supervise "$3" "$4" | {
			exec 9<&-
			keep e "$4"
		} &
	} 4>&1 2>/dev/null | {
		exec 6>&- 9<&-
		{
			keep o "$4"
			[ -e "$b_job.s" ] && create "$b_job.r$b_mark" && [ -e "$b_job.s" ]
		} >/dev/null 2>&1 && report "$1" 1 1
	} &
}

# hurry ID replies to start now, unless that has been done.
hurry() {
	[ "$b_replied" != "$b_mark" ] || return
	b_replied=$b_mark
	if create "$b_dir/$1.r$b_mark" 2>/dev/null || [ ! -e "$b_dir/$1.r$b_mark" ]; then report "$1" 1 1; fi
}

# expire JOB kills a job that is past its deadline.
expire() {
	running "$1" && [ -n "$b_group" ] || return
	echo t >>"$1.s"
	halt "$b_group"
}

# forget ID... removes jobs. Their state goes first: see launch.
forget() {
	b_count=$#
	for b_id; do
		set -- "$@" "$b_dir/$b_id.s" "$b_dir/$b_id".*
		# An upload that is still there was never put in place.
		[ ! -e "$b_dir/$b_id.u" ] || set -- "$@" "$(readlink "$b_dir/$b_id.u")"
	done
	shift $b_count
	[ $# = 0 ] || rm -f "$@"
}

# remember ID FILE notes where a job's upload is staged.
remember() {
	case $2 in /*) ;; *) set -- "$1" "$PWD/$2" ;; esac
	ln -sf "$2" "$b_dir/$1.u" 2>/dev/null
}
