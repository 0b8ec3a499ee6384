package simtest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gpupin/gpupin/internal/sim/machine"
)

func TestInsideRunsTheTestOnTheEditedMachine(t *testing.T) {
	t.Run("a subtest (with marks)", func(t *testing.T) {
		s := Inside(t, "workstation", func(m *machine.Machine) { m.GPUs[1].Lost = true })
		if s == nil {
			return
		}
		if os.Getenv("GPUPIN_SYSROOT") != s.Sysroot || !s.Machine.GPUs[1].Lost || s.Sees("cuda") != "0" || len(s.Events()) == 0 {
			t.Error("this is not the machine that was asked for")
		}
		switch os.Getenv("SIMTEST_OUTCOME") {
		case "FAIL":
			t.Error("planted")
		case "SKIP":
			t.Skip("planted")
		}
	})
}

func TestInsidePassesOnFailuresAndSkips(t *testing.T) {
	for _, outcome := range []string{"FAIL", "SKIP"} {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestInsideRuns")
		cmd.Env = append(os.Environ(), "SIMTEST_OUTCOME="+outcome)
		out, err := cmd.CombinedOutput()
		if (err != nil) != (outcome == "FAIL") || !strings.Contains(string(out), "\n    --- "+outcome+": TestInsideRuns") {
			t.Errorf("%s was not passed on: %v\n%s", outcome, err, out)
		}
	}
}

func TestTheCallersMaskDoesNotReachATest(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	if got := Start(t, "workstation").Sees("cuda"); got != "1 0" {
		t.Errorf("CUDA shows %q", got)
	}
}
