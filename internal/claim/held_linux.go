package claim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Claim is a hold on some cards. It lasts until it is released or its process ends. Its methods
// must not be called from two goroutines at once.
type Claim struct {
	// Warning wraps [ErrUnusable] if a shared claim does not cover all its cards, and is nil otherwise.
	Warning error

	entry Entry
	nest  nest
	seats []seat
}

// seat is a place in the file of one card, as a holder or as a waiter.
type seat struct {
	card   string
	file   file
	number int
	// recorded is false while the record there may still be somebody else's.
	recorded bool
}

// Within returns the value of [Variable] for the programs that are to run within the claim.
func (c *Claim) Within() string { return c.nest.with(c.entry.ID) }

// Release ends the claim at once, whoever has inherited its descriptors. A second call does nothing.
func (c *Claim) Release() {
	for _, s := range c.seats {
		if s.recorded {
			s.file.erase(s.number, false)
		}
		s.file.release()
	}
	c.seats = nil
}

// Split moves one card into a claim of its own, to be handed over or released apart from the rest.
func (c *Claim) Split(card string) *Claim {
	part := &Claim{entry: c.entry, nest: c.nest}
	if i := slices.IndexFunc(c.seats, func(s seat) bool { return s.card == card }); i >= 0 {
		part.seats = []seat{c.seats[i]}
		c.seats = slices.Delete(c.seats, i, i+1)
	}
	return part
}

// HandTo names the local process pid as the job. Others then see that process as the holder, and its
// descendants as within the claim. Should the caller die, the claim lasts as long as that process.
func (c *Claim) HandTo(pid int) error {
	job := self()
	if pid != job.pid {
		stat, ok := readStat(strconv.Itoa(pid))
		if !ok {
			job.realm = 0
		}
		job.pid, job.start = pid, stat.start
	}
	c.entry.process, c.entry.handed = job, true
	return c.record()
}

// firstInherited is above the descriptors that shell scripts redirect by number. It is below 64, because
// the kernel takes milliseconds to enlarge the table of a process with threads.
const firstInherited = 32

// KeepAcrossExec hands the claim to the program that this process is about to become.
func (c *Claim) KeepAcrossExec() error {
	for i, s := range c.seats {
		fd, err := unix.FcntlInt(uintptr(s.file), unix.F_DUPFD, firstInherited)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EMFILE) {
			fd, err = unix.FcntlInt(uintptr(s.file), unix.F_DUPFD, 3)
		}
		if err != nil {
			return fmt.Errorf("keeping the claim open: %w", err)
		}
		s.file.close()
		c.seats[i].file = file(fd)
	}
	// The descriptors are enough for the claim; a full disk has been reported by Acquire.
	_ = c.HandTo(self().pid)
	return nil
}

func (c *Claim) record() error {
	record := encode(c.entry, time.Time{})
	for i, s := range c.seats {
		// systemd-tmpfiles spares an old file that has such a lock.
		_ = unix.Flock(int(s.file), unix.LOCK_SH|unix.LOCK_NB)
		if err := s.file.write(s.number, false, record); err != nil {
			return fmt.Errorf("%s: %w", fileName(s.card), err)
		}
		c.seats[i].recorded = true
	}
	return nil
}
