package resolver

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// getent asks as programs do; a busybox host may have nslookup alone.
const lookupFunction = `lookup() {
	if command -v getent >/dev/null; then getent hosts "$1"; else nslookup "$1"; fi
}
`

// A resolver that has just been restarted gets a second chance.
const probeScript = lookupFunction + `lookup "$1" || { sleep 1; lookup "$1"; }`

// proofScript looks up $1, if it is not empty. Unless a nameserver has answered that, it goes on to
// the host's package mirrors, the other arguments and a public name, until one resolves. A name in
// /etc/hosts resolves with no server, and so proves nothing.
const proofScript = lookupFunction + `pinned() { grep -Eqis "^[^#]*[[:space:]]${1%.}([[:space:]#]|\$)" /etc/hosts; }
if [ -n "$1" ]; then
	lookup "$1" || { sleep 1; lookup "$1"; } || exit 1
	pinned "$1" || exit 0
	echo "$1 is in /etc/hosts"
fi
shift
mirrors=$(cat /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/yum.repos.d/* /etc/zypp/repos.d/* 2>/dev/null |
	sed -nE 's,^[^#]*(://|@)([[:alnum:]][[:alnum:].-]*\.[[:alpha:]]+)([/: ].*)?$,\2,p' | sort -u | head -n 3)
for try in 1 2; do
	for name in "$@" $mirrors ` + publicName + `; do
		if pinned "$name"; then continue; fi
		echo "looking up $name"
		if lookup "$name"; then exit 0; fi
	done
	[ $try = 2 ] || sleep 1
done
exit 3`

const (
	publicName      = "get.rke2.io"
	nothingResolves = 3 // the exit status of proofScript
)

// probeTimeout lets glibc get past two dead servers, at five seconds each, in both tries.
const probeTimeout = 30 * time.Second

func lookupCommand(script string, args ...string) step.Command {
	c := step.Sh(script, args...)
	c.Timeout, c.Repeatable = probeTimeout, true
	return c
}

// localNames returns names that a site with no internet may resolve.
func localNames(r step.Reader, search []string) []string {
	var names []string
	for _, host := range r.Site().Hosts {
		_, err := netip.ParseAddr(host.Address)
		if err != nil && host.Name != r.Host().Name && strings.Contains(host.Address, ".") && len(names) < 2 {
			names = append(names, host.Address)
		}
	}
	return slices.DeleteFunc(union(names, search), func(name string) bool { return strings.HasPrefix(name, "-") || !strings.Contains(name, ".") })
}

// probeFailure returns a problem if the outcome shows that name, or with none any name, does not resolve.
func probeFailure(name string, result step.Result, err error) (*step.Problem, error) {
	if !errors.Is(err, step.ErrTimeout) && (err != nil || result.ExitCode == 0) {
		return nil, err
	}
	if name == "" || result.ExitCode == nothingResolves {
		return &step.Problem{
			Reason: "none of the names that belay tried resolves",
			Output: result.Output(),
			Fix: "Check that the nameservers can be reached from this host. If they know only the names of your site, give one as probe. " +
				"To set servers that do not answer yet, set verify to false.",
		}, nil
	}
	return &step.Problem{
		Reason: name + " does not resolve",
		Output: result.Output(),
		Fix:    "Check that the nameservers can be reached from this host, and that they know the name.",
	}, nil
}
