package kernel

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gpupin/gpupin/internal/device"
)

func (r Root) readAMD(card *Card, dir string, accelerator bool) {
	if card.Driver != "amdgpu" {
		return
	}
	// amdgpu hides these two files on APUs. Reading them could wake the card.
	if !accelerator && !r.exists(dir+"/board_info") && !r.exists(dir+"/mem_busy_percent") {
		card.Kind = device.Integrated
	}
	if id := r.number(dir+"/unique_id", 16); id != 0 {
		card.UUID = fmt.Sprintf("GPU-%016x", id)
	}
	card.MemoryTotal = r.number(dir+"/mem_info_vram_total", 10)
	card.MemoryUsed = r.number(dir+"/mem_info_vram_used", 10)
}

const kfdNodes = "/sys/class/kfd/kfd/topology/nodes"

// numberROCr counts as ROCr does: KFD's GPU nodes in order, less those whose render node cannot be opened.
func (r Root) numberROCr(cards []Card) {
	if !slices.ContainsFunc(cards, func(c Card) bool { return c.Driver == "amdgpu" }) || !r.openable("/dev/kfd") {
		return
	}
	var nodes []int
	for _, name := range r.list(kfdNodes) {
		if node, err := strconv.Atoi(name); err == nil {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	next := 0
	for _, node := range nodes {
		properties := fields(r.text(fmt.Sprintf("%s/%d/properties", kfdNodes, node)), " ")
		number := func(key string) uint64 {
			n, _ := strconv.ParseUint(properties[key], 10, 64)
			return n
		}
		if number("simd_count") == 0 || !r.openable("/dev/dri/renderD"+properties["drm_render_minor"]) {
			continue
		}
		// A partition puts its own number into the function's bits, so those are not compared.
		location := number("location_id")
		for i, card := range cards {
			at := card.Address
			if card.Driver == "amdgpu" && uint64(at.Domain) == number("domain") &&
				at.Bus == uint8(location>>8) && at.Device == uint8(location>>3)&0x1f {
				cards[i].ROCr = append(cards[i].ROCr, next)
				break
			}
		}
		next++
	}
}
