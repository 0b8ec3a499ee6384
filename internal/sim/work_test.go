package sim_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gpupin/gpupin/internal/sim"
	"github.com/gpupin/gpupin/internal/sim/machine"
	"github.com/gpupin/gpupin/internal/sim/simtest"
)

func compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "compiled")
	cmd := exec.Command("cc", append(flags, "-I../abi", filepath.Join("testdata", source), "-o", out, "-ldl")...)
	if messages, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, messages)
	}
	return out
}

func TestWorkReallyRunsAndIsLoggedOnItsCard(t *testing.T) {
	simtest.NeedLoaders(t)
	t.Parallel()
	s := simtest.Start(t, "server", simtest.Tagged)
	got := s.Output(compile(t, "client.c"), "opencl", "1", "egl", "1", "vulkan", "1")
	if want := "2 4 6\nNVIDIA H100 80GB HBM3 [gpu2]: 255 0 255\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	var log []string
	for _, e := range s.Events() {
		if e.Kind != sim.Init {
			log = append(log, fmt.Sprint(e.API, " ", e.Kind, " ", e.GPU, " ", e.Bytes))
		}
	}
	want := []string{
		"opencl context 5 0", "opencl queue 5 0", "opencl alloc 5 12", "opencl launch 5 0",
		"egl display 2 0", "egl context 2 0", "vulkan device 0 0", "vulkan alloc 0 1048576",
	}
	if !slices.Equal(log, want) {
		t.Errorf("logged %q, want %q", log, want)
	}
}

func TestOneProcessDrawsWithTwoVendors(t *testing.T) {
	simtest.NeedLoaders(t)
	t.Parallel()
	got := simtest.Start(t, "laptop").Output(compile(t, "client.c"), "egl", "1", "egl", "0")
	if want := "Mesa Intel(R) UHD Graphics (CML GT2): 255 0 255\nNVIDIA GeForce GTX 1650 Ti: 255 0 255\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNVMLSeesOtherProcessesUntilTheyDie(t *testing.T) {
	simtest.NeedLoaders(t)
	t.Parallel()
	s := simtest.Start(t, "workstation", func(m *machine.Machine) {
		m.GPUs[0].Processes = []machine.Process{{PID: 4242, UsedMiB: 1000}}
	})
	client := compile(t, "client.c")
	holder := s.Command(client, "cuda", "1", "egl", "1", "wait", "0")
	if _, err := holder.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	out, err := holder.StdoutPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Text() != "waiting"; {
		if !lines.Scan() {
			t.Fatalf("the client ended: %v", holder.Wait())
		}
	}
	pid := holder.Process.Pid
	want := fmt.Sprintf("1828 of 12288; compute 4242 has 1000; compute %d has 528\n7 of 24564; graphics %d has 7\n", pid, pid)
	if got := s.Output(client, "nvml", "0", "nvml", "1"); got != want {
		t.Errorf("while it lives: got %q, want %q", got, want)
	}
	if err := holder.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = holder.Wait() // killed
	if got, want := s.Output(client, "nvml", "0", "nvml", "1"), "1300 of 12288; compute 4242 has 1000\n0 of 24564\n"; got != want {
		t.Errorf("after its death: got %q, want %q", got, want)
	}
}

func TestNVMLHasNoMemoryFigureForSharedMemory(t *testing.T) {
	t.Parallel()
	if got := simtest.Start(t, "gb10").Output(compile(t, "client.c"), "nvml", "0"); got != "Not Supported\n" {
		t.Errorf("got %q", got)
	}
}

func TestDriversLogWakingASuspendedCard(t *testing.T) {
	simtest.NeedLoaders(t)
	t.Parallel()
	s := simtest.Start(t, "laptop", func(m *machine.Machine) { m.GPUs[0].Suspended = true })
	for _, api := range []string{"cuda", "nvml", "opencl", "egl", "vulkan"} {
		s.ClearEvents()
		s.Sees(api)
		if got := s.Events().Of(api, sim.Wake).GPUs(); !slices.Equal(got, []int{0}) {
			t.Errorf("%s woke %v", api, got)
		}
	}
	s = simtest.Start(t, "laptop", func(m *machine.Machine) { m.GPUs[0].Suspended, m.Missing = true, []string{"egl.nvidia"} })
	s.Sees("egl-default")
	if woken := s.Events().Of("", sim.Wake); len(woken) > 0 {
		t.Errorf("Mesa woke a card that it only lists: %v", woken)
	}
}
