package rke2

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/rke2"
)

// The exit statuses with which the scripts of this file refuse.
const (
	etcdStillRuns = 75
	wouldUnmount  = 76
)

// etcdGone is the part of a script that goes no further while RKE2's etcd has a process. It is in
// the write itself, because a resumed run may come to that write days after the stop.
var etcdGone = fmt.Sprintf(`waited=0
while :; do
	running=$(pgrep -a -x etcd) || [ $? = 1 ] || exit 1
	case $running in */server/db/etcd/*) ;; *) break ;; esac
	if [ $waited = 10 ]; then echo "$running"; exit %d; fi
	waited=$((waited + 1))
	sleep 1
done
`, etcdStillRuns)

// killallIsSafe reports whether a version's rke2-killall.sh is of August 2024 or later. An earlier
// one unmounts what is mounted in the data folder that it knows, and deletes the content if that fails.
func killallIsSafe(version string) bool {
	n := numbers(version)
	if n == nil {
		return false
	}
	first, backported := map[int]int{28: 13, 29: 8, 30: 4}[n[1]]
	return n[1] > 30 || backported && n[2] >= first
}

// killall is the command that stops RKE2 with its containers. Stopping the unit leaves etcd running,
// and the script succeeds even if it finds no container.
func killall(host rke2.Host) step.Command {
	script := path.Join(path.Dir(host.Binary), "rke2-killall.sh")
	if killallIsSafe(host.Version) {
		return step.Sh(`RKE2_DATA_DIR=$2 "$1" || exit`+"\n"+etcdGone, script, host.DataDir())
	}
	return step.Sh(fmt.Sprintf(`if grep -F " $2" /proc/mounts; then exit %d; fi
RKE2_DATA_DIR=$2 "$1" || exit
`, wouldUnmount)+etcdGone, script, rke2.DefaultDataDir)
}

// stopAll stops RKE2 and its containers on the host of w, proves that etcd has stopped, and then
// runs the commands in next.
func stopAll(ctx context.Context, w step.Writer, name string, next ...step.Command) error {
	host, err := rke2.Look(ctx, w)
	if err != nil {
		return err
	} else if host.Binary == "" {
		return &step.Problem{Reason: "RKE2 is no longer installed on " + w.Host().Name}
	}
	command := killall(host)
	for _, c := range next {
		command.Script += c.Script + " || exit\n"
	}
	command.Repeatable = true
	_, err = runStopped(ctx, w, name, command)
	return err
}

// runStopped makes a write whose script has [etcdGone], and returns what it printed.
func runStopped(ctx context.Context, w step.Writer, name string, command step.Command) (string, error) {
	result, err := w.Run(ctx, name, command)
	host, text := w.Host().Name, result.Text()
	switch {
	case err != nil:
		return "", err
	case result.ExitCode == etcdStillRuns:
		return "", &step.Problem{
			Reason: "etcd still runs on " + host + ", so its data is left as it is", Output: text[strings.LastIndexByte(text, '\n')+1:],
			Fix: "rke2-killall.sh misses the containers of another runtime, and before August 2024 those of another data-dir. " +
				"With " + server.unit() + " stopped, kill etcd and the other containers there, and resume the run.",
		}
	case result.ExitCode == wouldUnmount:
		return "", &step.Problem{
			Reason: "the rke2-killall.sh on " + host + " would unmount RKE2's data, and may delete it", Output: text,
			Fix: "Upgrade RKE2 there to v1.28.13, v1.29.8, v1.30.4 or later, whose script does not.",
		}
	}
	return text, result.Err("the command to " + name)
}

// aside begins a script: once etcd has stopped, it sets $aside to a name beside $1 that is not taken.
var aside = etcdGone + `n=1
while [ -e "$1.belay-$n" ]; do n=$((n + 1)); done
aside=$1.belay-$n
`

// moveAside renames a folder with etcd's data, if it is there, and returns its new name. The write
// must not be repeated blindly: after a reboot the folder may be a new one.
func moveAside(ctx context.Context, w step.Writer, name, dir string) (string, error) {
	return runStopped(ctx, w, name, step.Sh(aside+`[ ! -e "$1" ] || { mv -- "$1" "$aside" && echo "$aside"; }`, dir))
}

// copyAside is [moveAside] for server/db, of which it copies etcd's folder.
func copyAside(ctx context.Context, w step.Writer, name, dir string) (string, error) {
	return runStopped(ctx, w, name, step.Sh(aside+`[ ! -d "$1/etcd" ] || { mkdir -m 700 "$aside" && cp -a "$1/etcd" "$aside/etcd" && echo "$aside"; }`, dir))
}
