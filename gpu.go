package gpupin

import (
	"fmt"
	"strings"
)

// API names a way to reach a GPU. Each API numbers the cards for itself.
type API string

// The APIs that gpupin knows.
const (
	CUDA      API = "cuda"
	NVML      API = "nvml"
	OpenCL    API = "opencl"
	EGL       API = "egl"
	Vulkan    API = "vulkan"
	HIP       API = "hip"
	LevelZero API = "ze"
)

// Kind says what sort of device a GPU is.
type Kind string

// The kinds, from most to least preferred.
const (
	Discrete   Kind = "discrete"
	Integrated Kind = "integrated"
	Virtual    Kind = "virtual"
	Software   Kind = "software"
)

// NoIndex is the Index of a card that this process may not open.
const NoIndex = -1

// GPU is one card, MIG slice or software device. It is plain data: a snapshot that holds no resource.
type GPU struct {
	// Index is the row in "gpupin list", or NoIndex. A mask or pin never changes it.
	Index int
	// Name is the name for people. Like all text from drivers, it may hold any byte.
	Name string
	// Vendor is "nvidia", "amd", "intel", another short lower-case name, or "" if unknown.
	Vendor string
	Kind   Kind
	// UUID is "GPU-..." or "MIG-..." as nvidia-smi prints it, another vendor's UUID, or "".
	UUID string
	// PCI is the address as sysfs spells it ("0000:01:00.0"), or "". MIG slices share their parent's.
	PCI string
	// MemoryTotal and MemoryFree are in bytes, and nil when unknown.
	MemoryTotal, MemoryFree *uint64
	// Allowed is false when a cgroup, an inherited mask or an outer pin keeps this process off the GPU.
	Allowed bool
	// APIs holds the GPU's numbers in the caller's environment, such as "0", or "1.0" for OpenCL's
	// platform and device. There are several when several drivers serve the card.
	APIs map[API][]string
}

// ID returns the text that names this GPU and no other on the machine.
func (g GPU) ID() string {
	if strings.HasPrefix(g.UUID, "GPU-") || strings.HasPrefix(g.UUID, "MIG-") || g.PCI == "" {
		return g.UUID
	}
	return g.PCI
}

// String returns the GPU as messages name it: "1 (NVIDIA GeForce RTX 4090)".
func (g GPU) String() string {
	if g.Index == NoIndex {
		return fmt.Sprintf("%s (%s)", g.ID(), g.Name)
	}
	return fmt.Sprintf("%d (%s)", g.Index, g.Name)
}
