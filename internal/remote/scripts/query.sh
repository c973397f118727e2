# shellcheck shell=sh
# Read-only commands on a long-lived shell. The shell waits for none, so it can always be told to
# stop one. The signal for that is URG, which any other process that gets it ignores.

# query PROGRAM runs a program in a process group of its own, and ends that group with it, so that
# no child is left to print into a later reply.
query() {
	jobs >/dev/null 2>&1
	{
		exec 9<&-
		b_stop=
		trap 'b_stop=1' URG
		frame
		printf %s "$1" | setsid sh &
		{
			wait $!
			b_status=$?
			if [ -n "$b_stop" ]; then
				kill -0 -$! || kill -KILL $!
				halt $!
			fi
			kill -KILL -$!
		} 2>/dev/null
		frame $b_status
	} &
	b_query=$!
}

cancel() { [ -z "$b_query" ] || kill -URG "$b_query" 2>/dev/null; }

b_query=
trap cancel EXIT
