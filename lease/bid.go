package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/claim"
	"github.com/gpupin/gpupin/internal/environ"
	"github.com/gpupin/gpupin/internal/text"
)

// bid is a choice with its terms, and what is known of the candidates. It can be put more than once.
type bid struct {
	Terms
	shortlist gpupin.Shortlist
	env       environ.Env
	// need is the spare memory that a card must have.
	need uint64
	// live has the latest memory and processes of each candidate, and lacks those that have been lost.
	live map[string]gpupin.GPU
	// problems are those of the survey that live comes from.
	problems []gpupin.Problem
	// stale is set when the driver must be asked again before live is relied on.
	stale bool
}

func newBid(ctx context.Context, choice gpupin.Choice, terms Terms) (*bid, error) {
	need := max(choice.MinFree, terms.Reserve)
	// A card that is full now may be the first to come free. But for "all", the limit says which are meant.
	if terms.Wait && choice.Count != gpupin.All && !choice.Every {
		choice.MinFree = 0
	}
	return newBidFor(ctx, choice, terms, need)
}

func newBidFor(ctx context.Context, choice gpupin.Choice, terms Terms, need uint64) (*bid, error) {
	b := &bid{Terms: terms, need: need, live: map[string]gpupin.GPU{}}
	choice.Live = choice.Live || need > 0
	choice.Processes = choice.Processes || terms.Exclusive
	var err error
	if b.shortlist, err = gpupin.Match(ctx, choice); err != nil {
		return nil, err
	}
	b.env, b.problems = environ.Parse(b.shortlist.Inventory.Env), b.shortlist.Inventory.Problems
	for _, g := range b.shortlist.Candidates() {
		b.live[g.ID()] = g
	}
	return b, nil
}

// acquire claims one GPU for each place of the list, which has b's candidates or some of them.
func (b *bid) acquire(ctx context.Context, list gpupin.Shortlist, arrived time.Time) (*Lease, error) {
	wait := claim.Request{Arrived: arrived}
	if b.Timeout > 0 {
		timeout, cancel := context.WithTimeout(context.Background(), b.Timeout)
		defer cancel()
		wait.GiveUp = timeout.Done()
	}
	held, err := b.put(ctx, list, wait, b.Waiting)
	if errors.Is(err, claim.ErrTaken) && b.Wait {
		err = fmt.Errorf("after %s, %w", b.Timeout.Round(time.Millisecond), err)
	}
	return held, err
}

// put is acquire with a request that has only the times of the wait.
func (b *bid) put(ctx context.Context, list gpupin.Shortlist, request claim.Request, waiting func(string)) (*Lease, error) {
	if len(list.Places) == 0 {
		return &Lease{Selection: gpupin.Selection{Inventory: list.Inventory}}, nil
	}
	candidates, err := b.worthWaitingFor(list)
	if err != nil {
		return nil, err
	}
	r := &round{bid: b, list: list, candidates: candidates}
	request.Cards, request.Wait, request.Env = identities(candidates), b.Wait, b.env
	request.Mode = claim.Mode{Exclusive: b.Exclusive, Reserve: b.Reserve}
	request.Command = filepath.Base(cmp.Or(b.Command, os.Args[0]))
	request.Choose = func(view claim.View) (claim.Decision, error) { return r.choose(ctx, view) }
	if waiting != nil {
		request.Queued = func() { waiting(r.obstacles()) }
	}
	held, err := claim.Acquire(ctx, request)
	b.stale = true
	if errors.Is(err, claim.ErrTaken) {
		err = fmt.Errorf("%w: %s", err, r.obstacles())
	}
	if err != nil {
		return nil, err
	}
	return &Lease{Selection: r.selection, Warning: b.warning(held, r.selection.GPUs), claim: held}, nil
}

// warning says which promise of the terms could not be kept, if any.
func (b *bid) warning(held *claim.Claim, gpus []gpupin.GPU) error {
	if held.Warning != nil {
		return fmt.Errorf("going on without a claim: %w", held.Warning)
	}
	silent := func(g gpupin.GPU) bool { return g.IsCUDA() && b.live[g.ID()].MemoryFree == nil }
	for _, problem := range b.problems {
		if b.Exclusive && problem.API == gpupin.NVML && slices.ContainsFunc(gpus, silent) {
			return fmt.Errorf("cannot tell whether a program without a claim is on the GPU (%s)", problem.Message)
		}
	}
	return nil
}

// worthWaitingFor returns the candidates that would do if they were idle. To queue for any other would
// only hold up those who can use it.
func (b *bid) worthWaitingFor(list gpupin.Shortlist) ([]gpupin.GPU, error) {
	var candidates []gpupin.GPU
	var reason string
	for _, g := range list.Candidates() {
		g.Booked = 0
		capacity, known := list.Inventory.Spare(g)
		if g.MemoryTotal != nil {
			capacity = *g.MemoryTotal
		}
		switch {
		case b.need > 0 && !known:
			reason = fmt.Sprintf("GPU %s does not report its free memory", g)
		case b.need > capacity:
			reason = fmt.Sprintf("GPU %s has only %s in all", g, text.Size(capacity))
		default:
			candidates = append(candidates, g)
		}
	}
	if _, ok := list.Pick(among(candidates)); !ok {
		return nil, fmt.Errorf("%w the need for %s: %s", gpupin.ErrNoMatch, text.Size(b.need), reason)
	}
	return candidates, nil
}

// dependsOnDriver reports whether more than claims can be in the way.
func (b *bid) dependsOnDriver() bool { return b.Exclusive || b.need > 0 }

// refresh asks for the present memory and processes of the GPUs.
func (b *bid) refresh(ctx context.Context, gpus []gpupin.GPU) error {
	ids := identities(gpus)
	// The GPUs were allowed when they were matched; nothing is chosen here.
	list, err := gpupin.Match(ctx, gpupin.Choice{
		Selector: strings.Join(ids, ","), Count: gpupin.All, IgnoreInherited: true,
		Env: b.shortlist.Inventory.Env, Live: b.need > 0, Processes: true,
	})
	if err != nil && !errors.Is(err, gpupin.ErrNoMatch) {
		return err
	}
	b.problems = list.Inventory.Problems
	for _, id := range ids {
		delete(b.live, id)
	}
	for _, g := range list.Candidates() {
		b.live[g.ID()] = g
	}
	return nil
}

func identities(gpus []gpupin.GPU) []string {
	ids := make([]string, len(gpus))
	for i, g := range gpus {
		ids[i] = g.ID()
	}
	return ids
}

// among returns a test for being one of the GPUs.
func among(gpus []gpupin.GPU) func(gpupin.GPU) bool {
	ids := slices.Sorted(slices.Values(identities(gpus)))
	return func(g gpupin.GPU) bool {
		_, found := slices.BinarySearch(ids, g.ID())
		return found
	}
}
