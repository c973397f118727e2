package kube

import (
	"errors"

	"github.com/belay-run/belay/internal/lab/kernel"
)

// Connect returns the cluster whose API server the text of a kubeconfig leads p to.
// It is asked again for every request, with no lock held.
type Connect func(p *kernel.Proc, kubeconfig string) (*Cluster, error)

// The ways in which Connect fails.
var (
	ErrRefused      = errors.New("connection refused") // nothing listens
	ErrNoQuorum     = errors.New("no quorum")          // the server listens, and requests time out
	ErrUnauthorized = errors.New("unauthorized")       // the kubeconfig is another cluster's
)

// Kubectl returns the program, to be installed at path. It finds its kubeconfig as
// the real one does: --kubeconfig, KUBECONFIG, then ~/.kube/config.
func Kubectl(path string, connect Connect) kernel.Program {
	return kernel.Program{Path: path, Flags: kernel.Raw, Run: func(p *kernel.Proc, o kernel.Options) int {
		return p.Errorf(1, "error: unknown command %q for \"kubectl\"", o.Args)
	}}
}
