package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/claim"
)

// Pool hands out GPUs to a stream of jobs, a set number at a time on each. Every job has a claim of its own,
// so the pool holds nothing while it is idle, and other people's waiters get their turn between two jobs.
type Pool struct {
	// Selection has the GPUs that the pool draws on.
	gpupin.Selection

	bid   *bid
	slots int
	// turn is held by the one Take that may choose.
	turn chan struct{}

	mu sync.Mutex
	// busy has an entry for each slot, those of one GPU side by side.
	busy []bool
	// interrupt makes the Take in progress start again, with one more slot to choose from.
	interrupt context.CancelFunc
}

// NewPool makes a pool of the GPUs that the choice matches, each with that many slots. As with
// [gpupin.Choice.Every], the default is every GPU of the best kind. Nothing is claimed yet.
//
// A pool always waits. [Terms.Waiting] and [Terms.Timeout] apply only while none of its jobs has a GPU.
func NewPool(ctx context.Context, choice gpupin.Choice, terms Terms, slots int) (*Pool, error) {
	if slots < 1 || slots > 1 && terms.Exclusive {
		return nil, fmt.Errorf("a GPU cannot have %d slots: it needs one, and under exclusive terms can have no more", slots)
	}
	choice.Every = true
	terms.Wait = true
	// Memory is a test for each job, not for joining the pool.
	need := max(choice.MinFree, terms.Reserve)
	choice.MinFree = 0
	b, err := newBidFor(ctx, choice, terms, need)
	if err != nil {
		return nil, err
	}
	if len(b.shortlist.Places) == 0 {
		return nil, fmt.Errorf("%w: the choice selects none to run jobs on", gpupin.ErrNoMatch)
	}
	selection, ok := b.shortlist.Pick(func(g gpupin.GPU) bool { return !g.Taken })
	if !ok {
		selection, _ = b.shortlist.Pick(nil)
	}
	p := &Pool{Selection: selection, bid: b, slots: slots, turn: make(chan struct{}, 1)}
	if p.GPUs, err = b.worthWaitingFor(p.anyOf(selection.GPUs)); err != nil {
		return nil, err
	}
	p.Reasons, p.busy = nil, make([]bool, len(p.GPUs)*slots)
	return p, nil
}

// anyOf returns a list with one place. The caller has asked for each of the GPUs, so a lesser kind will do.
func (p *Pool) anyOf(gpus []gpupin.GPU) gpupin.Shortlist {
	list := p.bid.shortlist
	if list.Places = [][]gpupin.GPU{gpus}; list.Compare == nil {
		list.Compare = gpupin.Compare
	}
	return list
}

// Take waits for a free slot on a GPU that can be claimed, and returns a lease on that GPU with the slot's
// number. Slots count from 0 through the whole pool. Releasing the lease frees the slot.
// Take is safe for concurrent use.
func (p *Pool) Take(ctx context.Context) (held *Lease, slot int, err error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	// The time of arrival keeps the job's place in the queue from one try to the next.
	for arrived := time.Now(); ctx.Err() == nil; {
		held, err = p.try(ctx, arrived)
		if err == nil {
			return held, p.occupy(held), nil
		}
		if !errors.Is(err, errSlotFreed) {
			return nil, 0, err
		}
	}
	return nil, 0, ctx.Err()
}

// errSlotFreed ends a try that has waited among too few GPUs.
var errSlotFreed = errors.New("a slot has come free")

func (p *Pool) try(ctx context.Context, arrived time.Time) (*Lease, error) {
	freed, interrupt := context.WithCancel(ctx)
	defer interrupt()
	var open []gpupin.GPU
	p.mu.Lock()
	p.interrupt = interrupt
	for i, g := range p.GPUs {
		if slices.Contains(p.slotsOf(i), false) {
			open = append(open, g)
		}
	}
	idle := !slices.Contains(p.busy, true)
	p.mu.Unlock()
	switch {
	case idle:
		return p.bid.acquire(ctx, p.anyOf(open), arrived)
	case len(open) == 0:
		<-freed.Done()
		return nil, errSlotFreed
	}
	held, err := p.bid.put(ctx, p.anyOf(open), claim.Request{Arrived: arrived, GiveUp: freed.Done()}, nil)
	if errors.Is(err, claim.ErrTaken) {
		err = errSlotFreed
	}
	return held, err
}

func (p *Pool) slotsOf(gpu int) []bool { return p.busy[gpu*p.slots : (gpu+1)*p.slots] }

func (p *Pool) occupy(held *Lease) (slot int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gpu := slices.IndexFunc(p.GPUs, among(held.GPUs))
	slot = gpu*p.slots + slices.Index(p.slotsOf(gpu), false)
	p.busy[slot] = true
	held.released = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy[slot] = false
		p.interrupt()
	}
	return slot
}
