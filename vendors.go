package gpupin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpupin/gpupin/internal/environ"
	"github.com/gpupin/gpupin/internal/inherit"
)

// HIP and Level Zero are never asked. Their numbers, and what their masks leave, follow from the kernel's files
// by the rules in docs/hardware.md. Either may make several devices of one card: partitions, or tiles.

func amdLimit(rows []*row, env environ.Env) limit {
	agents, uuids := numberedBy(rows, HIP)
	l := limit{governed: agents}
	left := inherit.VisibleToROCr(env, uuids)
	if env.Has(inherit.ROCrMask) {
		l.variables = append(l.variables, inherit.ROCrMask)
	}
	name := inherit.HIPVariable(env)
	// Schedulers write one choice into every vendor's mask. HIP would apply it twice, and see nothing.
	repeated := env.Has(inherit.ROCrMask) && env[name] == env[inherit.ROCrMask]
	foreign := name == inherit.CUDAMask && slices.ContainsFunc(rows, func(r *row) bool { return r.IsCUDA() && r.openable })
	if name != "" && !repeated && !foreign {
		left, l.variables = inherit.VisibleToHIP(env[name], left, uuids), append(l.variables, name)
	}
	if len(agents) == 0 || len(l.variables) == 0 {
		return limit{}
	}
	l.left = rowsAt(agents, left)
	noteParts(agents, left)
	return l
}

func intelLimit(rows []*row, env environ.Env) limit {
	devices, left := levelZeroView(rows, env)
	if len(devices) == 0 || !inherit.HasLevelZeroMask(env) {
		return limit{}
	}
	if countsTiles(rows, env) {
		noteParts(devices, left)
	} else {
		for _, at := range left {
			devices[at].MaskParts = inherit.TilesNamed(env, at)
		}
	}
	return limit{[]string{inherit.ZeMask}, devices, rowsAt(devices, left)}
}

// noteParts records which of its own devices a mask leaves each card.
func noteParts(devices []*row, left []int) {
	for _, at := range left {
		r, part := devices[at], 0
		for _, earlier := range devices[:at] {
			if earlier == r {
				part++
			}
		}
		r.MaskParts = append(r.MaskParts, part)
	}
}

func countsTiles(rows []*row, env environ.Env) bool {
	return inherit.CountsTiles(env, slices.ContainsFunc(rows, func(r *row) bool { return r.tiles > 1 }))
}

// numberLevelZero counts rows that are in PCI order.
func numberLevelZero(rows []*row, env environ.Env) {
	next, byTile := 0, countsTiles(rows, env)
	for _, r := range rows {
		if r.tiles == 0 {
			continue
		}
		r.MaskNumbers, r.Reach = map[API][]int{}, append(r.Reach, LevelZero)
		for tile := 0; tile == 0 || byTile && tile < r.tiles; tile++ {
			r.MaskNumbers[LevelZero] = append(r.MaskNumbers[LevelZero], next)
			next++
		}
	}
}

// levelZeroView returns the row behind each number of the mask, and the numbers that it leaves.
func levelZeroView(rows []*row, env environ.Env) (devices []*row, left []int) {
	devices, _ = numberedBy(rows, LevelZero)
	if !inherit.InPCIOrder(env) {
		slices.SortStableFunc(devices, func(a, b *row) int { return kindRank(a.Kind) - kindRank(b.Kind) })
	}
	return devices, inherit.VisibleToLevelZero(env, len(devices), countsTiles(rows, env))
}

// numberOthers works out the caller's numbers in HIP and Level Zero.
func numberOthers(rows []*row, env environ.Env) {
	agents, uuids := numberedBy(rows, HIP)
	left := inherit.VisibleToROCr(env, uuids)
	if name := inherit.HIPVariable(env); name != "" {
		left = inherit.VisibleToHIP(env[name], left, uuids)
	}
	number := func(api API, devices []*row, visible []int) {
		for n, at := range visible {
			r := devices[at]
			if r.APIs == nil {
				r.APIs = map[API][]string{}
			}
			r.APIs[api] = append(r.APIs[api], strconv.Itoa(n))
		}
	}
	number(HIP, agents, left)
	devices, left := levelZeroView(rows, env)
	number(LevelZero, devices, left)
}

// numberedBy returns the row behind each number of an API's mask, and the UUID by which ROCr knows it.
func numberedBy(rows []*row, api API) (devices []*row, uuids []string) {
	byNumber := map[int]*row{}
	for _, r := range rows {
		for _, n := range r.MaskNumbers[api] {
			byNumber[n] = r
		}
	}
	for n := 0; byNumber[n] != nil; n++ {
		uuid := byNumber[n].UUID
		if !strings.HasPrefix(uuid, "GPU-") {
			uuid = "" // It is Vulkan's.
		}
		devices, uuids = append(devices, byNumber[n]), append(uuids, uuid)
	}
	return devices, uuids
}
