package sim

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// hostDrivers are the real software drivers that do the fakes' work, as names for dlopen, or "" if not installed.
type hostDrivers struct{ lavapipe, pocl string }

// manifest is the part that EGL's and Vulkan's manifests share.
type manifest struct {
	Format string `json:"file_format_version"`
	ICD    struct {
		Library    string `json:"library_path"`
		APIVersion string `json:"api_version,omitempty"`
	}
}

func findHostDrivers() hostDrivers {
	var host hostDrivers
	arch := map[string]string{"amd64": ".x86_64", "arm64": ".aarch64"}[runtime.GOARCH]
	for _, prefix := range []string{"/usr/local/share", "/usr/share"} {
		for _, name := range []string{"lvp_icd" + arch + ".json", "lvp_icd.json"} {
			var m manifest
			data, err := os.ReadFile(filepath.Join(prefix, "vulkan/icd.d", name))
			if err == nil && json.Unmarshal(data, &m) == nil && host.lavapipe == "" {
				host.lavapipe = m.ICD.Library
			}
		}
	}
	if data, err := os.ReadFile("/etc/OpenCL/vendors/pocl.icd"); err == nil {
		host.pocl = strings.TrimSpace(string(data))
	}
	return host
}
