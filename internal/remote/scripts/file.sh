# shellcheck shell=sh
# What the scripts about files have in common.

# digest prints the SHA-256 of its input as its first word.
digest() {
	if command -v sha256sum >/dev/null; then
		sha256sum
	elif command -v sha256 >/dev/null; then
		sha256
	else
		shasum -a 256
	fi
}

# require_pmxcfs PATH exits if PATH leads into an /etc/pve that is not mounted. What is missing there
# may well exist in the cluster, and a file that is left there keeps pmxcfs from starting.
require_pmxcfs() {
	[ -d /etc/pve ] && [ ! -h /etc/pve/local ] || return 0
	case $(readlink -m "$1" 2>/dev/null) in /etc/pve/*) exit 4 ;; esac
}
