# shellcheck shell=sh
# Makes the file $1 for an upload, private before anything is in it. Uploads whose names begin with
# $2 are from earlier tries, which a reboot or a kill has kept from clearing up.

require_pmxcfs "$1"
for left in "$2"*; do
	case $left in *.old) ;; *) [ ! -e "$left" ] || rm -rf "$left" ;; esac
done
umask 077
set -C
true >"$1"
