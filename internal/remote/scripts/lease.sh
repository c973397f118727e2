# shellcheck shell=sh disable=SC2034,SC2154
# The run's folder and its lease on the host.
#
# A lease is a file, belay.RUN.*.lease, that anyone may read and that is locked by one shell and the
# supervisors of its jobs. The kernel frees it when they are gone. Each shell locks its own file
# first and looks for another run's second, so two runs never both get through.

# join PLACE... takes the lease and a seat in the run's folder. It replies with the folder's token
# and file system, and with the holder's description if the host is busy.
join() {
	b_holder='' b_signals='' b_fs='' b_mortal='' b_piped=''
	{
		identify self
		b_shell=$b_process
		# This only spares two runs that come at the same moment from both giving way.
		command exec 7<"$1" && flock -w 3 7
		lease "$@"
		exec 7<&-
		locate "$@" && writable || [ -n "$b_holder" ] || establish "$@"
		[ -z "$b_dir" ] || sit
		if [ -n "$b_dir" ] && [ -n "$b_lease" ]; then
			b_fs=$(stat -f -c %T "$b_dir")
			survive || b_mortal=mortal
			# A command in the background would otherwise ignore these two.
			env --default-signal=INT,QUIT true && b_signals='env --default-signal=INT,QUIT'
			# A here-document spares a job two forks, but some shells put a long one in a file.
			[ -p /proc/self/fd/0 ] <<-END && b_piped=1
				$(printf %70000s '')
			END
		else
			unlease
		fi
	} >/dev/null 2>&1
	if [ -n "$b_lease" ]; then
		(
			exec 6>&- 8<"$b_lease" 9<&- >/dev/null 2>&1
			watch
		) &
		b_watchdog=$!
	fi
	frame "token=$b_token fs=$b_fs $b_mortal ${b_lease:+leased}"
	printf %s "$b_holder"
	frame
}

lease() {
	b_lease=
	for b_place; do
		[ -w "$b_place" ] || continue
		b_lease=$b_place/$b_name.$b_me.lease
		(umask 022 && set -C && printf '%s\n' "$b_about" >"$b_lease.new") &&
			command exec 9<"$b_lease.new" && flock -n 9 && mv -f "$b_lease.new" "$b_lease" && break
		rm -f "$b_lease.new"
		b_lease=
	done
	for b_place; do
		for b_file in "$b_place"/belay.*.lease; do
			case ${b_file##*/} in "belay.$b_run."*) continue ;; esac
			if [ -h "$b_file" ] || [ ! -f "$b_file" ] || [ ! -r "$b_file" ]; then continue; fi
			if flock -n -s 8 8<"$b_file"; then
				rm -f "$b_file"
			elif [ -e "$b_file" ]; then
				b_holder=held$(head -c 2000 "$b_file")
				unlease
				return
			fi
		done
	done
}

unlease() {
	exec 9<&-
	[ -z "$b_lease" ] || rm -f "$b_lease"
	b_lease=
}

# locate PLACE... finds the run's folder. One from before a reboot proves nothing, as its last
# writes may not have reached the disk.
locate() {
	read -r b_boot </proc/sys/kernel/random/boot_id
	for b_place; do
		b_dir=$b_place/$b_name
		# shellcheck disable=SC3067 # dash, bash and busybox all have -O
		if [ -h "$b_dir" ] || [ ! -d "$b_dir" ] || [ ! -O "$b_dir" ]; then continue; fi
		read -r b_token b_value <"$b_dir/token" && [ "$b_value" = "$b_boot" ] && return
		discard
	done
	b_dir='' b_token=''
	return 1
}

# writable gives up a folder that has no room for a job's output, unless there are jobs in it.
writable() {
	# shellcheck disable=SC2086 # names of jobs
	forget $b_forgotten
	printf %65536s '' >"$b_dir/probe"
	b_status=$?
	true >"$b_dir/probe"
	[ $b_status != 0 ] || return 0
	for b_file in "$b_dir"/*.s; do [ ! -e "$b_file" ] || return 0; done
	discard
	b_dir='' b_token=''
	return 1
}

establish() {
	b_token=$b_me
	for b_place; do
		b_dir=$b_place/$b_name
		{ [ -w "$b_place" ] && mkdir -m 700 "$b_dir"; } || continue
		echo "$b_token $b_boot" >"$b_dir/token" && writable && return
		rm -rf "$b_place/${b_name:?}"
		b_token=$b_me
	done
	b_dir='' b_token=''
}

# sit unseats the shells of earlier generations, which can then start no more jobs.
sit() {
	for b_file in "$b_dir"/seat.*; do
		case $b_file in "$b_dir/seat.$b_generation."* | "$b_dir/seat.*") ;; *) rm -f "$b_file" ;; esac
	done
	b_seat=$b_dir/seat.$b_generation.$b_me
	true >"$b_seat"
	case $b_dir in
	*\'*) b_quoted_dir=\'$(printf %s "$b_dir" | sed "s/'/'\\\\''/g")\' ;;
	*) b_quoted_dir=\'$b_dir\' ;;
	esac
}

# survive fails if logind will kill the jobs when the login ends. Root moves out of the session.
survive() {
	in_session || return 0
	[ "$(bus get-property org.freedesktop.login1 /org/freedesktop/login1 \
		org.freedesktop.login1.Manager KillUserProcesses)" = 'b true' ] || return 0
	bus call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
		StartTransientUnit 'ssa(sv)a(sa(sv))' "belay-$b_me.scope" fail 1 PIDs au 1 $$ 0 || return
	for b_pause in 0.02 0.1 0.4 1; do
		sleep $b_pause
		in_session || return 0
	done
	return 1
}

in_session() {
	while read -r b_value; do
		case $b_value in 0::*/session-*.scope | *:name=systemd:*/session-*.scope) return 0 ;; esac
	done </proc/self/cgroup
	return 1
}

bus() { busctl --timeout=2 --allow-interactive-authorization=no "$@" </dev/null; }

beat() { kill -WINCH "$b_watchdog" 2>/dev/null; }

# watch enforces deadlines, and kills the shell when it has lost its seat or its heartbeat: behind a
# silent link it would hold the lease for hours. It lasts as long as the lease.
watch() {
	b_quiet=0
	trap 'b_quiet=0' WINCH
	while alive "$b_shell" || ! flock -n -s 8; do
		sleep 1
		b_quiet=$((b_quiet + 1))
		if [ $b_quiet -gt "$b_patience" ] || [ ! -e "$b_seat" ]; then alive "$b_shell" && kill -KILL $$; fi
		read -r b_now _ </proc/uptime
		for b_file in "$b_dir"/*.s; do
			if running "${b_file%.s}" && [ -n "$b_due" ] && [ "${b_now%.*}" -gt "$b_due" ]; then expire "${b_file%.s}"; fi
		done
	done
	rm -f "$b_lease" "$b_seat"
	[ ! -e "$b_dir/swept" ] || busy || discard
}

busy() {
	for b_file in "$b_dir"/*.s; do running "${b_file%.s}" && return; done
	return 1
}

# discard removes the run's folder, and uploads that were never put in place.
discard() {
	for b_file in "$b_dir"/*.u; do [ ! -h "$b_file" ] || rm -f -- "$(readlink "$b_file")"; done
	rm -rf "$b_dir"
}

# leave keep|tidy|sweep PLACE... ends the lease, unless a job runs. With tidy the folder goes if it
# holds no job. With sweep it goes in any case: now, or when its last job ends.
leave() {
	b_mode=$1
	shift
	if [ -n "$b_dir" ] && busy; then
		[ "$b_mode" != sweep ] || true >"$b_dir/swept"
		return
	fi
	for b_place; do
		for b_file in "$b_place/$b_name".*.lease; do [ ! -e "$b_file" ] || rm -f "$b_file"; done
	done
	for b_file in "$b_dir"/*.s; do [ "$b_mode" != tidy ] || [ ! -e "$b_file" ] || return; done
	[ "$b_mode" = keep ] || [ -z "$b_dir" ] || discard
}
