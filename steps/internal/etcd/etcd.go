// Package etcd asks the etcd member on an RKE2 server, with curl. etcdctl is only in a container,
// which cannot be entered while RKE2 is stopped, and etcd outlives RKE2.
package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
)

// Member is an entry of the member list.
type Member struct {
	ID       uint64   `json:"ID,string"`
	Name     string   `json:"name,omitempty"` // empty until it has first started
	PeerURLs []string `json:"peerURLs"`
	Learner  bool     `json:"isLearner,omitempty"`
}

// Node returns the name of the member's Node: RKE2 adds a hyphen and a random suffix to it.
func (m Member) Node() string { return m.Name[:max(strings.LastIndexByte(m.Name, '-'), 0)] }

// Address returns the address at which the member's peers reach it.
func (m Member) Address() string {
	for _, peer := range m.PeerURLs {
		if parsed, err := url.Parse(peer); err == nil {
			return parsed.Hostname()
		}
	}
	return ""
}

func (m Member) String() string {
	if m.Name == "" {
		return "the unstarted member at " + m.Address()
	}
	return m.Name
}

// View is what one member says.
type View struct {
	// Healthy means that it completed a read, which takes a quorum. Reason says why not.
	Healthy bool
	Reason  string
	// Silent means that it did not tell its health, so that Healthy is false for want of an answer.
	Silent bool
	// Members is empty if it did not answer. A member lists them with no quorum too.
	Members []Member
}

// Client asks the member on one server.
type Client struct {
	r       step.Reader
	dataDir string
}

// On returns a client for the member on the host of r.
func On(r step.Reader, dataDir string) Client { return Client{r, dataDir} }

// The member's own settings say where it listens: on [::1] if the first service-cidr is IPv6, and
// elsewhere if etcd-arg says so. The port for clients speaks only gRPC, except in releases that are
// too old to have one for HTTP. curl exits with 7 when it cannot connect.
const prelude = `command -v curl >/dev/null || exit 127
set -f
export no_proxy='*'
tls=$1/server/tls/etcd config=$1/server/db/etcd/config
listens() { sed -n "s/^listen-$1-urls: *[\"']*\([^,\"']*\).*/\1/p" "$config" 2>/dev/null; }
post() {
	urls=$(listens client-http; listens client)
	for url in ${urls:-https://127.0.0.1:2382 https://127.0.0.1:2379}; do
		curl -sS -m "$1" --cacert "$tls/server-ca.crt" --cert "$tls/server-client.crt" --key "$tls/server-client.key" \
			-X POST -d "$3" "$url/v3/$2"
		code=$?
		[ $code -eq 7 ] || break
	done
	return $code
}
`

const separator = "\n--\n"

// The pod's own probe adds ?serializable=true, and so passes with no quorum.
const lookScript = prelude + `metrics=$(listens metrics)
curl -sS -m 5 "${metrics:-http://127.0.0.1:2381}/health"
printf '\n--\n'
post 5 cluster/member/list '{}'`

func (c Client) command(script string, args ...string) step.Command {
	command := step.Sh(script, append([]string{c.dataDir}, args...)...)
	command.Shared = true
	return command
}

// ExpectLook says that [Client.Look] is about to be called.
func (c Client) ExpectLook(ctx context.Context) { c.r.Expect(ctx, c.command(lookScript)) }

func (c Client) query(ctx context.Context, script string, args ...string) (step.Result, error) {
	result, err := c.r.Query(ctx, c.command(script, args...))
	if err == nil && result.ExitCode == 127 {
		err = &step.Problem{Reason: c.r.Host().Name + " has no curl, with which belay asks etcd", Fix: "Install curl there."}
	}
	return result, err
}

// Look asks the member for its health and its peers. That it does not answer is a result.
func (c Client) Look(ctx context.Context) (View, error) {
	result, err := c.query(ctx, lookScript)
	if err != nil {
		return View{}, err
	}
	return parseView(c.r.Host().Name, result)
}

func parseView(host string, result step.Result) (View, error) {
	first, second, _ := strings.Cut(string(result.Stdout), separator)
	var health struct{ Health, Reason string }
	var list struct{ Members []Member }
	healthErr, listErr := json.Unmarshal([]byte(first), &health), json.Unmarshal([]byte(second), &list)
	view := View{Healthy: health.Health == "true", Reason: health.Reason, Silent: healthErr != nil, Members: list.Members}
	switch {
	case view.Healthy && (listErr != nil || len(list.Members) == 0):
		return View{}, &step.Problem{Reason: "etcd on " + host + " is healthy, but does not list its members", Output: result.Output()}
	case healthErr != nil && len(list.Members) == 0:
		view.Reason = "it does not answer"
	case !view.Healthy && view.Reason == "":
		view.Reason = "it cannot complete a read"
	}
	return view, nil
}

// The peers' port offers HTTP/2, and then breaks off its answer.
const reachScript = prelude + `curl -sS --http1.1 -m 3 --cacert "$tls/peer-ca.crt" --cert "$tls/peer-server-client.crt" \
	--key "$tls/peer-server-client.key" "$2/version"`

// The exit codes of curl which show that a member is not there.
const (
	noConnection = 7
	noAnswer     = 28
	otherCA      = 60 // it is the etcd of another cluster that answers
)

// Reaches reports whether a member answers its peers, for one whose host cannot be asked.
// A failure that does not show the member to be absent is an error.
func (c Client) Reaches(ctx context.Context, m Member) (bool, error) {
	for _, peer := range m.PeerURLs {
		result, err := c.query(ctx, reachScript, peer)
		if err != nil || result.ExitCode == 0 {
			return err == nil, err
		} else if code := result.ExitCode; code != noConnection && code != noAnswer && code != otherCA {
			return false, &step.Problem{Reason: fmt.Sprintf("%s cannot tell whether %s is alive", c.r.Host().Name, m), Output: result.Output()}
		}
	}
	return false, nil
}

// Remove takes a member out of the cluster, if it is still in it. It needs a quorum.
func (c Client) Remove(ctx context.Context, w step.Writer, m Member) error {
	command := step.Sh(prelude+`post 30 cluster/member/remove "$2"`, c.dataDir, fmt.Sprintf(`{"ID":"%d"}`, m.ID))
	command.Repeatable = true
	result, err := w.To(c.r.Host().Name).Run(ctx, "remove the etcd member "+m.String(), command)
	if err != nil {
		return err
	}
	// RKE2 may have been quicker, and etcd has several ways of saying so.
	view, err := c.Look(ctx)
	if err != nil {
		return err
	}
	if len(view.Members) == 0 || slices.ContainsFunc(view.Members, func(member Member) bool { return member.ID == m.ID }) {
		return &step.Problem{Reason: "etcd did not remove the member " + m.String(), Output: result.Output()}
	}
	return nil
}
