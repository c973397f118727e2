package discover

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/internal/survey"
	"github.com/belay-run/belay/steps/internal/fault"
	"github.com/belay-run/belay/steps/internal/kubectl"
	"github.com/belay-run/belay/steps/internal/phrase"
	"github.com/belay-run/belay/steps/internal/pve"
	"github.com/belay-run/belay/steps/internal/rke2"
)

func identityKind() step.Kind {
	return step.Check(step.Spec{
		Name:    "guest_identity",
		Summary: "Learn a host's RKE2 role and cluster from the host itself",
		Details: `It needs no group and no cluster in the inventory. With node it goes through the guest agent of the host's VM (vars.vmid), and so needs no address, login or host key; otherwise it logs in. It holds whatever it finds, and where it cannot look, unseen says why.`,
		Example: `check "guest_identity" "who" {
  on   = "worker-1"
  node = "pve1"
}`,
	}, guestIdentity{})
}

type guestIdentity struct {
	Node     string   `arg:"node" doc:"The Proxmox node that the VM is on."`
	NodeHost string   `arg:"node_host" doc:"The inventory's name for that node, if it differs."`
	MACs     []string `arg:"macs" doc:"The VM's network cards. The guest agent is asked for their addresses."`
}

func (g guestIdentity) Inspect(ctx context.Context, r step.Reader) (found step.Finding[step.None, survey.Identity], err error) {
	id := &found.Outputs
	if g.Node != "" {
		r, err = g.enter(ctx, r, id)
	}
	if err == nil {
		err = identify(ctx, r, id)
	}
	switch {
	case err != nil:
		id.Unseen = fault.Brief(err)
		found.Warn("it could not be looked into: %s", id.Unseen)
	case id.Role == "":
		found.Summary = "it has joined no cluster"
	case len(id.Members) > 0:
		found.Summary = "an RKE2 server, which lists " + phrase.Count(len(id.Members), "node")
	default:
		found.Summary = "an RKE2 " + id.Role
	}
	return found, ctx.Err()
}

// enter returns the way in through the guest agent. Any node can ask for the addresses, so those
// are learnt even where the VM's own node lets nobody in.
func (g guestIdentity) enter(ctx context.Context, r step.Reader, id *survey.Identity) (step.Reader, error) {
	nodes := r.Site().Group(pve.Group)
	if len(nodes) == 0 {
		return nil, pve.ErrNoHosts
	} else if r.Host().VMID == 0 {
		return nil, fmt.Errorf("the inventory gives %s no vars.vmid", r.Host().Name)
	}
	interfaces, err := pve.On(r.On(nodes[0].Name)).Interfaces(ctx, g.Node, r.Host().VMID)
	if err != nil && strings.Contains(fault.Brief(err), "guest agent is not running") {
		return nil, &step.Problem{Reason: "its guest agent is not running"}
	}
	id.Addresses = addressesOf(interfaces, g.MACs) // a command may work where this has not
	return pve.On(r.On(cmp.Or(g.NodeHost, g.Node))).Inside(r.Host()), nil
}

// addressesOf leaves out the interfaces of containers and tunnels. IPv4 comes first, and last an
// address that is a network of its own, as a virtual IP is, which moves between machines.
func addressesOf(interfaces []pve.Interface, macs []string) []string {
	var v4, v6, floating []string
	for _, mac := range macs {
		for _, card := range interfaces {
			for _, a := range card.Addresses {
				switch address := firstAddress(a.IP); {
				case address == "" || !strings.EqualFold(card.MAC, mac):
				case strings.Contains(address, ":"):
					v6 = append(v6, address)
				case a.Prefix == 32:
					floating = append(floating, address)
				default:
					v4 = append(v4, address)
				}
			}
		}
	}
	return slices.Concat(v4, v6, floating)
}

func identify(ctx context.Context, r step.Reader, id *survey.Identity) error {
	host, err := rke2.Look(ctx, r)
	if err != nil {
		return err
	}
	own, err := rke2.ReadIdentity(ctx, r, host.DataDir())
	if err != nil {
		return err
	}
	id.NodeName, id.Installed = host.NodeName, host.Binary != "" || len(host.Files) > 0
	if server, err := url.Parse(host.Get("server")); err == nil {
		id.Joins = server.Hostname()
	}
	if !own.JoinedBefore() || own.CA == "" {
		return nil
	}
	id.Role, id.ClusterID = survey.Agent, fmt.Sprintf("%.8x", sha256.Sum256([]byte(own.CA)))
	if own.EtcdData || own.Token != "" {
		id.Role = survey.Server
		if id.Members, err = members(ctx, r); err != nil {
			id.Unlisted = fault.Brief(err)
		}
	}
	return nil
}

func members(ctx context.Context, server step.Reader) ([]survey.Member, error) {
	if err := kubectl.Serves(ctx, server); err != nil {
		return nil, err
	}
	nodes, err := kubectl.List[kubectl.Node](ctx, kubectl.On(server), kubectl.Nodes, kubectl.Filter{})
	var all []survey.Member
	for _, node := range nodes {
		member := survey.Member{Name: node.Name, Role: survey.Agent, Ready: node.Ready()}
		for _, role := range []string{"control-plane", "master", "etcd"} {
			if _, has := node.Labels["node-role.kubernetes.io/"+role]; has {
				member.Role = survey.Server
			}
		}
		for _, a := range node.Status.Addresses {
			if a.Type == "InternalIP" {
				member.Address = cmp.Or(member.Address, firstAddress(a.Address))
			}
		}
		all = append(all, member)
	}
	return all, err
}
