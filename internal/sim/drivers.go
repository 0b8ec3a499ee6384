package sim

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/gpupin/gpupin/internal/sim/machine"
)

// A driver is one vendor's library for one API, under the names that the real one has.
type driver struct {
	name          string // as in machine.DriverNames
	library       string
	manifest      string // the file through which the loader finds it
	title, vendor string
	vulkanID      int
	devices       []device
}

func (d driver) api() string {
	api, _, _ := strings.Cut(d.name, ".")
	return api
}

func catalogue() []driver {
	const amd = "Advanced Micro Devices, Inc."
	return []driver{
		{name: "cuda.nvidia", library: "libcuda.so.1"},
		{name: "nvml.nvidia", library: "libnvidia-ml.so.1"},
		{name: "hip.amd"},
		{name: "ze.intel"},
		{"opencl.nvidia", "libnvidia-opencl.so.1", "nvidia.icd", "NVIDIA CUDA", "NVIDIA Corporation", 0, nil},
		{"opencl.intel", "libigdrcl.so", "intel.icd", "Intel(R) OpenCL Graphics", "Intel(R) Corporation", 0, nil},
		{"opencl.amd", "libamdocl64.so", "amdocl64.icd", "AMD Accelerated Parallel Processing", amd, 0, nil},
		{"opencl.rusticl", "libRusticlOpenCL.so.1", "rusticl.icd", "rusticl", "Mesa/X.org", 0, nil},
		{"egl.nvidia", "libEGL_nvidia.so.0", "10_nvidia.json", "NVIDIA Corporation", "NVIDIA", 0, nil},
		{"egl.mesa", "libEGL_mesa.so.0", "50_mesa.json", "Mesa", "Mesa Project", 0, nil},
		{"vulkan.nvidia", "libGLX_nvidia.so.0", "nvidia_icd.json", "NVIDIA", "", 4, nil},
		{"vulkan.intel", "libvulkan_intel.so", "intel_icd.json", "Intel open-source Mesa driver", "", 6, nil},
		{"vulkan.intel_hasvk", "libvulkan_intel_hasvk.so", "intel_hasvk_icd.json", "Intel open-source Mesa driver", "", 6, nil},
		{"vulkan.radeon", "libvulkan_radeon.so", "radeon_icd.json", "radv", "", 3, nil},
		{"vulkan.amdvlk", "amdvlk64.so", "amd_icd64.json", "AMD open-source driver", "", 2, nil},
		{"vulkan.nouveau", "libvulkan_nouveau.so", "nouveau_icd.json", "NVK", "", 24, nil},
		{"vulkan.dzn", "libvulkan_dzn.so", "dzn_icd.json", "Dozen", "", 23, nil},
	}
}

// A unit is a card, or one of its MIG slices.
type unit struct{ gpu, slice int }

// software stands for Mesa's software device.
var software = unit{-1, machine.Whole}

// A device is a unit as one driver presents it.
type device struct {
	unit
	name, board     string
	uuid            [16]byte
	hasUUID, hasPCI bool
	memoryMiB       uint64
	drivable        bool
	group           int
}

// installedDrivers returns the machine's drivers with their devices, those of each API in the API's order.
func installedDrivers(m *machine.Machine) []driver {
	var drivers []driver
	for _, d := range catalogue() {
		installed := d.name == "egl.mesa" && !machine.Covers(m.Missing, d.name)
		for i := range m.GPUs {
			installed = installed || slices.Contains(m.Drivers(&m.GPUs[i]), d.name)
		}
		if installed {
			d.devices = listDevices(m, d)
			drivers = append(drivers, d)
		}
	}
	rank := func(d driver) int {
		order := map[string][]int{"opencl": m.Order.OpenCL, "vulkan": m.Order.Vulkan}
		first, ordered := order[d.api()]
		if !ordered {
			return 0
		}
		return slices.IndexFunc(m.Sorted(first), func(gpu int) bool { return slices.Contains(m.Drivers(&m.GPUs[gpu]), d.name) })
	}
	slices.SortStableFunc(drivers, func(a, b driver) int { return cmp.Compare(rank(a), rank(b)) })
	return drivers
}

func listDevices(m *machine.Machine, d driver) []device {
	var first []int
	switch {
	case d.name == "hip.amd" || d.name == "opencl.amd":
		first = m.Order.KFD
	case d.api() == "opencl" && d.name != "opencl.intel":
		first = m.Order.OpenCL
	case d.api() == "egl":
		first = m.Order.EGL
	case d.api() == "vulkan":
		first = m.Order.Vulkan
	}
	var cards, sliced []device
	for _, gpu := range m.Sorted(first) {
		g := &m.GPUs[gpu]
		serves := slices.Contains(m.Drivers(g), d.name)
		listed := serves
		if d.name == "egl.mesa" {
			// Mesa lists every render node, whoever drives it.
			listed = g.Render != nil && !machine.Covers(g.Missing, d.name)
		}
		if !listed || g.NoAccess || (g.Lost && d.api() != "nvml") {
			continue
		}
		card := present(m, d, unit{gpu, machine.Whole})
		card.drivable = serves
		cards = append(cards, card)
		if machine.Covers([]string{"hip", "ze", "opencl.amd", "opencl.intel"}, d.name) && g.Tiles > 1 {
			cards = append(cards, slices.Repeat([]device{card}, g.Tiles-1)...)
		}
		for i, s := range g.Slices {
			if serves && !s.NoAccess {
				sliced = append(sliced, present(m, d, unit{gpu, i}))
			}
		}
	}
	if d.name == "egl.mesa" {
		cards = append(cards, device{unit: software, name: "llvmpipe" + software.tag(m), drivable: true})
	}
	return append(cards, sliced...)
}

// present says how a driver names and identifies a unit.
func present(m *machine.Machine, d driver, u unit) device {
	g := &m.GPUs[u.gpu]
	names := map[string]string{"nvml": g.Names.NVML, "opencl": g.Names.OpenCL, "egl": g.Names.EGL, "vulkan": g.Names.Vulkan}
	name := names[d.api()]
	if name == "" || slices.Contains(g.ExtraDrivers, d.name) {
		name = g.Name
	}
	if d.name == "vulkan.dzn" {
		name = "Microsoft Direct3D12 (" + name + ")"
	}
	dev := device{
		unit: u, name: u.name(m, name), board: u.name(m, g.Name), memoryMiB: u.memoryMiB(m), drivable: true,
		hasPCI: g.PCI != "" && d.name != "vulkan.dzn",
	}
	dev.uuid, dev.hasUUID = uuidIn(m, d, u)
	if machine.Covers(g.NoIDs, d.name) {
		dev.uuid, dev.hasUUID, dev.hasPCI = [16]byte{}, false, false
	}
	if d.api() == "nvml" && g.Kind == machine.Integrated {
		dev.memoryMiB = 0
	}
	if m.VulkanGroups {
		dev.group = g.PeerGroup
	}
	return dev
}

func uuidIn(m *machine.Machine, d driver, u unit) (uuid [16]byte, ok bool) {
	g := &m.GPUs[u.gpu]
	at := g.Address()
	switch {
	case d.name == "egl.mesa" || d.name == "opencl.amd":
		return uuid, false
	case d.name == "vulkan.dzn":
		// A hash of the model, so like cards collide.
		sum := sha256.Sum256(fmt.Append(nil, g.Vendor, g.DeviceID, g.Revision))
		copy(uuid[:], sum[:])
	case strings.HasSuffix(d.name, ".nvidia"):
		copy(uuid[:], machine.UUIDBytes(u.uuid(m)))
	case g.Vendor == machine.Intel:
		for i, n := range []uint32{g.VendorID(), g.DeviceID, g.Revision, at.Domain} {
			binary.LittleEndian.PutUint16(uuid[2*i:], uint16(n))
		}
		copy(uuid[8:], []byte{byte(at.Bus), byte(at.Device), byte(at.Function)})
	default:
		for i, n := range []uint32{at.Domain, at.Bus, at.Device, at.Function} {
			binary.LittleEndian.PutUint32(uuid[4*i:], n)
		}
	}
	return uuid, true
}

func (u unit) tag(m *machine.Machine) string {
	switch {
	case !m.TagNames:
		return ""
	case u == software:
		return " [software]"
	case u.slice == machine.Whole:
		return fmt.Sprintf(" [gpu%d]", u.gpu)
	}
	return fmt.Sprintf(" [gpu%d.%d]", u.gpu, u.slice)
}

func (u unit) name(m *machine.Machine, card string) string {
	if u.slice != machine.Whole {
		card += " MIG " + m.GPUs[u.gpu].Slices[u.slice].Profile
	}
	return card + u.tag(m)
}

func (u unit) uuid(m *machine.Machine) string {
	if u.slice != machine.Whole {
		return m.GPUs[u.gpu].Slices[u.slice].UUID
	}
	return m.GPUs[u.gpu].UUID
}

func (u unit) memoryMiB(m *machine.Machine) uint64 {
	if u.slice != machine.Whole {
		return m.GPUs[u.gpu].Slices[u.slice].MemoryMiB
	}
	return m.GPUs[u.gpu].MemoryMiB
}
