package claim

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// A waiter renews its records at each heartbeat, and is passed once it has been silent for too long.
	// Unlike a look at /proc, that notices a stopped or frozen process in any container.
	heartbeat    = time.Second
	silenceLimit = 3 * heartbeat

	// What gives no signal is asked about again, ever more seldom.
	firstRecheck = 20 * time.Millisecond
	lastRecheck  = 2 * time.Second

	// mostWatches bounds the threads that one waiter keeps asleep.
	mostWatches = 256
)

// ticket is a place in the queues of some cards.
type ticket struct {
	me    Entry
	seats map[string]seat
	// rung holds those who were seen to leave. One that is in the way even so has no proper bell.
	rung     map[departure]bool
	interval time.Duration
	lastBeat time.Time
}

// departure is something to sleep on: the release of a bell, or else the end of a process.
type departure struct {
	id       ID
	unlocked bool
	// card is empty for a waiter, which leaves all its queues together. A holder may give up one card.
	card string
}

func (c *claimant) enqueue(view View) (*ticket, error) {
	dir, err := openFolder(c.path, true)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	t := &ticket{me: c.me, seats: map[string]seat{}, rung: map[departure]bool{}, interval: firstRecheck}
	for id, card := range view {
		if card.Err != nil {
			continue
		}
		if err := t.join(dir, id); err != nil {
			t.leave()
			return nil, err
		}
	}
	t.beat()
	return t, nil
}

func (t *ticket) join(dir folder, card string) error {
	f, err := dir.open(card, true)
	if err != nil {
		return err
	}
	number, err := takeWaiterSeat(f, t.me.ID)
	if err != nil {
		f.release()
		return dir.fail(fmt.Errorf("%s: %w", fileName(card), err))
	}
	t.seats[card] = seat{card: card, file: f, number: number}
	return nil
}

func takeWaiterSeat(f file, id ID) (int, error) {
	if err := f.lockBell(id); err != nil {
		return 0, err
	}
	content, err := f.records()
	if err != nil {
		return 0, err
	}
	var inUse [maxSeats]bool
	for _, waiter := range queued(content, true) {
		inUse[waiter.seat] = true
	}
	for number := range maxSeats {
		if !inUse[number] {
			if err := f.lock(waiterSpan(number)); !errors.Is(err, errLost) {
				return number, err
			}
		}
	}
	return 0, fmt.Errorf("it has %d waiters already", maxSeats)
}

// beat writes whole records, which also repairs any that were damaged. Failure costs only the place in the queue.
func (t *ticket) beat() {
	t.lastBeat = time.Now()
	record := encode(t.me, t.lastBeat)
	for _, s := range t.seats {
		_ = s.file.write(s.number, true, record)
	}
}

// leave may be called on nil.
func (t *ticket) leave() {
	if t == nil {
		return
	}
	for _, s := range t.seats {
		s.file.erase(s.number, true)
	}
	for _, s := range t.seats {
		s.file.release()
	}
}

// obstacle is an entry whose departure may let the waiter go on, and a file in which it has its bell.
type obstacle struct {
	Entry
	file file
}

func (t *ticket) obstacles(view View, recheck bool) map[departure]obstacle {
	found := map[departure]obstacle{}
	for id, s := range t.seats {
		var entries []Entry
		if blockers := view[id].Blockers; len(blockers) > 0 {
			// All must go, so one is enough to sleep on. The last is the waiter ahead, if there is one.
			entries = blockers[len(blockers)-1:]
		} else if recheck {
			entries = view[id].Holders
		}
		for _, e := range entries {
			if e.Waiting {
				found[departure{id: e.ID}] = obstacle{e, s.file}
			} else if !e.Outer {
				found[departure{e.ID, e.unlocked, id}] = obstacle{e, s.file}
			}
		}
	}
	return found
}

// sleep returns when it is worth looking again, or with the error that ends the wait.
func (t *ticket) sleep(ctx context.Context, giveUp <-chan struct{}, view View, recheck bool) error {
	obstacles := t.obstacles(view, recheck)
	gone := make(chan departure, len(obstacles))
	recheck = recheck || len(obstacles) == 0
	watches := 0
	for event, o := range obstacles {
		if o.unlocked && o.lapsed() {
			return nil // It was released while the view was taken, and its process may live on.
		}
		if watches++; t.rung[event] || watches > mostWatches {
			recheck = true
		} else if stop, err := o.watch(func() { gone <- event }); err != nil {
			recheck = true
		} else {
			defer stop()
		}
	}
	var again <-chan time.Time
	if recheck {
		again = time.After(t.interval)
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return ErrTaken
		case event := <-gone:
			t.rung[event], t.interval = true, firstRecheck
			return nil
		case <-again:
			t.interval = min(2*t.interval, lastRecheck)
			return nil
		case <-time.After(heartbeat - time.Since(t.lastBeat)):
			t.beat()
			for _, o := range obstacles {
				if o.lapsed() {
					return nil
				}
			}
		}
	}
}

// lapsed reports whether an entry that counts only through its record has ceased to.
func (o obstacle) lapsed() bool {
	if !o.Waiting && !o.unlocked {
		return false
	}
	e, beat, ok := decode(o.file.read(o.seat, o.Waiting))
	return !ok || e.ID != o.ID || o.Waiting && time.Since(beat).Abs() >= silenceLimit
}
