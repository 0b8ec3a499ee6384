package claim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/gpupin/gpupin/internal/environ"
)

// Request describes a claim.
type Request struct {
	// Cards are the identities of all the cards that Choose may pick from.
	Cards []string
	Mode
	// Env names the lock folder, and the claims that the caller is within.
	Env environ.Env
	// Command is the name under which others see the claim.
	Command string
	// Choose picks from the cards that have no Blockers. It is called again whenever its choice was
	// overtaken or something has changed. An error from it ends the request.
	Choose func(View) (Decision, error)
	// Wait makes the request queue until it is met or its context ends.
	Wait bool
	// GiveUp, once closed, ends the wait with [ErrTaken]. Unlike the context, it leaves time for one try.
	GiveUp <-chan struct{}
	// Queued, if not nil, is called once the request has its place in the queue.
	Queued func()
	// Arrived, if not zero, is the time that counts for the order in the queue.
	Arrived time.Time
}

// Decision is the answer of [Request.Choose].
type Decision struct {
	// Cards are to be claimed, all or none. Empty means that the request cannot be met now.
	Cards []string
	// Recheck says that something other than claims is in the way, such as a lack of memory.
	// Nothing signals the end of that, so a waiter asks again from time to time.
	Recheck bool
}

const (
	// A request that does not wait still gives rivals in mid-step this many pauses to finish or withdraw.
	settlePauses = 8
	settlePause  = 10 * time.Millisecond
	// mostLosses stops a claimant that some other program's locks defeat every time.
	mostLosses = 2000
)

// Acquire chooses cards and claims them, as one step. It returns [ErrTaken], the context's error, an error
// from Choose, or one that wraps [ErrUnusable]. A shared claim that books nothing never fails for the last
// reason: it leaves out the cards whose files are unusable, and says so in [Claim.Warning].
func Acquire(ctx context.Context, request Request) (*Claim, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	c := claimant{Request: request, path: Folder(request.Env), nest: nestOf(request.Env)}
	c.me = Entry{
		ID: newID(), Mode: request.Mode, Parent: c.nest.parent(),
		UID: os.Getuid(), Command: request.Command, Since: request.Arrived, process: self(),
	}
	if c.me.Since.IsZero() {
		c.me.Since = time.Now()
	}
	var place *ticket
	defer func() { place.leave() }()

	for pauses := 0; ; {
		claim, view, decision, err := c.attempt(ctx)
		switch {
		case claim != nil || err != nil:
			return claim, err
		case !c.Wait && (pauses == settlePauses || settled(view)):
			return nil, ErrTaken
		case !c.Wait:
			pauses++
			time.Sleep(settlePause)
			continue
		case place == nil:
			if place, err = c.enqueue(view); errors.Is(err, errLost) {
				c.me.ID = newID() // Somebody had drawn the same.
				place, err = c.enqueue(view)
			}
			if err != nil {
				return nil, err
			}
			if c.Queued != nil {
				c.Queued()
			}
		}
		if err := place.sleep(ctx, c.GiveUp, view, decision.Recheck); err != nil {
			return nil, err
		}
	}
}

// claimant is a request in progress.
type claimant struct {
	Request
	path string
	nest nest
	// me is the request as a waiter.
	me Entry
}

// strict reports whether the request promises something that only a lock can keep.
func (c *claimant) strict() bool { return c.Mode != Mode{} }

// attempt returns a claim, an error, or the view in which Choose found nothing.
func (c *claimant) attempt(ctx context.Context) (*Claim, View, Decision, error) {
	for losses := 0; ; losses++ {
		if err := ctx.Err(); err != nil {
			return nil, nil, Decision{}, err
		}
		view := survey(c.path, c.Cards, true, c.read)
		for _, id := range c.Cards {
			if err := view[id].Err; err != nil && c.strict() {
				return nil, nil, Decision{}, err
			}
		}
		decision, err := c.Choose(view)
		if err != nil || len(decision.Cards) == 0 {
			return nil, view, decision, err
		}
		claim, err := c.take(view, decision.Cards, losses == mostLosses)
		if !errors.Is(err, errLost) || losses == mostLosses {
			return claim, view, decision, err
		}
		if losses > 2 {
			// Two rivals that each saw the other and stepped back must not keep doing so in time.
			time.Sleep(rand.N(time.Millisecond))
		}
	}
}

func (c *claimant) read(f file) (Card, error) {
	card, content, err := readCard(f, c.nest)
	card.Blockers = card.excluding(c.Mode)
	if waiter, ok := card.ahead(c.me, f, content); ok {
		card.Blockers = append(card.Blockers, waiter)
	}
	return card, err
}

// settled reports whether the blockers are all there to stay: none is a rival that has yet to confirm its
// claim, a job on its way out, or a waiter that may be about to take another card.
func settled(view View) bool {
	for _, card := range view {
		for _, blocker := range card.Blockers {
			if blocker.PID == 0 || blocker.unlocked || blocker.Waiting {
				return false
			}
		}
	}
	return true
}

// take claims the cards, or returns errLost. On the last try, a loss counts as a fault of the file.
func (c *claimant) take(view View, cards []string, lastTry bool) (*Claim, error) {
	claim := &Claim{entry: c.me, nest: c.nest}
	claim.entry.ID, claim.entry.Since = newID(), time.Now()
	dir, err := openFolder(c.path, true)
	if err != nil {
		return c.without(claim, err)
	}
	defer dir.close()

	// One order for all, so that of two rivals for the same cards one gets them all.
	for _, id := range slices.Compact(slices.Sorted(slices.Values(cards))) {
		err := view[id].Err
		if err == nil {
			err = c.sit(claim, dir, id, view[id])
		}
		if errors.Is(err, errLost) && !lastTry {
			claim.Release()
			return nil, errLost
		}
		if err != nil {
			if _, err := c.without(claim, err); err != nil {
				return nil, err
			}
		}
	}
	if err := claim.record(); err != nil {
		return c.without(claim, dir.fail(err))
	}
	return claim, nil
}

// without goes on without part of the claim, if the request allows that.
func (c *claimant) without(claim *Claim, err error) (*Claim, error) {
	if c.strict() {
		claim.Release()
		return nil, err
	}
	if claim.Warning == nil {
		claim.Warning = err
	}
	return claim, nil
}

// sit takes the seat that was free in seen, and keeps it unless a competitor has come since.
func (c *claimant) sit(claim *Claim, dir folder, id string, seen Card) (err error) {
	f, err := dir.open(id, true)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			f.release()
			err = dir.fail(fmt.Errorf("%s: %w", fileName(id), err))
		}
	}()
	if seen.freeSeat == maxSeats {
		return fmt.Errorf("it has %d claims already, or another program has locked it", maxSeats)
	}
	if err := f.lockBell(claim.entry.ID); err != nil {
		return err
	}
	if err := f.lock(holderSpan(seen.freeSeat, claim.entry.ID, c.Mode)); err != nil {
		return err
	}
	now, _, err := readCard(f, c.nest)
	if err != nil {
		return err
	}
	for _, holder := range now.Holders {
		known := func(e Entry) bool { return e.ID == holder.ID }
		competitor := !holder.Outer && holder.competes(c.Mode) && !slices.ContainsFunc(seen.Holders, known)
		if competitor || holder.seat == seen.freeSeat {
			return errLost
		}
	}
	claim.seats = append(claim.seats, seat{card: id, file: f, number: seen.freeSeat})
	return nil
}
