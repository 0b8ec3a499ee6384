package lease

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/claim"
	"github.com/gpupin/gpupin/internal/text"
)

// round is one putting of a bid. It may choose many times before it gets its GPUs.
type round struct {
	*bid
	list       gpupin.Shortlist
	candidates []gpupin.GPU
	// view and selection are those of the latest choice.
	view      claim.View
	selection gpupin.Selection
	// asked has the cards whose figures are current.
	asked map[string]bool
}

// choose asks the driver only about cards that no claim blocks, and only if there are enough of them.
func (r *round) choose(ctx context.Context, view claim.View) (claim.Decision, error) {
	r.view = view
	open := slices.DeleteFunc(slices.Clone(r.candidates), func(g gpupin.GPU) bool { return len(view[g.ID()].Blockers) > 0 })
	_, enough := r.list.Pick(among(open))
	if enough && r.dependsOnDriver() && r.outOfDate(open) {
		if err := r.refresh(ctx, open); err != nil {
			return claim.Decision{}, err
		}
	}
	if enough {
		free := slices.DeleteFunc(open, func(g gpupin.GPU) bool { return r.hindrance(g) != "" })
		if selection, ok := r.ranked().Pick(among(free)); ok {
			r.selection = selection
			return claim.Decision{Cards: identities(selection.GPUs)}, nil
		}
	}
	// Time will pass before the next choice. After a lost race it does not, and the figures stand.
	r.stale, r.asked = true, nil
	return claim.Decision{Recheck: enough}, nil
}

// outOfDate reports whether the figures of any of the GPUs must be renewed, and notes that they will be.
func (r *round) outOfDate(gpus []gpupin.GPU) bool {
	if !r.stale || !slices.ContainsFunc(gpus, func(g gpupin.GPU) bool { return !r.asked[g.ID()] }) {
		return false
	}
	r.asked = map[string]bool{}
	for _, g := range gpus {
		r.asked[g.ID()] = true
	}
	return true
}

// current returns the GPU with the latest claims and figures.
func (r *round) current(g gpupin.GPU) gpupin.GPU {
	live, card := r.live[g.ID()], r.view[g.ID()]
	g.MemoryFree, g.Processes, g.Suspended = live.MemoryFree, live.Processes, live.Suspended
	g.Claims, g.Taken, g.Booked = card.Claims(), false, card.Booked(g.Processes)
	return g
}

// ranked returns the list as it is to be ranked now.
func (r *round) ranked() gpupin.Shortlist {
	now := map[string]gpupin.GPU{}
	for _, g := range r.list.Candidates() {
		now[g.ID()] = r.current(g)
	}
	list := r.list
	list.Places = make([][]gpupin.GPU, len(r.list.Places))
	for i, place := range r.list.Places {
		for _, g := range place {
			list.Places[i] = append(list.Places[i], now[g.ID()])
		}
	}
	return list
}

// hindrance says what other than a blocking claim keeps the bid off the GPU, or returns "".
func (r *round) hindrance(g gpupin.GPU) string {
	if !r.dependsOnDriver() {
		return ""
	}
	if _, answers := r.live[g.ID()]; !answers {
		return "has stopped answering"
	}
	g = r.current(g)
	if spare, _ := r.list.Inventory.Spare(g); spare < r.need {
		return fmt.Sprintf("has %s to spare, less than the %s wanted", text.Size(spare), text.Size(r.need))
	}
	if r.Exclusive {
		if pid, found := outsider(g, r.view[g.ID()]); found {
			return fmt.Sprintf("is used by pid %d, which has no claim", pid)
		}
	}
	return ""
}

// outsider finds a process that computes on a card whose only claims are those that the caller is within.
// One that only draws, such as the desktop, does not count.
func outsider(g gpupin.GPU, card claim.Card) (pid int, found bool) {
	for _, p := range g.Processes {
		ours := func(holder claim.Entry) bool { return holder.Exclusive || holder.Owns(p.PID) }
		if p.Compute && p.PID != os.Getpid() && !slices.ContainsFunc(card.Holders, ours) {
			return p.PID, true
		}
	}
	return 0, false
}

// obstacles words why the latest choice failed.
func (r *round) obstacles() string {
	var obstacles claim.Obstacles
	for _, g := range r.candidates {
		card := r.view[g.ID()]
		others := slices.DeleteFunc(slices.Clone(card.Holders), func(e claim.Entry) bool { return e.Outer })
		switch hindrance := r.hindrance(g); {
		case len(card.Blockers) > 0:
			// A waiter ahead is itself waiting for the holders, so they are named too.
			waiters := slices.DeleteFunc(slices.Clone(card.Blockers), func(e claim.Entry) bool { return !e.Waiting })
			obstacles.Add(g.Index, g.String(), "is "+claim.Describe(append(others, waiters...)))
		case hindrance != "" && len(others) > 0:
			obstacles.Add(g.Index, g.String(), hindrance+", and is "+claim.Describe(others))
		case hindrance != "":
			obstacles.Add(g.Index, g.String(), hindrance)
		}
	}
	return obstacles.String()
}
