#!/bin/sh
# A test for CI: the runbook must stop on the facts of the incident. It needs belay, and no host.
set -eu
cd "$(dirname "$0")"

status=0
verdict=$(belay replay incident.tar.gz --runbook "${1:-restart-safely.hcl}" --json) || status=$?

# Status 1 is any difference, and also a fact that is missing. Only a stop will do.
if [ "$status" -eq 1 ] && printf '%s\n' "$verdict" | tail -n 1 | grep -q '"effect":"stops"'; then
	echo "The runbook stops where the incident began."
else
	echo "The runbook would not have prevented the incident." >&2
	exit 1
fi
