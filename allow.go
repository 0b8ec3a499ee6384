package gpupin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupin/gpupin/internal/environ"
	"github.com/gpupin/gpupin/internal/inherit"
	"github.com/gpupin/gpupin/internal/text"
)

// limit is one vendor's mask: the rows that it governs, and those that it leaves, in its order.
type limit struct {
	variables      []string
	governed, left []*row
}

// allow sets Allowed on each row, from the inherited pin and masks.
func (s *survey) allow(rows []*row, cudaOrder []*row) Inherited {
	limits := []limit{amdLimit(rows, s.own), intelLimit(rows, s.own)}
	if s.pin == nil {
		limits = slices.Insert(limits, 0, cudaLimit(rows, cudaOrder, s.own))
	}
	var named []*row
	var sources []string
	for _, r := range rows {
		r.Allowed = r.openable
	}
	for _, l := range limits {
		for _, name := range l.variables {
			sources = append(sources, name+"="+text.Quoted(s.own[name]))
		}
		for _, r := range l.governed {
			r.Allowed = slices.Contains(l.left, r)
		}
		named = append(named, l.left...)
	}
	inherited := Inherited{Pinned: s.pin != nil}
	if s.pin != nil {
		named, sources = s.pinnedRows(rows), []string{"pin"}
		if mask, set := s.own[inherit.CUDAMask]; set && mask != s.pin.Mask {
			sources = []string{fmt.Sprintf("pin and %s=%s", inherit.CUDAMask, text.Quoted(mask))}
		}
		for _, r := range rows {
			r.Allowed = slices.Contains(named, r)
		}
	}
	for _, r := range named {
		inherited.IDs = append(inherited.IDs, r.ID())
	}
	inherited.Source = strings.Join(slices.Compact(sources), " and ")
	return inherited
}

// pinnedRows returns the rows that the pin holds and the masks leave.
func (s *survey) pinnedRows(rows []*row) (pinned []*row) {
	for _, target := range inherit.Remaining(*s.pin, s.own) {
		if at := slices.IndexFunc(rows, func(r *row) bool { return r.Allowed && r.ID() == target.ID }); at >= 0 {
			pinned = append(pinned, rows[at])
		}
	}
	return pinned
}

func cudaLimit(rows, cudaOrder []*row, env environ.Env) limit {
	mask, set := env[inherit.CUDAMask]
	cards := slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !r.IsCUDA() || !r.openable })
	// Without an NVIDIA card the mask is AMD's, or a leftover. But an empty one still means "no GPU".
	if !set || len(cards) == 0 && (len(inherit.ParseCUDA(mask)) > 0 || env.Has(inherit.HIPMask)) {
		return limit{}
	}
	numbered := slices.DeleteFunc(slices.Clone(cards), func(r *row) bool { return r.Parent != "" })
	if !countsInRowOrder(gpusOf(cards), env) {
		numbered = cudaOrder // If CUDA could not be asked, no number is guessed at.
	}
	all := slices.Concat(numbered, slices.DeleteFunc(slices.Clone(cards), func(r *row) bool { return slices.Contains(numbered, r) }))
	uuids := make([]string, len(all))
	for i, r := range all {
		uuids[i] = r.UUID
	}
	return limit{[]string{inherit.CUDAMask}, cards, rowsAt(all, inherit.VisibleToCUDA(mask, uuids, len(numbered)))}
}

// countsInRowOrder reports whether the numbers in a CUDA mask are sure to be row numbers. CUDA puts the
// fastest card first unless told otherwise, and leaves out those that it cannot use.
func countsInRowOrder(gpus []GPU, env environ.Env) bool {
	cards := filter(gpus, func(g GPU) bool { return g.IsCUDA() && g.Index != NoIndex })
	return !slices.ContainsFunc(cards, func(g GPU) bool {
		unlike := g.ModelID != cards[0].ModelID || g.Name != cards[0].Name
		return g.Unusable != "" || g.UUID == "" || unlike && env[inherit.CUDAOrder] != inherit.PCIOrder
	})
}

// wantedForLimits returns what must be known to tell which GPUs are allowed.
func (inv Inventory) wantedForLimits() (wanted facts) {
	env := inv.env()
	tokens := inherit.ParseCUDA(env[inherit.CUDAMask])
	if pin, _ := inherit.Pin(env); pin != nil {
		for _, target := range pin.Targets {
			if _, found := inv.Find(target.ID); !found {
				wanted |= everyDriver
			}
		}
		return wanted
	}
	switch {
	case len(tokens) == 0:
	case tokens[0].UUID == "" && !countsInRowOrder(inv.GPUs, env):
		wanted |= cudaFacts
	case slices.ContainsFunc(inv.GPUs, lacksUUID):
		wanted |= nvmlFacts
	}
	return wanted
}

// lacksUUID is true of an NVIDIA card that was not used since boot, or is lost. Only NVML can tell which.
func lacksUUID(g GPU) bool {
	return g.IsCUDA() && g.Index != NoIndex && g.UUID == ""
}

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
	return l
}

func intelLimit(rows []*row, env environ.Env) limit {
	devices := levelZeroOrder(rows, env)
	if len(devices) == 0 || env[inherit.ZeMask] == "" {
		return limit{}
	}
	return limit{[]string{inherit.ZeMask}, devices, rowsAt(devices, inherit.VisibleToLevelZero(env, len(devices)))}
}

// levelZeroOrder puts discrete cards first, unless PCI order is asked for.
func levelZeroOrder(rows []*row, env environ.Env) []*row {
	devices, _ := numberedBy(rows, LevelZero)
	if env[inherit.ZeOrder] != "1" {
		slices.SortStableFunc(devices, func(a, b *row) int { return kindRank(a.Kind) - kindRank(b.Kind) })
	}
	return devices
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
	devices := levelZeroOrder(rows, env)
	number(LevelZero, devices, inherit.VisibleToLevelZero(env, len(devices)))
}

// numberedBy returns the row and UUID behind each number of an API's mask. A partitioned card recurs.
func numberedBy(rows []*row, api API) (devices []*row, uuids []string) {
	byNumber := map[int]*row{}
	for _, r := range rows {
		for _, n := range r.MaskNumbers[api] {
			byNumber[n] = r
		}
	}
	for n := 0; byNumber[n] != nil; n++ {
		devices, uuids = append(devices, byNumber[n]), append(uuids, byNumber[n].UUID)
	}
	return devices, uuids
}

func rowsAt(rows []*row, positions []int) (picked []*row) {
	for _, at := range positions {
		if !slices.Contains(picked, rows[at]) {
			picked = append(picked, rows[at])
		}
	}
	return picked
}

func gpusOf(rows []*row) []GPU {
	gpus := make([]GPU, len(rows))
	for i, r := range rows {
		gpus[i] = r.GPU
	}
	return gpus
}
