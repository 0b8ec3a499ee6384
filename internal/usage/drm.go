package usage

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/internal/proc"
)

// drmClients returns, by GPU ID, the processes that hold memory on the cards that NVML does not serve, and
// counts the processes whose files may not be read.
func drmClients(root proc.Root, gpus []gpupin.GPU) (clients map[string][]Process, hidden int) {
	cards := slices.DeleteFunc(slices.Clone(gpus), func(g gpupin.GPU) bool { return g.IsCUDA() || g.RenderNode == "" })
	if len(cards) == 0 {
		return nil, 0
	}
	clients = map[string][]Process{}
	// A client outlives dup and fork, and then shows in several descriptors. The first process gets it.
	counted := map[[2]string]bool{}
	for _, local := range root.Processes() {
		open, err := local.Descriptors("/dev/dri/")
		if uid, _ := local.UID(); errors.Is(err, fs.ErrPermission) && uid != 0 {
			hidden++
		}
		for _, card := range cards {
			p, present := Process{DriverPID: local.PID, Type: "drm", Flags: []Flag{}}, false
			for _, d := range open {
				client := [2]string{card.ID(), d.Info["drm-client-id"]}
				if !belongsTo(d, card) || client[1] != "" && counted[client] {
					continue
				}
				counted[client] = true
				bytes, known := clientMemory(d.Info, card.Kind == gpupin.Discrete)
				if known {
					p.Memory = new(p.bytes() + bytes)
				}
				present = present || bytes > 0 || !known // Merely listing devices leaves a node open.
			}
			if present {
				p.describe(local, card)
				clients[card.ID()] = append(clients[card.ID()], p)
			}
		}
	}
	return clients, hidden
}

// belongsTo prefers the address, since a container may know the node by another name.
func belongsTo(d proc.Descriptor, card gpupin.GPU) bool {
	if address := d.Info["drm-pdev"]; address != "" {
		return address == card.PCI
	}
	return d.Path == card.RenderNode || d.Path == card.CardNode
}

// clientMemory adds up the regions of one client, as the kernel's drm-usage-stats names them. For a discrete
// card only its own memory counts. Older amdgpu has "memory" where the others have "resident".
func clientMemory(info map[string]string, discrete bool) (bytes uint64, known bool) {
	for _, prefix := range []string{"drm-resident-", "drm-memory-"} {
		for key, value := range info {
			region, ok := strings.CutPrefix(key, prefix)
			if known = known || ok; ok && (!discrete || strings.HasPrefix(region, "vram") || strings.HasPrefix(region, "local")) {
				bytes += parseAmount(value)
			}
		}
		if known {
			break
		}
	}
	return bytes, known
}

func parseAmount(value string) uint64 {
	digits, unit, _ := strings.Cut(value, " ")
	n, _ := strconv.ParseUint(digits, 10, 43)
	return n << map[string]int{"KiB": 10, "MiB": 20}[unit]
}
