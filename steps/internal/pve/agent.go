package pve

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/belay-run/belay/engine/step"
)

// Interface is a network interface as a guest's agent reports it.
type Interface struct {
	MAC       string `json:"hardware-address"`
	Addresses []struct {
		IP     string `json:"ip-address"`
		Prefix Int    `json:"prefix"`
	} `json:"ip-addresses"`
}

// Interfaces asks the agent of a VM on any node that is up.
func (c Client) Interfaces(ctx context.Context, node string, vmid int) ([]Interface, error) {
	answer, err := get[struct{ Result []Interface }](ctx, c, request(vmPath(node, vmid)+"/agent/network-get-interfaces"))
	return answer.Result, err
}

// Inside returns a Reader whose queries run as root in a VM of the client's own node, through the
// guest agent, and so need no login and no host key. Their scripts show in the node's process
// list, and they take no environment and no input. Its other calls reach the node.
func (c Client) Inside(vm step.Host) step.Reader { return inside{c.r, vm} }

type inside struct {
	step.Reader
	vm step.Host
}

func (in inside) Host() step.Host { return in.vm }

// Expect does nothing, where the node's own would run the queries on the node.
func (inside) Expect(context.Context, ...step.Command) {}

// relay runs $1 and adds its exit status. Proxmox puts output into JSON as if it were text, which
// only base64 is sure to survive.
const relay = `export LC_ALL=C PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
{ sh -c "$1"; printf '\n%s' $?; } | base64`

func (in inside) Query(ctx context.Context, c step.Command) (step.Result, error) {
	if len(c.Env)+len(c.Credentials)+len(c.Stdin) > 0 {
		return step.Result{}, errors.New("a query through the guest agent takes no environment and no input")
	}
	limit := cmp.Or(c.Timeout, 30*time.Second)
	outer := QM("guest", "exec", strconv.Itoa(in.vm.VMID), "--timeout", strconv.Itoa(int(limit.Seconds())), "--", "sh", "-c", relay, "sh", c.Script)
	outer.Timeout, outer.Large, outer.Secret, outer.SecretStdout = limit+readTimeout, true, c.Secret, c.SecretStdout
	result, err := in.Reader.Query(ctx, outer)
	if err != nil {
		return step.Result{}, fmt.Errorf("its node %s: %w", in.Reader.Host().Name, err)
	} else if result.ExitCode != 0 {
		return step.Result{}, &step.Problem{Reason: "the guest agent runs no command", Output: strings.TrimSpace(string(result.Stderr))}
	}
	return relayed(result.Stdout)
}

// relayed reads what qm printed. Its errors quote none of it, since it may be secret.
func relayed(printed []byte) (step.Result, error) {
	var answer struct {
		Exited Bool   `json:"exited"`
		Out    string `json:"out-data"`
		Err    string `json:"err-data"`
		Cut    Bool   `json:"out-truncated"`
	}
	garbled := errors.New("the answer of the guest agent cannot be understood")
	switch {
	case json.Unmarshal(printed, &answer) != nil:
		return step.Result{}, garbled
	case !bool(answer.Exited):
		return step.Result{}, errors.New("a command in the guest did not end in time")
	case bool(answer.Cut):
		return step.Result{}, errors.New("a command printed more than the guest agent passes on")
	}
	out, err := base64.StdEncoding.DecodeString(answer.Out)
	end := strings.LastIndexByte(string(out), '\n')
	if err != nil || end < 0 {
		return step.Result{}, garbled
	}
	status, err := strconv.Atoi(string(out[end+1:]))
	if err != nil {
		return step.Result{}, garbled
	}
	return step.Result{ExitCode: status, Stdout: out[:end], Stderr: step.Bytes(answer.Err)}, nil
}
