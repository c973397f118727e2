package config

import (
	"math"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/belay-run/belay/internal/inventory"
)

// World is what all the scopes of one run share.
type World struct {
	*Loader
	// Inventory is nil when runbooks are validated without one. Any host may exist then.
	Inventory *inventory.Inventory
	// Cluster is the one that the operator chose, if any.
	Cluster string
	// Limit holds the hosts that may be subjects. Nil means all.
	Limit map[string]bool
	// Starting says that a new run or plan is about to begin, which is refused if it has nothing
	// to work on or no cluster to work in. One that has begun can still be resumed and undone.
	Starting bool
	// StandIns says that the secrets are only masks, which no validation rule need accept.
	StandIns bool

	required []string
	unread   bool // a file of variables has mistakes, so what is missing may be in it
	// past is the first limit that validation has met. To meet it again for each host would take long.
	past          hcl.Diagnostics
	once          sync.Once
	hosts, groups cty.Value
}

// Scope is what the expressions of one block can see. Its With methods return a copy, and it
// is safe for concurrent use.
type Scope struct {
	world    *World
	runbook  *Runbook
	dir      string
	vars     map[string]cty.Value
	results  *results
	position int
	memory   *memory

	hostName         string
	host, each, self cty.Value // cty.NilVal where there is none
	selfUnusable     []flawed

	// judging says that only true or false is wanted, so that no text is passed on.
	judging bool
	// offline says that no step has run, so that each result is unknown.
	offline bool
	// secret says that a secret argument is being evaluated.
	secret bool
}

// NewScope returns the scope of a runbook, with the values that [World.Bind] gave.
func (w *World) NewScope(rb *Runbook, vars map[string]cty.Value) *Scope {
	return &Scope{world: w, runbook: rb, dir: rb.dir, vars: vars, results: &results{}, memory: new(memory)}
}

// Fresh returns the scope of the same runbook before any step has run.
func (s *Scope) Fresh() *Scope { return s.world.NewScope(s.runbook, s.vars) }

// Runbook returns the runbook whose blocks the scope evaluates.
func (s *Scope) Runbook() *Runbook { return s.runbook }

// At returns the scope of a block, which sees the results of the blocks before it.
func (s Scope) At(h *Head) *Scope {
	s.position = h.position
	return &s
}

func (s Scope) atEnd() *Scope {
	s.position = math.MaxInt
	return &s
}

func (s Scope) asJudge() *Scope {
	s.judging = true
	return &s
}

// WithHost returns the scope in which host is the named one.
func (s Scope) WithHost(name string) *Scope {
	s.hostName, s.host = name, unknownHost
	if s.world.Inventory != nil {
		host, _ := s.world.Inventory.Host(name)
		s.host = hostValue(host)
	}
	return &s
}

// WithItem returns the scope in which each is item.
func (s Scope) WithItem(item Item) *Scope {
	s.each = cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal(item.Key), "value": item.Value})
	return &s
}

// WithSelf returns the scope in which self is the outputs of a check's kind.
func (s Scope) WithSelf(outputs map[string]cty.Value) *Scope {
	result, found := admit(nil, Result{Outputs: outputs})
	s.self, s.selfUnusable = cty.ObjectVal(result.Outputs), found
	return &s
}

var unknownHost = cty.ObjectVal(map[string]cty.Value{
	"name":    cty.UnknownVal(cty.String),
	"address": cty.UnknownVal(cty.String),
	"cluster": cty.UnknownVal(cty.String),
	"groups":  cty.UnknownVal(cty.List(cty.String)),
	"vars":    cty.DynamicVal,
})

func hostValue(host inventory.Host) cty.Value {
	if host.Address == "" {
		host.Address = host.Name
	}
	return cty.ObjectVal(map[string]cty.Value{
		"name":    cty.StringVal(host.Name),
		"address": cty.StringVal(host.Address),
		"cluster": cty.StringVal(host.Cluster),
		"groups":  stringList(host.Groups),
		"vars":    hostVars(host),
	})
}

// site returns the values of hosts and groups. --cluster narrows the groups.
func (w *World) site() (hosts, groups cty.Value) {
	if w.Inventory == nil {
		return cty.DynamicVal, cty.DynamicVal
	}
	w.once.Do(func() {
		hosts, groups := map[string]cty.Value{}, map[string]cty.Value{}
		for _, host := range w.Inventory.Hosts {
			hosts[host.Name] = hostValue(host)
		}
		for name, members := range w.Inventory.Groups() {
			groups[name] = stringList(w.inCluster(members, w.Cluster))
		}
		w.hosts, w.groups = cty.ObjectVal(hosts), cty.ObjectVal(groups)
	})
	return w.hosts, w.groups
}

func (s *Scope) source(at hcl.Range) string { return string(at.SliceBytes(s.world.Text(at.Filename))) }
