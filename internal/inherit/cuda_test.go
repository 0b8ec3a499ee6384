package inherit

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpupin/gpupin/internal/environ"
)

const uuid = "GPU-715e4d3c-0a1b-2c3d-4e5f-60718293a4b5"

// These are the answers of NVIDIA's driver 580 on a machine with one GPU.
func TestMaskSpellingsAsTheRealDriverReadsThem(t *testing.T) {
	for sees, masks := range map[bool][]string{
		true: {
			"0", "00", "+0", "-0", " 0", "0 ", "0,", "0,1", "0,-1", "0-2", "0gpu", "0x1", "0.0", "4294967296",
			uuid, "GPU-" + strings.ToUpper(uuid[4:]), "GPU-" + strings.ReplaceAll(uuid[4:], "-", ""), uuid + "xyz", "GPU-7",
			"MIG-" + uuid[4:], uuid + ",0", "0," + uuid,
		},
		false: {
			"", "-1", "1", "1,0", ",0", "[0]", "all", "none", "NoDevFiles", "GPU-", `"0"`, "gpu-" + uuid[4:], uuid[4:], " " + uuid,
			"0,0", "0, 0", uuid + "," + uuid,
		},
	} {
		for _, mask := range masks {
			if got := VisibleToCUDA(mask, []string{uuid}, 1); (len(got) == 1) != sees {
				t.Errorf("%q shows %v", mask, got)
			}
		}
	}
}

func TestIntended(t *testing.T) {
	for mask, want := range map[string]string{
		"all": "0,1,2", "[0, 1]": "0,1", `"0"`: "0", "0,0": "0", "0-2": "0,1,2", "0 1": "0,1", "cuda:1": "1",
		"0,1": "", "0, 1": "", "NoDevFiles": "", "": "", uuid: "",
	} {
		if got, odd := Intended(mask, 3); odd != (want != "") || odd && got != want {
			t.Errorf("%q is taken to mean %q (%v), want %q", mask, got, odd, want)
		}
	}
}

func FuzzMasks(f *testing.F) {
	f.Add("2, 0,GPU-71")
	f.Add("GPU-715,MIG-a")
	f.Fuzz(func(t *testing.T, mask string) {
		uuids := []string{uuid, "GPU-71aa", "MIG-a0"}
		env := environ.Env{ROCrMask: mask, ZeMask: mask}
		for api, visible := range map[string][]int{
			"CUDA": VisibleToCUDA(mask, uuids, 2), "ROCr": VisibleToROCr(env, uuids),
			"HIP": VisibleToHIP(mask, []int{2, 0}, uuids), "Level Zero": VisibleToLevelZero(env, 3, false),
		} {
			for i, at := range visible {
				if at < 0 || at >= len(uuids) || slices.Contains(visible[:i], at) {
					t.Errorf("%s reads %q as %v", api, mask, visible)
				}
			}
		}
		if meant, odd := Intended(mask, 3); odd && len(ParseCUDA(meant)) != strings.Count(meant, ",")+1 {
			t.Errorf("%q is taken to mean %q, which CUDA does not read whole", mask, meant)
		}
	})
}
