// Package device holds the plain data that the kernel reader, the probes and the plug-in share.
package device

// API names a way to reach a GPU.
type API string

// The APIs, spelled as selectors and JSON spell them.
const (
	CUDA      API = "cuda"
	NVML      API = "nvml"
	OpenCL    API = "opencl"
	EGL       API = "egl"
	Vulkan    API = "vulkan"
	HIP       API = "hip"
	LevelZero API = "ze"
)

// Title returns the API's name as its makers write it.
func (a API) Title() string {
	switch a {
	case CUDA:
		return "CUDA"
	case NVML:
		return "NVML"
	case OpenCL:
		return "OpenCL"
	case EGL:
		return "EGL"
	case Vulkan:
		return "Vulkan"
	case HIP:
		return "HIP"
	case LevelZero:
		return "Level Zero"
	}
	return string(a)
}

// Kind says what sort of device a GPU is.
type Kind string

// The kinds, from most to least preferred.
const (
	Discrete   Kind = "discrete"
	Integrated Kind = "integrated"
	Virtual    Kind = "virtual"
	Software   Kind = "software"
)

// PCI vendor ids.
const (
	NVIDIA = 0x10de
	AMD    = 0x1002
	Intel  = 0x8086
)

// VendorName returns the short name of a PCI vendor, or "".
func VendorName(id uint32) string {
	switch id {
	case NVIDIA:
		return "nvidia"
	case AMD:
		return "amd"
	case Intel:
		return "intel"
	case 0x1af4:
		return "virtio"
	case 0x15ad:
		return "vmware"
	case 0x1414:
		return "microsoft"
	case 0x13b5:
		return "arm"
	case 0x5143:
		return "qualcomm"
	case 0x14e4:
		return "broadcom"
	}
	return ""
}
