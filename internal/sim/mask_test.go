package sim_test

import (
	"strings"
	"testing"

	"github.com/gpupin/gpupin/internal/sim/machine"
	"github.com/gpupin/gpupin/internal/sim/simtest"
)

// Each spelling here was tried on a real driver with one GPU.
func TestCUDAMaskSpellingsOfARealDriver(t *testing.T) {
	const digits = "715e0c3a-9b1d-4f6e-8a27-c4d5e6f70819"
	const uuid = "GPU-" + digits
	s := simtest.Start(t, "laptop", func(m *machine.Machine) { m.GPUs[0].UUID = uuid })
	for want, masks := range map[string][]string{
		"0": {
			"0", "00", "+0", "-0", " 0", "0 ", "0,", "0,1", "0,-1", "0-2", "0gpu", "0x1", "0.0", "4294967296",
			uuid, strings.ToUpper(uuid), "GPU-" + strings.ReplaceAll(digits, "-", ""), uuid + "abc", "GPU-7",
			"MIG-" + digits, uuid + ",0", "0," + uuid,
		},
		"": {
			"", "-1", "1", "1,0", ",0", "[0]", "all", "none", "NoDevFiles", "GPU-", `"0"`, "gpu-" + digits, digits,
			" " + uuid, "0,0", "0, 0", uuid + "," + uuid,
		},
	} {
		for _, mask := range masks {
			if got := s.With("CUDA_VISIBLE_DEVICES=" + mask).Sees("cuda"); got != want {
				t.Errorf("under %q CUDA shows %q, want %q", mask, got, want)
			}
		}
	}
}

func TestMasks(t *testing.T) {
	simtest.NeedLoaders(t)
	const cuda, rocr, hip, ze = "CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=", "ZE_AFFINITY_MASK="
	sims := map[string]*simtest.Sim{}
	for _, name := range []string{"workstation", "server", "mig", "instinct", "amd-desktop", "intel-desktop"} {
		sims[name] = simtest.Start(t, name)
	}
	sliced, instinct := sims["mig"].Machine.GPUs[1], sims["instinct"].Machine.GPUs
	for _, c := range []struct {
		machine string
		env     []string
		want    views
	}{
		{"workstation", []string{cuda + "0"}, views{"cuda": "1", "opencl": "1", "nvml": "0 1"}},
		{"workstation", []string{cuda + "0", "CUDA_DEVICE_ORDER=PCI_BUS_ID"}, views{"cuda": "0", "opencl": "0"}},
		{"workstation", []string{"CUDA_DEVICE_ORDER=pci_bus_id"}, views{"cuda": ""}},
		{"workstation", []string{cuda}, views{"opencl": "", "egl-default": "0", "vulkan": "1 0 software"}},
		{"server", []string{cuda + "5,2,9,1"}, views{"cuda": "5 2", "opencl": "5 2"}},

		{"mig", []string{cuda + "2,0"}, views{"cuda": "2 0"}},
		{"mig", []string{cuda + "0,1"}, views{"cuda": "1.0"}},
		{"mig", []string{cuda + sliced.Slices[2].UUID}, views{"cuda": "1.2", "opencl": "1.2"}},
		{"mig", []string{cuda + "MIG-" + sliced.UUID + "/3/0"}, views{"cuda": "1.1"}},

		// The KFD order of this machine is 3 2 1 0 7 6 5 4.
		{"instinct", []string{rocr + "4, 0x1"}, views{"hip": "7 2", "opencl": "7 2"}},
		{"instinct", []string{rocr + "1,1,2"}, views{"hip": "2"}},
		{"instinct", []string{rocr + "1,8,2"}, views{"hip": "2"}},
		{"instinct", []string{rocr}, views{"hip": "", "opencl": ""}},
		{"instinct", []string{rocr + strings.ToLower(instinct[6].UUID[:12]) + ",0"}, views{"hip": "6 3"}},
		{"instinct", []string{hip + "1,1,2"}, views{"hip": "2 1", "opencl": "3 2 1 0 7 6 5 4"}},
		{"instinct", []string{hip + "1, 2"}, views{"hip": "2"}},
		{"instinct", []string{hip + instinct[5].UUID}, views{"hip": "5"}},
		{"instinct", []string{hip, cuda + "0"}, views{"hip": ""}},
		{"instinct", []string{cuda + "2"}, views{"hip": "1"}},
		{"instinct", []string{rocr + "1", cuda + "1"}, views{"hip": ""}},
		{"instinct", []string{rocr + "5,6", hip + "1", cuda + "7"}, views{"hip": "5"}},
		{"instinct", []string{"GPU_DEVICE_ORDINAL=1"}, views{"hip": "3 2 1 0 7 6 5 4", "opencl": "2"}},
		{"amd-desktop", []string{rocr + machine.NoUniqueID}, views{"hip": ""}},

		{"intel-desktop", []string{ze}, views{"ze": "0 1"}},
		{"intel-desktop", []string{ze + "1,0,1"}, views{"ze": "0 1"}},
		{"intel-desktop", []string{ze + "7,1"}, views{"ze": "1", "opencl": "1"}},
		{"intel-desktop", []string{ze + "7"}, views{"ze": "", "opencl": ""}},
		{"intel-desktop", []string{ze + "1", "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1"}, views{"ze": "0", "opencl": "0"}},
	} {
		s := sims[c.machine].With(c.env...)
		for api, want := range c.want {
			if got := s.Sees(api); got != want {
				t.Errorf("%s with %q: %s shows %q, want %q", c.machine, c.env, api, got, want)
			}
		}
	}
}

func TestInjectionRunsBeforeTheMaskIsRead(t *testing.T) {
	simtest.NeedLoaders(t)
	env := []string{"CUDA_VISIBLE_DEVICES=1", "CUDA_INJECTION64_PATH=" + compile(t, "injection.c", "-shared", "-fPIC")}
	s := simtest.Start(t, "server").With(env...)
	wantViews(t, s, views{"cuda": "6", "opencl": "6"})
	wantViews(t, s.With("CUDA_INJECTION64_PATH=/no/such/file"), views{"cuda": "1"})
	wantViews(t, simtest.Start(t, "server", func(m *machine.Machine) { m.IgnoreInjection = true }).With(env...), views{"cuda": "1", "opencl": "1"})

	// EGL's device 7 is card 6, and its device 4 is card 1.
	if got := s.Output(compile(t, "client.c"), "egl-cuda", "7", "egl-cuda", "4"); got != "0\n-1\n" {
		t.Errorf("EGL gives the CUDA ordinals %q", got)
	}
}
