// Package lease shares a machine's GPUs between processes. Choosing and claiming are one step, so jobs that
// start together do not all take the card that looks free.
//
//	held, err := lease.Acquire(ctx, gpupin.Choice{Count: 2}, lease.Terms{Exclusive: true, Wait: true})
//	defer held.Release()
//
// Claims are kernel file locks. They need no daemon, work between users, and end with their process however
// that ends. They bind only programs that ask, which all of gpupin does.
package lease

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/claim"
)

// ErrUnusable is matched by the error, or the [Lease.Warning], for a lock folder that cannot be used.
var ErrUnusable = claim.ErrUnusable

// Terms say how GPUs are claimed. The zero value is a shared claim, which only makes others prefer other cards.
type Terms struct {
	// Exclusive takes each card alone, and passes over one that a program without a claim computes on.
	Exclusive bool
	// Reserve books that many bytes on each card. Others count them as used before the job allocates them.
	Reserve uint64
	// Wait queues for taken GPUs, in order of arrival, instead of failing with [gpupin.ErrTaken].
	Wait bool
	// Timeout, if positive, ends the wait with that error after all.
	Timeout time.Duration
	// Waiting, if not nil, is told what is in the way when a wait begins.
	Waiting func(reason string)
	// Command is the name under which others see the claim. The default is this program's.
	Command string
}

// Lease is a claim on some GPUs. It lasts until it is released or this process ends. Its methods are safe
// for concurrent use.
type Lease struct {
	gpupin.Selection
	// Warning is set if a shared claim could not be made, or the driver failed to say who else is on an
	// exclusive one's cards. The GPUs can be used all the same.
	Warning error

	// mu guards the fields below. Two Releases at once would close a descriptor twice.
	mu sync.Mutex
	// claim is nil if there are no GPUs.
	claim *claim.Claim
	// released, if not nil, is called by the first Release.
	released func()
}

// Acquire chooses GPUs and claims them, all or none. A process that was started within a claim never
// waits for that one, but shares it out with the others that were.
//
// If other jobs are in the way, the error matches [gpupin.ErrTaken] and names them. Exclusive and reserving
// terms fail with [ErrUnusable] where no claim can be made.
func Acquire(ctx context.Context, choice gpupin.Choice, terms Terms) (*Lease, error) {
	b, err := newBid(ctx, choice, terms)
	if err != nil {
		return nil, err
	}
	return b.acquire(ctx, b.shortlist, time.Now())
}

// Release ends the claim. A second call does nothing.
func (l *Lease) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim != nil {
		l.claim.Release()
	}
	if released := l.released; released != nil {
		l.released = nil
		released()
	}
}

// Environ returns env with the variable that places a program within the claim. Without that, a gpupin
// that the program starts would wait for this claim like any stranger's. It does not change env.
func (l *Lease) Environ(env []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return env
	}
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, claim.Variable+"=") })
	return append(others, claim.Variable+"="+l.claim.Within())
}

// HandTo names the process pid as the job. Others then see it as the holder, its GPU memory counts against
// the booking, and the claim lasts as long as it does should the caller die. Release still ends the claim.
func (l *Lease) HandTo(pid int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return nil
	}
	return l.claim.HandTo(pid)
}

// KeepAcrossExec hands the claim to the program that this process is about to become with [syscall.Exec].
// It then lasts while that process lives, or any other that has inherited its descriptors.
func (l *Lease) KeepAcrossExec() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claim == nil {
		return nil
	}
	return l.claim.KeepAcrossExec()
}

// Split returns a lease for each GPU, to be released on its own, and leaves l with nothing to release.
func (l *Lease) Split() []*Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	parts := make([]*Lease, len(l.GPUs))
	for i, g := range l.GPUs {
		parts[i] = &Lease{
			Selection: gpupin.Selection{GPUs: l.GPUs[i : i+1], Reasons: l.Reasons[i : i+1], Source: l.Source, Inventory: l.Inventory},
			claim:     l.claim.Split(g.ID()),
		}
	}
	return parts
}
