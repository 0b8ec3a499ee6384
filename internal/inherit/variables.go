// Package inherit reads what a process was handed: vendors' masks, and the pin of an outer gpupin.
package inherit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupin/gpupin/internal/device"
	"github.com/gpupin/gpupin/internal/environ"
)

// Vendors' variables.
const (
	CUDAMask      = "CUDA_VISIBLE_DEVICES"
	CUDAOrder     = "CUDA_DEVICE_ORDER"
	CUDAInjection = "CUDA_INJECTION64_PATH"
	ROCrMask      = "ROCR_VISIBLE_DEVICES"
	HIPMask       = "HIP_VISIBLE_DEVICES"
	AMDOpenCLMask = "GPU_DEVICE_ORDINAL"
	ZeMask        = "ZE_AFFINITY_MASK"
	ZeOrder       = "ZE_ENABLE_PCI_ID_DEVICE_ORDER"
	ZeHierarchy   = "ZE_FLAT_DEVICE_HIERARCHY"

	// PCIOrder is the value of CUDAOrder under which CUDA counts as nvidia-smi does.
	PCIOrder = "PCI_BUS_ID"
)

// The variables of a pin.
const (
	// Pinned lists the chosen identities, for people and scripts.
	Pinned = "GPUPIN_PINNED"
	// Table holds a device.Table.
	Table = "GPUPIN_TABLE"
	// Undo records what the outermost pin replaced.
	Undo = "GPUPIN_UNDO"
	// Saved records what "gpupin env" replaced.
	Saved = "GPUPIN_SAVED"
	// Chain names someone else's CUDA injection library, which the plug-in calls in turn.
	Chain = "GPUPIN_CUDA_INJECTION"
	// OpenCLDrivers lists the libraries behind the plug-in.
	OpenCLDrivers = "GPUPIN_OPENCL_DRIVERS"
)

// The variables of a trace. Their lists are separated by colons.
const (
	// Trace lists the files to which the plug-in appends records. A pin leaves it alone.
	Trace = "GPUPIN_TRACE"
	// TraceCUPTI lists the libraries that the plug-in tries for CUPTI.
	TraceCUPTI = "GPUPIN_TRACE_CUPTI"
	// Unpinned tells the plug-in that it is there for a trace alone, and must hide nothing.
	Unpinned = "GPUPIN_UNPINNED"
	// OpenCLOrder lists the names of the OpenCL platforms, in the order that an unpinned plug-in must keep.
	OpenCLOrder = "GPUPIN_OPENCL_ORDER"
)

// PluginFolder starts the name of the folder that holds one build of the plug-in.
const PluginFolder = "gpupin-plugin-"

// VulkanLayer is the plug-in's name as a Vulkan layer.
const VulkanLayer = "VK_LAYER_GPUPIN_pin"

// Masks returns the variables by which vendors' compute APIs hide cards.
func Masks() []string {
	return []string{CUDAMask, ROCrMask, HIPMask, AMDOpenCLMask, ZeMask}
}

// Preferences returns the variables by which graphics drivers reorder or hide cards.
func Preferences() []string {
	return []string{
		"DRI_PRIME", "MESA_VK_DEVICE_SELECT", "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "__VK_LAYER_NV_optimus",
		"VK_LOADER_DEVICE_SELECT", "VK_LOADER_DEVICE_ID_FILTER", "VK_LOADER_VENDOR_ID_FILTER",
		"VK_LOADER_DRIVER_ID_FILTER", "OCL_ICD_DEFAULT_PLATFORM",
	}
}

// Pin returns the pin that env is under, or nil.
func Pin(env environ.Env) (*device.Table, error) {
	if !env.Has(Table) {
		return nil, nil
	}
	table, err := device.ParseTable(env[Table])
	if err != nil {
		return nil, fmt.Errorf("cannot read the inherited pin in %s: %w; --ignore-inherited drops it", Table, err)
	}
	return &table, nil
}

// PinIsLost reports whether a pin has left its traces without its table, as when a launcher filters variables.
func PinIsLost(env environ.Env) bool {
	plugged := IsPlugin(env[CUDAInjection]) || IsPlugin(env["XDG_CONFIG_DIRS"])
	return !env.Has(Table) && (env.Has(Pinned) || plugged && !env.Has(Unpinned))
}

// Restore returns env as it was before "gpupin env".
func Restore(env environ.Env) (environ.Env, error) {
	if !env.Has(Saved) {
		return env, nil
	}
	restored, err := environ.Undo(env, env[Saved])
	if err != nil {
		return nil, fmt.Errorf("cannot restore from %s: %w; unset it, or start a new shell", Saved, err)
	}
	delete(restored, Saved)
	// A mask that was set after the pin counts cards in the pin's order.
	if before, _ := environ.Undo(env.Without(CUDAMask), env[Saved]); before[CUDAMask] != restored[CUDAMask] && env.Has(CUDAOrder) {
		restored[CUDAOrder] = env[CUDAOrder]
	}
	if !restored.Has(Table) {
		dropPlugin(restored)
	}
	return restored, nil
}

// Unpin returns env as it would be without any pin. Masks from before the pin come back.
func Unpin(env environ.Env) environ.Env {
	if restored, err := environ.Undo(env, env[Undo]); err == nil {
		env = restored
	}
	env = env.Without(Pinned, Table, Undo, Saved, Chain, OpenCLDrivers, Unpinned, OpenCLOrder)
	dropPlugin(env)
	return env
}

// Unmask returns env without any pin, mask or preference, so that every API lists every card.
func Unmask(env environ.Env) environ.Env {
	env = Unpin(env).Without(slices.Concat(Masks(), Preferences())...)
	if !ValidOrder(env) {
		delete(env, CUDAOrder)
	}
	return env
}

// dropPlugin takes the plug-in out of lists that someone extended while it was in them.
func dropPlugin(env environ.Env) {
	for _, name := range []string{
		CUDAInjection, "__EGL_VENDOR_LIBRARY_FILENAMES", "OCL_ICD_VENDORS", "XDG_CONFIG_DIRS", "VK_IMPLICIT_LAYER_PATH",
	} {
		if !IsPlugin(env[name]) {
			continue
		}
		if env[name] = strings.Join(slices.DeleteFunc(env.Paths(name, ""), IsPlugin), ":"); env[name] == "" {
			delete(env, name)
		}
	}
}

// IsPlugin reports whether a path is one of the plug-in's files.
func IsPlugin(path string) bool {
	return strings.Contains(path, "/"+PluginFolder)
}
