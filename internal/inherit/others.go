package inherit

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpupin/gpupin/internal/environ"
)

// VisibleToROCr returns the agents that ROCR_VISIBLE_DEVICES leaves, in its order, as positions in uuids.
// A bad or repeated entry ends the list.
func VisibleToROCr(env environ.Env, uuids []string) []int {
	mask, set := env[ROCrMask]
	if !set {
		return count(len(uuids))
	}
	var visible []int
	for entry := range strings.SplitSeq(mask, ",") {
		at := findAMD(strings.TrimSpace(entry), uuids)
		if at < 0 || slices.Contains(visible, at) {
			break
		}
		visible = append(visible, at)
	}
	return visible
}

// HIPVariable returns the variable that HIP obeys, or "": its own, or else CUDA's.
func HIPVariable(env environ.Env) string {
	for _, name := range []string{HIPMask, CUDAMask} {
		if env.Has(name) {
			return name
		}
	}
	return ""
}

// VisibleToHIP narrows what ROCr left by HIP's mask, which counts within that. A bad entry ends the list,
// and a repeated one is skipped.
func VisibleToHIP(mask string, left []int, uuids []string) []int {
	leftUUIDs := make([]string, len(left))
	for i, at := range left {
		leftUUIDs[i] = uuids[at]
	}
	var visible []int
	for entry := range strings.SplitSeq(mask, ",") {
		at := findAMD(entry, leftUUIDs)
		if at < 0 {
			break
		}
		if !slices.Contains(visible, left[at]) {
			visible = append(visible, left[at])
		}
	}
	return visible
}

func findAMD(entry string, uuids []string) int {
	if digits, ok := strings.CutPrefix(strings.ToLower(entry), "gpu-"); ok && digits != "" {
		return findUUID(digits, uuids)
	}
	if n, err := strconv.Atoi(entry); err == nil && n >= 0 && n < len(uuids) {
		return n
	}
	return -1
}

// VisibleToLevelZero returns which of n devices ZE_AFFINITY_MASK leaves. Unlike the others it does not
// reorder, skips bad entries, and when empty hides nothing.
func VisibleToLevelZero(env environ.Env, n int) []int {
	if env[ZeMask] == "" || env[ZeMask] == "default" {
		return count(n)
	}
	named := map[string]bool{}
	for entry := range strings.SplitSeq(env[ZeMask], ",") {
		card, _, _ := strings.Cut(strings.TrimSpace(entry), ".")
		named[card] = true
	}
	return slices.DeleteFunc(count(n), func(i int) bool { return !named[strconv.Itoa(i)] })
}

func count(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
