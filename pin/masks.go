package pin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/device"
	"github.com/gpupin/gpupin/internal/inherit"
	"github.com/gpupin/gpupin/internal/plugin"
)

// setMasks writes the vendors' own masks, and tells the table what CUDA's is.
func (p *planner) setMasks(table *device.Table, files plugin.Files) {
	table.Mask, table.Translate = p.cudaMask()
	if hip, ok := p.setAMD(); ok && !p.machineHas(gpupin.GPU.IsCUDA) {
		table.Mask = hip // Ray and vLLM refuse to start if the two differ.
	}
	p.setIntel()
	p.env[inherit.CUDAMask] = table.Mask
	p.env[inherit.CUDAOrder] = inherit.PCIOrder
	if !p.options.NoInject {
		files.Inject(p.env)
	}
}

// cudaMask uses numbers, which every framework can read and which are NVML's too. But CUDA does not count a
// card that is lost or in MIG mode; where there may be one, the plug-in must turn the numbers into UUIDs.
func (p *planner) cudaMask() (mask string, translate bool) {
	translate = p.machineHas(func(g gpupin.GPU) bool { return g.IsCUDA() && (g.Unusable != "" || g.UUID == "") })
	byUUID := translate && p.options.NoInject || slices.ContainsFunc(p.gpus, func(g gpupin.GPU) bool { return g.Parent != "" })
	var entries []string
	for _, gpu := range p.gpus {
		switch {
		case !gpu.IsCUDA():
		case p.options.Renumber:
			entries = append(entries, strconv.Itoa(len(entries)))
		case byUUID:
			entries = append(entries, gpu.UUID)
		default:
			entries = append(entries, strconv.Itoa(gpu.Index))
		}
	}
	return strings.Join(entries, ","), translate
}

// setAMD lets ROCr name the cards. HIP counts within what ROCr leaves, and without a mask of its own would
// obey CUDA's. It returns HIP's mask, and whether the machine has an AMD card to set one for.
func (p *planner) setAMD() (string, bool) {
	if !p.machineHas(func(g gpupin.GPU) bool { return g.MaskNumbers[gpupin.HIP] != nil }) {
		return "", false
	}
	var agents []string
	for _, gpu := range p.gpus {
		agents = append(agents, maskEntries(gpu, gpu.MaskNumbers[gpupin.HIP])...)
	}
	positions := make([]string, len(agents))
	for i := range agents {
		positions[i] = strconv.Itoa(i)
	}
	p.env[inherit.ROCrMask] = strings.Join(agents, ",")
	p.env[inherit.HIPMask] = strings.Join(positions, ",")
	delete(p.env, inherit.AMDOpenCLMask)
	return p.env[inherit.HIPMask], true
}

func (p *planner) setIntel() {
	cards := slices.DeleteFunc(slices.Clone(p.machine), func(g gpupin.GPU) bool { return g.MaskNumbers[gpupin.LevelZero] == nil })
	if len(cards) == 0 {
		return
	}
	slices.SortFunc(cards, func(a, b gpupin.GPU) int {
		return a.MaskNumbers[gpupin.LevelZero][0] - b.MaskNumbers[gpupin.LevelZero][0]
	})
	p.env[inherit.ZeOrder] = "1"
	if at := slices.IndexFunc(cards, isLegacyIntel); at >= 0 && len(cards) > 1 {
		// The runtime may not count it. In the runtime's own order it comes last, where that shifts no number.
		p.env[inherit.ZeOrder] = "0"
		cards = slices.Concat(cards[:at], cards[at+1:], cards[at:at+1])
	}
	// The runtime's default depends on its version and on which card it meets first.
	if slices.ContainsFunc(cards, hasTiles) && !inherit.CountsTiles(p.env, false) {
		p.env[inherit.ZeHierarchy] = "FLAT"
	}
	// An empty mask would show every card; one out of range shows none.
	p.env[inherit.ZeMask] = cmp.Or(strings.Join(p.levelZeroEntries(cards), ","), "9999")
}

// levelZeroEntries counts through the machine's cards, which are in the runtime's order.
func (p *planner) levelZeroEntries(cards []gpupin.GPU) (entries []string) {
	next := 0
	for _, card := range cards {
		numbers := make([]int, len(card.MaskNumbers[gpupin.LevelZero]))
		for i := range numbers {
			numbers[i], next = next, next+1
		}
		switch {
		case !has(p.gpus, card):
		case card.MaskParts != nil && !inherit.CountsTiles(p.env, false):
			for _, tile := range card.MaskParts {
				entries = append(entries, fmt.Sprintf("%d.%d", numbers[0], tile))
			}
		default:
			entries = append(entries, maskEntries(card, numbers)...)
		}
	}
	return entries
}

func hasTiles(gpu gpupin.GPU) bool {
	return len(gpu.MaskNumbers[gpupin.LevelZero]) > 1
}

// isLegacyIntel is true of an integrated GPU from before Tiger Lake, which Intel's runtime dropped in
// version 24.35. The ids' first bytes are those of Ironlake to Elkhart Lake.
func isLegacyIntel(gpu gpupin.GPU) bool {
	const families = "\x00\x01\x04\x0a\x0c\x0d\x0f\x16\x19\x22\x31\x3e\x45\x4e\x59\x5a\x87\x8a\x9b"
	return gpu.Kind == gpupin.Integrated && strings.IndexByte(families, byte(gpu.ModelID>>8)) >= 0
}

// maskEntries returns a card's numbers, less those of the parts that an inherited mask hides.
func maskEntries(gpu gpupin.GPU, numbers []int) (entries []string) {
	for part, number := range numbers {
		if gpu.MaskParts == nil || slices.Contains(gpu.MaskParts, part) {
			entries = append(entries, strconv.Itoa(number))
		}
	}
	return entries
}
