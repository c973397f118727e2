package basic

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
)

// The bits of a mode that let everybody read a file, and pass through a folder.
const (
	readableByAll   = 0o004
	searchableByAll = 0o001
)

// place is what the surroundings of a path mean for a change there.
type place struct {
	private   bool   // it leads to a file that not everybody can read
	unmounted string // the mount point that it lies in, if nothing is mounted there
}

// placeScript prints a line with that mount point, and then, for a file, its
// mode and those of the folders above it. The second stat is BSD's.
const placeScript = `at=$(readlink -f -- "$1" 2>/dev/null) || at=$1
unmounted=
if [ -r /etc/fstab ] && [ -r /proc/mounts ]; then
	while read -r device point _ options _; do
		case $device,$options, in '#'* | *,noauto,*) continue ;; esac
		point=${point%/}
		case $point in /*) ;; *) continue ;; esac
		case $at in "$point"/*) grep -qF " $point " /proc/mounts || unmounted=$point ;; esac
	done </etc/fstab
fi
printf 'in %s\n' "$unmounted"
[ -f "$at" ] || exit 0
set --
while [ -n "$at" ]; do set -- "$@" "$at"; at=${at%/*}; done
stat -L -c %a "$@" 2>/dev/null || stat -L -f %Lp "$@"`

func lookAround(ctx context.Context, r step.Reader, path string) (place, error) {
	text, err := must.Query(ctx, r, "the look at the folders of "+path, step.Sh(placeScript, path))
	if err != nil {
		return place{}, err
	}
	mount, modes, _ := strings.Cut(text, "\n")
	found, needed := place{unmounted: strings.TrimSpace(strings.TrimPrefix(mount, "in"))}, uint64(readableByAll)
	for word := range strings.FieldsSeq(modes) {
		mode, err := strconv.ParseUint(word, 8, 12)
		if err != nil {
			return place{}, fmt.Errorf("stat gave %q as a mode on the way to %s", word, path)
		}
		found.private, needed = found.private || mode&needed == 0, searchableByAll
	}
	return found, nil
}
