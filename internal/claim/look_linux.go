package claim

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/gpupin/gpupin/internal/environ"
)

// Look returns the holders and waiters of the cards. It creates nothing and never blocks. A card that
// nobody has ever claimed is simply empty; any other trouble is in the card's Err.
func Look(env environ.Env, cards []string) View {
	nest := nestOf(env)
	view := survey(Folder(env), cards, false, func(f file) (Card, error) {
		card, content, err := readCard(f, nest)
		card.Blockers = card.excluding(Mode{})
		card.Waiters = slices.DeleteFunc(queued(content, false), func(e Entry) bool { return !f.present(e.ID) })
		return card, err
	})
	for id, card := range view {
		if errors.Is(card.Err, fs.ErrNotExist) {
			view[id] = Card{}
		}
	}
	return view
}

// survey reads one file at a time. To have many open would make the kernel enlarge the descriptor table,
// which takes milliseconds in a process with threads.
func survey(path string, cards []string, create bool, read func(file) (Card, error)) View {
	view := make(View, len(cards))
	dir, err := openFolder(path, create)
	if err != nil {
		for _, id := range cards {
			view[id] = Card{Err: err}
		}
		return view
	}
	defer dir.close()
	for _, id := range cards {
		f, err := dir.open(id, create)
		if err != nil {
			view[id] = Card{Err: err}
			continue
		}
		card, err := read(f)
		f.close()
		if err != nil {
			card.Err = dir.fail(fmt.Errorf("%s: %w", fileName(id), err))
		}
		view[id] = card
	}
	return view
}

// readCard finds the holders other than f itself, and the lowest free seat, which is maxSeats if there is none.
func readCard(f file, nest nest) (card Card, content []byte, err error) {
	var taken [maxSeats]bool
	// Locks come first: a holder that closes its descriptors meanwhile has written its record by then.
	err = f.locks(0, maxSeats, func(lock span, first, end int) {
		if holder, ok := lock.holder(); ok {
			card.Holders = append(card.Holders, holder)
		}
		for seat := first; seat < end; seat++ {
			taken[seat] = true
		}
	})
	if err == nil {
		content, err = f.records()
	}
	if err != nil {
		return Card{}, nil, err
	}

	locked := card.Holders
	for seat := 0; recordOffset(seat, false) < int64(len(content)); seat++ {
		holder, _, ok := decode(content[recordOffset(seat, false):])
		if !ok {
			continue
		}
		holder.seat = seat
		i, found := slices.BinarySearchFunc(locked, seat, func(e Entry, seat int) int { return e.seat - seat })
		if found && locked[i].ID == holder.ID {
			holder.Mode = locked[i].Mode
			card.Holders[i] = holder
		} else if holder.State() == Running {
			// It may only have come since the locks were read.
			holder.unlocked, taken[seat] = !f.present(holder.ID), true
			card.Holders = append(card.Holders, holder)
		}
	}
	for i, holder := range card.Holders {
		card.Holders[i].Outer = nest.within(holder)
	}
	for card.freeSeat < maxSeats && taken[card.freeSeat] {
		card.freeSeat++
	}
	return card, content, nil
}

// excluding returns the holders that a claim in this mode cannot join.
func (c Card) excluding(mode Mode) []Entry {
	var holders []Entry
	for _, holder := range c.Holders {
		if !holder.Outer && holder.excludes(mode) {
			holders = append(holders, holder)
		}
	}
	return holders
}

// queued returns the waiters' records in order of arrival; with awake, only those whose heart beats.
// Some may be those of killed processes.
func queued(content []byte, awake bool) []Entry {
	var waiters []Entry
	now := time.Now()
	for seat := 0; recordOffset(seat, true) < int64(len(content)); seat++ {
		waiter, beat, ok := decode(content[recordOffset(seat, true):])
		if ok && (!awake || now.Sub(beat).Abs() < silenceLimit) {
			waiter.seat, waiter.Waiting = seat, true
			waiters = append(waiters, waiter)
		}
	}
	slices.SortFunc(waiters, byArrival)
	return waiters
}

// byArrival is the same order on every card, so waiters for several cards cannot block each other in a ring.
func byArrival(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Since.UnixNano(), b.Since.UnixNano()), cmp.Compare(a.ID, b.ID))
}

// ahead returns the nearest waiter that has the right to this card before me.
func (c Card) ahead(me Entry, f file, content []byte) (Entry, bool) {
	// Within an outer claim, only its other children count. The rest may be waiting for it to end.
	var innermost Entry
	for _, holder := range c.Holders {
		if holder.Outer && !holder.Since.Before(innermost.Since) {
			innermost = holder
		}
	}
	for _, waiter := range slices.Backward(queued(content, true)) {
		counts := innermost.ID == 0 || waiter.Parent == innermost.ID
		if counts && byArrival(waiter, me) < 0 && waiter.competes(me.Mode) && f.present(waiter.ID) {
			return waiter, true
		}
	}
	return Entry{}, false
}
