package lease_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/sim/machine"
	"github.com/gpupin/gpupin/internal/sim/simtest"
	"github.com/gpupin/gpupin/lease"
)

const gibibyte = 1 << 30

var alone = lease.Terms{Exclusive: true}

// host is a simulated machine on which the test's own process chooses and claims.
type host struct {
	*testing.T
	env []string
}

func start(t *testing.T, name string, edits ...func(*machine.Machine)) host {
	t.Parallel()
	return host{t, append(simtest.Start(t, name, edits...).Env(), "XDG_CACHE_HOME="+t.TempDir(), "XDG_CONFIG_HOME="+t.TempDir())}
}

func (h host) with(entries ...string) host { return host{h.T, slices.Concat(h.env, entries)} }

func (h host) choice(selector string) gpupin.Choice {
	return gpupin.Choice{Selector: selector, Env: h.env}
}

func (h host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func rows(gpus []gpupin.GPU) string {
	var words []string
	for _, g := range gpus {
		words = append(words, fmt.Sprint(g.Index))
	}
	return strings.Join(words, " ")
}

// gets claims the selector's GPUs for the rest of the test, and checks which they are.
func (h host) gets(selector string, terms lease.Terms, want string) *lease.Lease {
	h.Helper()
	held, err := lease.Acquire(h.Context(), h.choice(selector), terms)
	h.must(err)
	h.Cleanup(held.Release)
	if got := rows(held.GPUs); got != want {
		h.Fatalf("%q with %+v got GPUs %s, want %s", selector, terms, got, want)
	}
	return held
}

func (h host) fails(selector string, terms lease.Terms, kind error, words string) {
	h.Helper()
	_, err := lease.Acquire(h.Context(), h.choice(selector), terms)
	h.is(err, kind, words)
}

func (h host) is(err, kind error, words string) {
	h.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		h.Fatalf("got %v, want %q with %q", err, kind, words)
	}
}

func TestChoosingRespectsClaimsWithoutMakingOne(t *testing.T) {
	h := start(t, "server")
	h.gets("0", alone, "0")
	h.gets("1", lease.Terms{}, "1")
	for selector, want := range map[string]string{"": "2", "0-1|none": "", "best,best": "2 3", "1": "1"} {
		selection, err := gpupin.Choose(t.Context(), h.choice(selector))
		if want == "" {
			h.is(err, gpupin.ErrTaken, fmt.Sprintf("is held alone by pid %d (%s, ", os.Getpid(), filepath.Base(os.Args[0])))
		} else if err != nil || rows(selection.GPUs) != want {
			t.Errorf("%q gives %s, %v; want %s", selector, rows(selection.GPUs), err, want)
		}
	}
}

func TestTakenCardIsNotReplacedByALesserOne(t *testing.T) {
	h := start(t, "laptop")
	h.gets("", alone, "0")
	h.fails("", lease.Terms{}, gpupin.ErrTaken, "GPU 0 (NVIDIA GeForce GTX 1650 Ti) is held alone")
	h.fails("best|none", alone, gpupin.ErrTaken, "held alone")
	_, err := gpupin.Choose(t.Context(), h.choice(""))
	h.is(err, gpupin.ErrTaken, "held alone")
	h.gets("integrated", alone, "1")
	h.gets("none", alone, "")
}

func TestExclusivePassesOverOutsidersThatCompute(t *testing.T) {
	h := start(t, "workstation", func(m *machine.Machine) {
		m.GPUs[0].Processes = []machine.Process{{PID: 4000002, UsedMiB: 900, Graphics: true}}
		m.GPUs[1].Processes = []machine.Process{{PID: 4000001, UsedMiB: 500}}
	})
	h.gets("", lease.Terms{}, "1").Release()
	h.gets("", alone, "0")
	h.fails("", alone, gpupin.ErrTaken, "is used by pid 4000001, which has no claim")
}

func TestBookingsCountBeforeAnythingIsAllocated(t *testing.T) {
	h := start(t, "workstation") // 12 and 24 GiB
	ten := lease.Terms{Reserve: 10 * gibibyte}
	first := h.gets("", ten, "1")
	h.gets("", ten, "0")
	h.gets("", ten, "1")
	h.fails("", ten, gpupin.ErrTaken, "less than the 10.0 GiB wanted, and is booked for 10.0 GiB by pid")

	limited := h.choice("1")
	limited.MinFree = 10 * gibibyte
	_, err := gpupin.Choose(t.Context(), limited)
	h.is(err, gpupin.ErrNoMatch, "beyond the 20.0 GiB that other jobs have booked")

	held, err := lease.Acquire(t.Context(), limited, lease.Terms{Wait: true, Waiting: func(string) { first.Release() }})
	h.must(err)
	held.Release()
}

func TestBookingThatNoCardCouldHoldFailsAtOnce(t *testing.T) {
	h := start(t, "laptop")
	h.fails("", lease.Terms{Reserve: 5 * gibibyte, Wait: true}, gpupin.ErrNoMatch, "has only 4.0 GiB in all")
}

func TestWaitEndsByTimeoutOrCancellation(t *testing.T) {
	h := start(t, "laptop")
	h.gets("", alone, "0")
	h.fails("", lease.Terms{Wait: true, Timeout: time.Millisecond}, gpupin.ErrTaken, "after 1ms")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var reason string
	_, err := lease.Acquire(ctx, h.choice(""), lease.Terms{Wait: true, Waiting: func(r string) { reason = r; cancel() }})
	if !errors.Is(err, context.Canceled) || !strings.Contains(reason, "held alone") {
		t.Errorf("got %v while waiting because %q", err, reason)
	}
}

func TestUnusableFolderStopsOnlyPromises(t *testing.T) {
	h := start(t, "laptop").with("GPUPIN_LOCK_DIR=/dev/null/locks")
	h.is(h.gets("", lease.Terms{}, "0").Warning, lease.ErrUnusable, "/dev/null/locks")
	h.fails("", alone, lease.ErrUnusable, "GPUPIN_LOCK_DIR")
	h.fails("", lease.Terms{Reserve: gibibyte}, lease.ErrUnusable, "GPUPIN_LOCK_DIR")
}

func TestProgramsWithinALeaseShareItOut(t *testing.T) {
	h := start(t, "workstation")
	outer := h.gets("0,1", alone, "0 1")
	inner := host{t, outer.Environ(h.env)}
	inner.gets("", alone, "1")
	inner.gets("", alone, "0")
	inner.fails("", alone, gpupin.ErrTaken, "held alone")
}

func (h host) pool(selector string, terms lease.Terms, slots int) *lease.Pool {
	h.Helper()
	pool, err := lease.NewPool(h.Context(), h.choice(selector), terms, slots)
	h.must(err)
	return pool
}

func (h host) takes(pool *lease.Pool, wantRow string, wantSlot int) *lease.Lease {
	h.Helper()
	held, slot, err := pool.Take(h.Context())
	h.must(err)
	h.Cleanup(held.Release)
	if rows(held.GPUs) != wantRow || slot != wantSlot {
		h.Fatalf("got GPU %s and slot %d, want %s and %d", rows(held.GPUs), slot, wantRow, wantSlot)
	}
	return held
}

func TestPoolFillsItsSlotsEvenlyAndThenWaits(t *testing.T) {
	h := start(t, "server")
	pool := h.pool("2,5", lease.Terms{}, 2)
	h.takes(pool, "2", 0)
	second := h.takes(pool, "5", 2)
	h.takes(pool, "2", 1)
	h.takes(pool, "5", 3)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, _, err := pool.Take(ctx)
	h.is(err, context.DeadlineExceeded, "")
	second.Release()
	h.takes(pool, "5", 2)
}

func TestPoolWorksRoundATakenCardAndUsesItOnceItIsFree(t *testing.T) {
	h := start(t, "laptop")
	stranger := h.gets("0", alone, "0")
	pool := h.pool("all", alone, 1)
	own := h.takes(pool, "1", 1)

	time.AfterFunc(20*time.Millisecond, own.Release)
	h.takes(pool, "1", 1)
	time.AfterFunc(20*time.Millisecond, stranger.Release)
	h.takes(pool, "0", 0)
}

// The race detector is what fails this test reliably.
func TestLeaseMayBeReleasedFromSeveralGoroutines(t *testing.T) {
	h := start(t, "laptop")
	pool := h.pool("0", alone, 1)
	for range 20 {
		held := h.takes(pool, "0", 0)
		var all sync.WaitGroup
		all.Go(held.Release)
		all.Go(held.Release)
		all.Go(func() {
			if err := held.HandTo(os.Getpid()); err != nil {
				t.Error(err)
			}
		})
		all.Wait()
	}
}

func TestWaiterGetsItsTurnBetweenAPoolsJobs(t *testing.T) {
	h := start(t, "laptop")
	pool := h.pool("", lease.Terms{Timeout: time.Millisecond}, 1)
	job := h.takes(pool, "0", 0)
	h.gets("", lease.Terms{Exclusive: true, Wait: true, Waiting: func(string) {
		job.Release()
		_, _, err := pool.Take(t.Context())
		h.is(err, gpupin.ErrTaken, "awaited first")
	}}, "0")
}

func TestRanksGetTheirOwnCards(t *testing.T) {
	h := start(t, "server")
	h.gets("1", lease.Terms{Reserve: gibibyte}, "1") // Claims must not move anyone.
	for _, c := range []struct {
		env, selector string
		count         int
		mode          lease.RankMode
		own, visible  string
		wrapped       bool
	}{
		{"LOCAL_RANK=1", "", 0, lease.Only, "1", "1", false},
		{"LOCAL_RANK=1", "6,4,2", 0, lease.First, "4", "4 2 6", false},
		{"LOCAL_RANK=2", "", 2, lease.Graphics, "0", "0 1", true},
		{"LOCAL_RANK=0 CUDA_VISIBLE_DEVICES=5,3", "", 0, lease.Graphics, "5", "5 3", false},
		{"MPI_LOCALRANKID=3 CUDA_VISIBLE_DEVICES=6", "", 0, lease.Only, "6", "6", false},
		{"SLURM_LOCALID=1 SLURM_GPUS_PER_TASK=2 CUDA_VISIBLE_DEVICES=2,3", "", 0, lease.Only, "2 3", "2 3", false},
		{"LOCAL_RANK=1", "none", 0, lease.First, "", "", false},
	} {
		choice := h.with(strings.Fields(c.env)...).choice(c.selector)
		choice.Count = c.count
		held, err := lease.AcquireForRank(t.Context(), choice, lease.Terms{}, c.mode)
		h.must(err)
		if rows(held.GPUs) != c.own || rows(held.Visible) != c.visible || held.Wrapped != c.wrapped {
			t.Errorf("%+v: has %s, sees %s, wrapped is %v", c, rows(held.GPUs), rows(held.Visible), held.Wrapped)
		}
		held.Release()
	}
}
