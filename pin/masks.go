package pin

import (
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
	if p.options.NoInject {
		return
	}
	if profiler := p.env[inherit.CUDAInjection]; profiler != "" {
		p.env[inherit.Chain] = profiler
	}
	p.env[inherit.CUDAInjection] = files.Library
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
	agents := p.maskNumbers(gpupin.HIP)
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
	if !p.machineHas(func(g gpupin.GPU) bool { return g.MaskNumbers[gpupin.LevelZero] != nil }) {
		return
	}
	devices := p.maskNumbers(gpupin.LevelZero)
	if devices == nil {
		devices = []string{"9999"} // An empty mask would show every card; one out of range shows none.
	}
	p.env[inherit.ZeMask] = strings.Join(devices, ",")
	p.env[inherit.ZeOrder] = "1"
}

func (p *planner) maskNumbers(api gpupin.API) (numbers []string) {
	for _, gpu := range p.gpus {
		for _, n := range gpu.MaskNumbers[api] {
			numbers = append(numbers, strconv.Itoa(n))
		}
	}
	return numbers
}
