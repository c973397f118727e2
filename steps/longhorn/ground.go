package longhorn

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
)

// ground is what a node itself shows at the path of a disk.
type ground struct {
	path     string // with links resolved
	uuid     string // in longhorn-disk.cfg; empty if there is none
	mount    string // the mount point of the filesystem that it is on
	declared []string
	replicas []string
}

// groundScript prints facts, each after its name. The path may not exist, so the filesystem is
// that of the nearest folder that does. A mount point is declared in fstab or by a unit.
const groundScript = `set -e
at=$1 rest=
while [ ! -d "$at" ]; do rest=/${at##*/}$rest; at=${at%/*}; at=${at:-/}; done
at=$(readlink -f "$at")
[ -r "$at" ] && [ -x "$at" ] || { echo "$at cannot be read without root" >&2; exit 1; }
mount=$(findmnt -n -o TARGET -T "$at")
printf 'path %s\nmount %s\n' "$at$rest" "$mount"
if [ -e "$1/longhorn-disk.cfg" ]; then
	config=$(tr -d '\n' <"$1/longhorn-disk.cfg")
	printf 'config %s\n' "$config"
fi
if [ -e "$1/replicas" ]; then
	names=$(ls -A "$1/replicas")
	printf 'replicas %s\n' "$(printf %s "$names" | tr '\n' ' ')"
fi
if [ -e /etc/fstab ]; then
	while read -r device point _ || [ -n "$device" ]; do
		case $device in '' | '#'*) ;; *) printf 'declared %s\n' "$point" ;; esac
	done </etc/fstab
fi
for unit in /etc/systemd/system/*.mount; do
	[ ! -f "$unit" ] || sed -n 's/^ *Where *= */declared /p' "$unit"
done`

func readGround(ctx context.Context, r step.Reader, dir string) (ground, error) {
	var g ground
	if !path.IsAbs(dir) {
		return g, fmt.Errorf("the path of a disk, %q, is not absolute", dir)
	}
	facts, err := must.Query(ctx, r, "looking at "+dir, step.Sh(groundScript, path.Clean(dir)))
	if err != nil {
		return g, err
	}
	for line := range strings.Lines(facts) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name {
		case "path":
			g.path = path.Clean(value)
		case "mount":
			g.mount = value
		case "declared":
			g.declared = append(g.declared, path.Clean(strings.ReplaceAll(value, `\040`, " ")))
		case "replicas":
			g.replicas = strings.Fields(value)
		case "config":
			var config struct{ DiskUUID string }
			if err := json.Unmarshal([]byte(value), &config); err != nil {
				return g, fmt.Errorf("read longhorn-disk.cfg in %s: %w", dir, err)
			}
			g.uuid = config.DiskUUID
		}
	}
	return g, nil
}

// unmounted returns a mount point that should hold the path, and on which nothing is mounted.
func (g ground) unmounted() string {
	for _, point := range g.declared {
		if strings.HasPrefix(g.path+"/", point+"/") && len(point) > len(g.mount) {
			return point
		}
	}
	return ""
}

// idleDevices returns the devices with a filesystem that Longhorn could use, mounted nowhere.
// A node that was rebuilt around its data disk has one, and no line for it in fstab.
func idleDevices(ctx context.Context, r step.Reader, ignored []string) ([]string, error) {
	result, err := r.Query(ctx, step.Exec("lsblk", "-rnp", "-o", "NAME,FSTYPE,MOUNTPOINT"))
	if err != nil {
		return nil, err
	}
	var idle []string
	for line := range strings.Lines(string(result.Stdout)) {
		f := strings.Fields(line)
		if len(f) == 2 && (f[1] == "ext4" || f[1] == "xfs") && !slices.Contains(ignored, f[0]) {
			idle = append(idle, f[0])
		}
	}
	return idle, result.Err("lsblk")
}
