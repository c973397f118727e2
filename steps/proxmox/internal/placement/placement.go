// Package placement decides which guests to move to which nodes. It reads nothing, and the same
// layout always gives the same moves.
package placement

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// Node is a node that is online. Sizes are bytes.
type Node struct {
	Excess int64            // the memory above its limit; negative when it is below
	Room   int64            // the memory that it can take, which is at most -Excess
	Space  map[string]int64 // what is free on each storage
}

// Guest is a VM or a container.
type Guest struct {
	ID     int
	Node   string
	Memory int64  // 0 if it does not run
	Family string // guests with the same one belong apart; may be empty
	// Targets are the nodes that it can run on, with what it takes of each storage there.
	Targets map[string]map[string]int64
}

// Layout is a cluster.
type Layout struct {
	Nodes  map[string]Node
	Guests []Guest
}

// Reason is why a guest moves.
type Reason int

// The reasons.
const (
	Evacuation Reason = iota
	Separation
	Relief
)

// Move is one migration.
type Move struct {
	ID       int
	From, To string
	Why      Reason
}

// Moves are in the order in which they are made: that of their ids as text, as a runbook takes
// the keys of a map. In that order, no move takes more than its target then has. No guest moves twice.
type Moves []Move

func (m Moves) with(move Move) Moves {
	return slices.SortedFunc(slices.Values(append(slices.Clone(m), move)), func(a, b Move) int {
		return cmp.Compare(strconv.Itoa(a.ID), strconv.Itoa(b.ID))
	})
}

// Has reports whether a guest moves.
func (m Moves) Has(id int) bool {
	return slices.ContainsFunc(m, func(move Move) bool { return move.ID == id })
}

// After returns the layout that moves lead to, and whether each had room in its turn. Space that
// a guest leaves is not counted on: of a thin disk it is less than the disk's size.
func (l Layout) After(moves Moves) (Layout, bool) {
	after, fits := Layout{Nodes: maps.Clone(l.Nodes), Guests: slices.Clone(l.Guests)}, true
	for _, move := range moves {
		guest := &after.Guests[slices.IndexFunc(after.Guests, func(g Guest) bool { return g.ID == move.ID })]
		from, to := after.Nodes[move.From], after.Nodes[move.To]
		fits = fits && to.takes(*guest, move.To)
		from.Excess, from.Room = from.Excess-guest.Memory, from.Room+guest.Memory
		to.Excess, to.Room, to.Space = to.Excess+guest.Memory, to.Room-guest.Memory, maps.Clone(to.Space)
		for storage, need := range guest.Targets[move.To] {
			to.Space[storage] -= need
		}
		after.Nodes[move.From], after.Nodes[move.To], guest.Node = from, to, move.To
	}
	return after, fits
}

func (n Node) takes(guest Guest, name string) bool {
	for storage, need := range guest.Targets[name] {
		if need > n.Space[storage] {
			return false
		}
	}
	return guest.Memory == 0 || guest.Memory <= n.Room
}

// Kin returns how many guests of a family a node has.
func (l Layout) Kin(family, node string) int {
	kin := 0
	for _, guest := range l.Guests {
		if family != "" && guest.Family == family && guest.Node == node {
			kin++
		}
	}
	return kin
}

// plan is some moves, and where they lead from the start.
type plan struct {
	start, now Layout
	moves      Moves
}

// options returns the plans that also move guest to a node with at most so many of its kin: first
// to the nodes with the fewest, and of those to the one with the most room.
func (p plan) options(guest Guest, why Reason, mostKin int) []plan {
	targets := slices.SortedFunc(maps.Keys(guest.Targets), func(a, b string) int {
		return cmp.Or(
			cmp.Compare(p.now.Kin(guest.Family, a), p.now.Kin(guest.Family, b)),
			cmp.Compare(p.now.Nodes[b].Room, p.now.Nodes[a].Room), cmp.Compare(a, b))
	})
	var options []plan
	for _, target := range targets {
		if target == guest.Node || p.now.Kin(guest.Family, target) > mostKin || !p.now.Nodes[target].takes(guest, target) {
			continue
		}
		moves := p.moves.with(Move{ID: guest.ID, From: guest.Node, To: target, Why: why})
		if after, fits := p.start.After(moves); fits {
			options = append(options, plan{p.start, after, moves})
		}
	}
	return options
}

// searchLimit bounds the search for a way to place every guest, which can take for ever.
const searchLimit = 5000

// Evacuate moves the guests of a node to the others. If it finds no way to place all that have a
// target, it places those that it can, the largest first.
func (l Layout) Evacuate(node string) Moves {
	empty := plan{start: l, now: l}
	leaving := slices.DeleteFunc(slices.Clone(l.Guests), func(g Guest) bool {
		return g.Node != node || len(empty.options(g, Evacuation, len(l.Guests))) == 0
	})
	slices.SortFunc(leaving, func(a, b Guest) int { return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(a.ID, b.ID)) })

	for _, mostKin := range []int{0, len(l.Guests)} {
		tries := searchLimit
		if whole, ok := empty.placeAll(leaving, mostKin, &tries); ok {
			return whole.moves
		}
	}
	partial := empty
	for _, guest := range leaving {
		if options := partial.options(guest, Evacuation, len(l.Guests)); len(options) > 0 {
			partial = options[0]
		}
	}
	return partial.moves
}

func (p plan) placeAll(guests []Guest, mostKin int, tries *int) (plan, bool) {
	if len(guests) == 0 {
		return p, true
	} else if *tries--; *tries < 0 {
		return plan{}, false
	}
	for _, option := range p.options(guests[0], Evacuation, mostKin) {
		if whole, ok := option.placeAll(guests[1:], mostKin, tries); ok {
			return whole, true
		}
	}
	return plan{}, false
}

// Spread parts families and relieves the nodes that are above their limit, as far as it can. It
// takes one move at a time, each the one that does the most, and keeps none that is needless.
// That gives few moves, though not always the fewest there can be.
func (l Layout) Spread() Moves {
	p := plan{start: l, now: l}
	for {
		next, ok := p.improve(Separation)
		if !ok {
			next, ok = p.improve(Relief)
		}
		if !ok {
			next, ok = p.trim()
		}
		if !ok {
			return p.moves
		}
		p = next
	}
}

func (p plan) improve(why Reason) (plan, bool) {
	// The guest that takes most off a crowded node comes first, and of equals the quickest to move.
	relief := func(g Guest) int64 { return min(g.Memory, max(p.now.Nodes[g.Node].Excess, 0)) }
	guests := slices.SortedFunc(slices.Values(p.now.Guests), func(a, b Guest) int {
		return cmp.Or(cmp.Compare(relief(b), relief(a)), cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.ID, b.ID))
	})
	for _, guest := range guests {
		mostKin := max(p.now.Kin(guest.Family, guest.Node)-1, 0)
		if why == Separation {
			mostKin--
		}
		if p.moves.Has(guest.ID) || why == Relief && relief(guest) == 0 {
			continue
		}
		if options := p.options(guest, why, mostKin); len(options) > 0 {
			return options[0], true
		}
	}
	return plan{}, false
}

// trim drops a move that those which were chosen after it have made needless.
func (p plan) trim() (plan, bool) {
	pairs, excess := p.now.faults()
	for i := range p.moves {
		moves := slices.Delete(slices.Clone(p.moves), i, i+1)
		after, fits := p.start.After(moves)
		if pairsThen, excessThen := after.faults(); fits && pairsThen <= pairs && excessThen <= excess {
			return plan{p.start, after, moves}, true
		}
	}
	return plan{}, false
}

// faults measures how much kin share nodes, and how much memory is above the limits.
func (l Layout) faults() (pairs int, excess int64) {
	for _, guest := range l.Guests {
		pairs += max(l.Kin(guest.Family, guest.Node)-1, 0)
	}
	for _, node := range l.Nodes {
		excess += max(node.Excess, 0)
	}
	return pairs, excess
}
