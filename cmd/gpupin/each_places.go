package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/jobs"
	"github.com/gpupin/gpupin/internal/text"
	"github.com/gpupin/gpupin/lease"
)

// placer turns leases into places for the jobs of "each".
type placer struct {
	flags eachFlags
	// envs has the pin of each GPU.
	envs map[string][]string
	// parts are for copies of a command, and pool is for a list of jobs.
	parts  []*part
	pool   *lease.Pool
	warned sync.Once
}

// part is one GPU's lease, which its copies share.
type part struct {
	*lease.Lease
	copiesLeft atomic.Int32
}

// forCopies claims all the GPUs together, since the copies may need each other.
func (p *placer) forCopies(ctx context.Context) error {
	choice, terms := p.flags.choice, p.flags.terms
	choice.Every = true
	terms.Reserve *= uint64(p.flags.slots)
	held, err := lease.Acquire(ctx, choice, terms)
	if err != nil {
		return withWaitHint(err, terms)
	}
	if len(held.GPUs) == 0 {
		return errors.New("the choice selects no GPU to run a copy on")
	}
	sayWarning(held)
	for i, one := range held.Split() {
		p.parts = append(p.parts, &part{Lease: one})
		p.parts[i].copiesLeft.Store(int32(p.flags.slots))
	}
	return p.pinEach(held.Selection)
}

func (p *placer) ofCopy(_ context.Context, job jobs.Job) (jobs.Place, error) {
	part := p.parts[job.Number/p.flags.slots]
	place := p.place(part.Lease, job.Number)
	if p.flags.slots > 1 {
		place.Started = nil // No one copy stands for the claim.
	}
	place.Release = func() {
		if part.copiesLeft.Add(-1) == 0 {
			part.Release()
		}
	}
	return place, nil
}

func (p *placer) forList(ctx context.Context) (err error) {
	terms := p.flags.terms
	terms.Waiting = func(reason string) { p.say("waiting: " + reason) }
	if p.pool, err = lease.NewPool(ctx, p.flags.choice, terms, p.flags.slots); err != nil {
		return err
	}
	return p.pinEach(p.pool.Selection)
}

func (p *placer) nextFree(ctx context.Context, _ jobs.Job) (jobs.Place, error) {
	held, slot, err := p.pool.Take(ctx)
	if err != nil {
		return jobs.Place{}, err
	}
	if held.Warning != nil {
		p.warned.Do(func() { p.say(held.Warning.Error()) })
	}
	return p.place(held, slot), nil
}

// pinEach plans every pin before any job starts, so that one which cannot be made stops the run early.
func (p *placer) pinEach(selection gpupin.Selection) error {
	remark(selection, false)
	for i, gpu := range selection.GPUs {
		pinned, err := plan(selection.Inventory, selection.GPUs[i:i+1], p.flags.pin)
		if err != nil {
			return err
		}
		p.envs[gpu.ID()] = pinned.Env
	}
	return nil
}

func (p *placer) place(held *lease.Lease, slot int) jobs.Place {
	gpu := held.GPUs[0]
	return jobs.Place{
		GPU: gpu.Index, Rank: slot, Identity: gpu.ID(), Env: held.Environ(p.envs[gpu.ID()]),
		// The claim holds whether or not it bears the job's name.
		Started: func(pid int) { _ = held.HandTo(pid) },
		Release: held.Release,
	}
}

// say is for messages while the progress bar may be showing.
func (p *placer) say(message string) {
	fmt.Fprintln(p.flags.runner.Console, "gpupin: "+text.Safe(message))
}
