package machine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// DriverNames returns every driver that a machine can have, as "api.driver".
func DriverNames() []string {
	return []string{
		"cuda.nvidia", "nvml.nvidia", "hip.amd", "ze.intel",
		"opencl.nvidia", "opencl.intel", "opencl.amd", "opencl.rusticl",
		"egl.nvidia", "egl.mesa",
		"vulkan.nvidia", "vulkan.intel", "vulkan.radeon", "vulkan.amdvlk", "vulkan.nouveau",
		"vulkan.intel_hasvk", "vulkan.dzn", "vulkan.lavapipe",
	}
}

// Covers reports whether a list of APIs and drivers includes a driver.
func Covers(list []string, driver string) bool {
	api, _, _ := strings.Cut(driver, ".")
	return slices.Contains(list, driver) || slices.Contains(list, api)
}

// Drivers returns the installed drivers that can run work on a card of this machine, when it is in order.
func (m *Machine) Drivers(g *GPU) []string {
	return slices.DeleteFunc(slices.Concat(m.usualDrivers(g), g.ExtraDrivers), func(driver string) bool {
		graphics := Covers([]string{"egl", "vulkan"}, driver)
		return Covers(m.Missing, driver) || Covers(g.Missing, driver) || (graphics && g.MIG)
	})
}

func (m *Machine) usualDrivers(g *GPU) []string {
	const accelerator = 0x12
	switch {
	case m.Kernel == KernelWSL2 && g.Vendor == NVIDIA:
		return []string{"cuda.nvidia", "nvml.nvidia", "vulkan.dzn"}
	case m.Kernel == KernelWSL2:
		return []string{"vulkan.dzn"}
	case g.Driver == "nvidia":
		return []string{"cuda.nvidia", "nvml.nvidia", "opencl.nvidia", "egl.nvidia", "vulkan.nvidia"}
	case g.Driver == "nvgpu":
		return []string{"cuda.nvidia", "nvml.nvidia", "egl.nvidia", "vulkan.nvidia"}
	case g.Driver == "nouveau":
		return []string{"egl.mesa"}
	case g.Driver == "amdgpu" && g.Class>>16 == accelerator:
		return []string{"hip.amd", "opencl.amd"}
	case g.Driver == "amdgpu":
		return []string{"hip.amd", "opencl.amd", "egl.mesa", "vulkan.radeon"}
	case g.Driver == "i915" || g.Driver == "xe":
		return []string{"ze.intel", "opencl.intel", "egl.mesa", "vulkan.intel"}
	}
	return nil
}

// checkDrivers puts a list of APIs and drivers in lower case, and refuses unknown ones.
func checkDrivers(key string, list []string) error {
	for i := range list {
		list[i] = keyword(list[i])
		if !slices.ContainsFunc(DriverNames(), func(driver string) bool { return Covers(list[i:i+1], driver) }) {
			return fmt.Errorf("%s has %q; write an API such as \"egl\", or one of %s",
				key, clip(list[i]), strings.Join(DriverNames(), ", "))
		}
	}
	return nil
}

// CheckFault refuses a fault that is not API[.DRIVER]:KIND[=VALUE][@GPU], such as "egl.mesa:crash",
// "nvml:hang@2" or "nvml:missing=nvmlDeviceGetUUID".
func (m *Machine) CheckFault(fault string) error {
	rest, gpu, onCard := strings.Cut(fault, "@")
	target, rest, _ := strings.Cut(rest, ":")
	kind, value, hasValue := strings.Cut(rest, "=")
	kind = keyword(kind)
	if err := checkDrivers(fmt.Sprintf("fault %q", clip(fault)), []string{target}); err != nil {
		return err
	}
	var ok bool
	switch kind {
	case "hang", "crash":
		ok = !hasValue
	case "noise", "rubbish", "error":
		ok = !hasValue && !onCard
	case "missing":
		ok = !onCard && (!hasValue || isSymbol(value))
	case "slow":
		_, err := strconv.ParseUint(value, 10, 20)
		ok = err == nil
	}
	if !ok || len(fault) > MaxText || strings.ContainsFunc(fault, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("fault %q: after the colon write hang[@GPU], crash[@GPU], slow=MS[@GPU], noise, rubbish, error or missing[=FUNCTION]", clip(fault))
	}
	if n, err := strconv.ParseUint(gpu, 10, 16); onCard && (err != nil || int(n) >= len(m.GPUs)) {
		return fmt.Errorf("fault %q: after @ write the position of one of the %d GPUs, from 0", fault, len(m.GPUs))
	}
	return nil
}

func isSymbol(text string) bool {
	return text != "" && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}
