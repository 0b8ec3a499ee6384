package pin_test

import (
	"context"
	"errors"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/sim"
	"github.com/gpupin/gpupin/internal/sim/simtest"
	"github.com/gpupin/gpupin/pin"
)

func ExampleCommand() {
	ctx := context.Background()
	gpu, err := gpupin.Select(ctx, "GTX")
	if err != nil {
		log.Fatal(err)
	}
	cmd, err := pin.Command(ctx, []gpupin.GPU{gpu}, "python", "train.py")
	if err != nil {
		log.Fatal(err)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}

func inside(t *testing.T) *simtest.Sim {
	simtest.NeedLoaders(t)
	s := simtest.Inside(t, "server")
	if s != nil {
		t.Setenv("XDG_CACHE_HOME", t.TempDir())
	}
	return s
}

func TestCommandSeesOnlyItsGPUs(t *testing.T) {
	if inside(t) == nil {
		return
	}
	gpus, err := gpupin.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd, err := pin.Command(t.Context(), []gpupin.GPU{gpus[5], gpus[2]}, "sh", "-c", "gpusim-list cuda; gpusim-list egl")
	if err != nil {
		t.Fatal(err)
	}
	if out, err := cmd.Output(); strings.Join(strings.Fields(string(out)), " ") != "5 2 5 2" {
		t.Errorf("saw %q (%v)", out, err)
	}

	t.Setenv("CUDA_VISIBLE_DEVICES", "2")
	if _, err := pin.Command(t.Context(), gpus[5:6], "true"); !errors.Is(err, gpupin.ErrNoMatch) {
		t.Errorf("a GPU outside the mask gave %v", err)
	}
}

// A process that has started CUDA cannot use it in a forked child.
func TestListingAndSelectingStartNoDriverInTheCaller(t *testing.T) {
	s := inside(t)
	if s == nil {
		return
	}
	if gpu, err := gpupin.Select(t.Context(), "cuda:3"); err != nil || gpu.Index != 3 || gpu.APIs[gpupin.Vulkan] == nil {
		t.Fatalf("selected %+v (%v)", gpu, err)
	}
	if len(s.Events().Of("cuda", sim.Init)) == 0 {
		t.Fatal("CUDA was never asked")
	}
	for _, event := range s.Events() {
		if event.PID == os.Getpid() || event.Kind == sim.Context {
			t.Errorf("%+v", event)
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil || strings.Contains(string(maps), "libcuda") || strings.Contains(string(maps), "libnvidia") {
		t.Errorf("a driver is loaded (%v)", err)
	}
}

func TestCancelledListingReturns(t *testing.T) {
	s := inside(t)
	if s == nil {
		return
	}
	t.Setenv("GPUSIM_FAULTS", "vulkan:hang")
	t.Setenv("GPUPIN_PROBE_TIMEOUT", "1h")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := gpupin.List(ctx); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
