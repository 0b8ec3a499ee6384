package plugin

import (
	"slices"
	"strings"

	"github.com/gpupin/gpupin/internal/environ"
	"github.com/gpupin/gpupin/internal/inherit"
)

// Inject makes the plug-in CUDA's injection library, and has it call the one that was set before.
func (f Files) Inject(env environ.Env) {
	if profiler := env[inherit.CUDAInjection]; profiler != "" {
		env[inherit.Chain] = profiler
	}
	env[inherit.CUDAInjection] = f.Library
}

// WrapEGL leaves libEGL only these vendors, each behind its wrapper. Install must have been given them.
func (f Files) WrapEGL(env environ.Env, vendors []string) {
	var manifests []string
	for _, vendor := range vendors {
		manifests = append(manifests, f.EGLVendors[vendor])
	}
	if manifests == nil {
		manifests = []string{f.Dir + "/no-vendor.json"} // Launchers drop empty variables.
	}
	env["__EGL_VENDOR_LIBRARY_FILENAMES"] = strings.Join(manifests, ":")
}

// WrapOpenCL makes the plug-in the only OpenCL driver, with these libraries behind it.
func (f Files) WrapOpenCL(env environ.Env, libraries []string) {
	env[inherit.OpenCLDrivers] = strings.Join(libraries, ":")
	env["OCL_ICD_VENDORS"] = f.OpenCLVendors
	delete(env, "OCL_ICD_FILENAMES") // Some loaders would add these beside the plug-in.
}

// EnableVulkanLayer puts the layer where the loader looks early, so that it sits above Mesa's own choice of device.
func (f Files) EnableVulkanLayer(env environ.Env) {
	env["XDG_CONFIG_DIRS"] = strings.Join(slices.Insert(env.Paths("XDG_CONFIG_DIRS", "/etc/xdg"), 0, f.Dir), ":")
	if env.Has("VK_IMPLICIT_LAYER_PATH") { // It replaces the usual search.
		env["VK_IMPLICIT_LAYER_PATH"] = strings.Join(slices.Insert(env.Paths("VK_IMPLICIT_LAYER_PATH", ""), 0, f.VulkanLayers), ":")
	}
	const enable = "VK_LOADER_LAYERS_ENABLE" // It overrules VK_LOADER_LAYERS_DISABLE.
	env[enable] = strings.TrimPrefix(env[enable]+","+inherit.VulkanLayer, ",")
	delete(env, DisableVariable)
}
