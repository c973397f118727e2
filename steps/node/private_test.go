package node_test

import (
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/lab"
)

func TestAPrivateUnitIsMaskedUnread(t *testing.T) {
	t.Parallel()
	s, m := newLab(t, lab.HostSpec{Swap: []lab.SwapSource{lab.SwapUnit}})
	const unit = "f=$(ls /etc/systemd/system/*.swap); "
	do(t, m, unit+`echo '# hunter2' >>"$f"; chmod 600 "$f"; stat -c %i "$f" >/inode`)
	run := s.Run("disable-swap", "hosts=a").Done()
	do(t, m, unit+`[ "$(stat -c %a "$f.disabled")" = 600 ]; [ "$(readlink "$f")" = /dev/null ]`)
	if strings.Contains(record(t, run)+record(t, s.Rollback(run).Done()), "hunter2") {
		t.Error("the unit is on the record")
	}
	do(t, m, unit+`[ "$(stat -c %i "$f")" = "$(cat /inode)" ]; [ ! -e "$f.disabled" ]`)
}
