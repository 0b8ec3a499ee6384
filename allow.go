package gpupin

import (
	"fmt"
	"slices"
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
func (s *survey) allow(j *joiner) Inherited {
	rows := j.rows
	limits := []limit{amdLimit(rows, s.own), intelLimit(rows, s.own)}
	if s.pin == nil {
		limits = slices.Insert(limits, 0, s.cudaLimit(j))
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

func (s *survey) cudaLimit(j *joiner) limit {
	rows, env := j.rows, s.own
	mask, set := env[inherit.CUDAMask]
	cards := slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !r.IsCUDA() || !r.openable })
	// Without an NVIDIA card the mask is AMD's, or a leftover. But an empty one still means "no GPU".
	if !set || len(cards) == 0 && (len(inherit.ParseCUDA(mask)) > 0 || env.Has(inherit.HIPMask)) {
		return limit{}
	}
	numbered := slices.DeleteFunc(slices.Clone(cards), func(r *row) bool { return r.Parent != "" })
	if needsCUDA(gpusOf(cards), env) {
		if own := s.ownAnswers[CUDA]; own != nil && own.Fault == "" {
			shown := slices.DeleteFunc(j.place(CUDA, own.Entries, nil), func(r *row) bool { return r == nil })
			return limit{[]string{inherit.CUDAMask}, cards, shown}
		}
		// No number is guessed at. Beside a card in MIG mode, CUDA's list without a mask is no guide either.
		if numbered = j.cudaOrder; slices.ContainsFunc(cards, func(r *row) bool { return r.Unusable == partitioned }) {
			numbered = nil
		}
	}
	all := slices.Concat(numbered, slices.DeleteFunc(slices.Clone(cards), func(r *row) bool { return slices.Contains(numbered, r) }))
	uuids := make([]string, len(all))
	for i, r := range all {
		uuids[i] = r.UUID
	}
	return limit{[]string{inherit.CUDAMask}, cards, rowsAt(all, inherit.VisibleToCUDA(mask, uuids, len(numbered)))}
}

// needsCUDA reports whether only CUDA itself can tell what its mask leaves. Drivers before 470 spell a slice
// MIG-GPU-<card>/<GPU instance>/<compute instance>.
func needsCUDA(gpus []GPU, env environ.Env) bool {
	tokens := inherit.ParseCUDA(env[inherit.CUDAMask])
	return len(tokens) > 0 && tokens[0].UUID == "" && !countsInRowOrder(gpus, env) || strings.Contains(env[inherit.CUDAMask], "MIG-GPU-")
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
	case needsCUDA(inv.GPUs, env):
		wanted |= cudaFacts
	case len(tokens) > 0 && slices.ContainsFunc(inv.GPUs, lacksUUID):
		wanted |= nvmlFacts
	}
	return wanted
}

// lacksUUID is true of an NVIDIA card that was not used since boot, or is lost. Only NVML can tell which.
func lacksUUID(g GPU) bool {
	return g.IsCUDA() && g.Index != NoIndex && g.UUID == ""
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
