package sim_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpupin/gpupin/internal/sim"
	"github.com/gpupin/gpupin/internal/sim/machine"
	"github.com/gpupin/gpupin/internal/sim/simtest"
)

func endedBy(err error, signal syscall.Signal) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.Sys().(syscall.WaitStatus).Signal() == signal
}

// hangs reports whether the command is still running a moment after its driver started.
func hangs(t *testing.T, s *simtest.Sim, api string) bool {
	t.Helper()
	s.ClearEvents()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- s.CommandContext(ctx, "gpusim-list", api).Run() }()
	for len(s.Events().Of(api, sim.Init)) == 0 && len(done) == 0 {
		time.Sleep(5 * time.Millisecond)
	}
	time.AfterFunc(200*time.Millisecond, stop)
	return endedBy(<-done, syscall.SIGKILL)
}

func TestEachDriverSuffersEachFault(t *testing.T) {
	simtest.NeedLoaders(t)
	for _, api := range []string{"cuda", "nvml", "opencl", "egl", "vulkan"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			s := simtest.Start(t, "gb10")
			with := func(kind string) *simtest.Sim { return s.WithFaults(api + ".nvidia:" + kind) }
			seesCard := func(s *simtest.Sim) bool {
				out, _ := s.Command("gpusim-list", api).Output()
				return strings.HasPrefix(string(out), "0\n")
			}
			if !seesCard(s.WithFaults(api+".nvidia:slow=1", "opencl.intel:crash")) {
				t.Fatal("the card is missing with no fault in its driver")
			}
			if !hangs(t, with("hang"), api) {
				t.Error("it did not hang")
			}
			if err := with("crash").Command("gpusim-list", api).Run(); !endedBy(err, syscall.SIGSEGV) {
				t.Errorf("it did not crash: %v", err)
			}
			if out := with("noise").Output("gpusim-list", api); !strings.Contains(out, "WARNING") || !strings.Contains(out, "0\n") {
				t.Errorf("with noise it printed %q", out)
			}
			for _, kind := range []string{"error", "missing"} {
				if seesCard(with(kind)) {
					t.Errorf("it works despite the fault %q", kind)
				}
			}
		})
	}
}

func TestFaultOnOneCard(t *testing.T) {
	s := simtest.Start(t, "server", func(m *machine.Machine) { m.Faults = []string{"cuda:crash@2"} })
	wantViews(t, s.With("CUDA_VISIBLE_DEVICES=1,3"), views{"cuda": "1 3"})
	if err := s.With("CUDA_VISIBLE_DEVICES=2").Command("gpusim-list", "cuda").Run(); !endedBy(err, syscall.SIGSEGV) {
		t.Errorf("CUDA did not crash on its card: %v", err)
	}
	stuck := s.WithFaults("nvml:hang@2")
	if got := stuck.Output(compile(t, "client.c"), "nvml", "3"); got != "0 of 81559\n" || !hangs(t, stuck, "nvml") {
		t.Errorf("NVML should hang on card 2 alone; card 3 gave %q", got)
	}
}

func TestOneSymbolCanBeMissing(t *testing.T) {
	s := simtest.Start(t, "laptop").WithFaults("nvml:missing=nvmlDeviceGetUUID")
	if out, err := s.Command("gpusim-list", "nvml").CombinedOutput(); err == nil || !strings.Contains(string(out), "undefined symbol: nvmlDeviceGetUUID") {
		t.Errorf("got %v, %q", err, out)
	}
	if got := s.Output(compile(t, "client.c"), "nvml", "0"); got != "100 of 4096\n" {
		t.Errorf("the other functions gave %q", got)
	}
}

func TestRubbishReplacesNamesAndIDs(t *testing.T) {
	simtest.NeedLoaders(t)
	s := simtest.Start(t, "laptop")
	rubbish := s.WithFaults("nvml:rubbish", "opencl.nvidia:rubbish", "vulkan.nvidia:rubbish")
	for _, command := range [][]string{{"clinfo", "-l"}, {"vulkaninfo", "--summary"}} {
		if out := rubbish.Output(command[0], command[1]); strings.Contains(out, "GTX") || !strings.Contains(out, "UHD") || !strings.Contains(out, "\033[2J") {
			t.Errorf("%s printed %q", command[0], out)
		}
	}
	if out, err := rubbish.Command("gpusim-list", "nvml").CombinedOutput(); err == nil {
		t.Errorf("NVML gave a true UUID: %q", out)
	}
}

func TestMisspeltFaultStopsTheProgram(t *testing.T) {
	out, err := simtest.Start(t, "laptop").With(sim.FaultsVar+"=cuda:hnag").Command("sh", "-c", "ulimit -c 0; exec gpusim-list cuda").CombinedOutput()
	if !endedBy(err, syscall.SIGABRT) || !strings.Contains(string(out), `"cuda:hnag"`) {
		t.Errorf("got %v, %q", err, out)
	}
}
