// Package toolkit finds the CUDA toolkit's libraries, wherever they were installed.
package toolkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupin/gpupin/internal/dynlib"
)

// Component is one library of the toolkit.
type Component struct {
	title  string
	stem   string // of its file name
	folder string // under nvidia/ in a CUDA 12 wheel
	wheel  string
	conda  string
}

// The components that gpupin uses.
var (
	NVRTC  = Component{"NVRTC", "libnvrtc", "cuda_nvrtc", "nvidia-cuda-nvrtc", "cuda-nvrtc"}
	NVJPEG = Component{"nvJPEG", "libnvjpeg", "nvjpeg", "nvidia-nvjpeg", "libnvjpeg"}
)

// Open loads the newest major version that suits a driver, whose version is as cuDriverGetVersion gives it.
// The error of a missing library says how to get it.
func (c Component) Open(driverVersion int) (*dynlib.Library, error) {
	majors := slices.DeleteFunc([]int{13, 12}, func(major int) bool { return major > driverVersion/1000 })
	if len(majors) == 0 {
		return nil, fmt.Errorf("%s needs CUDA 12 or 13, but the driver has %d.%d; update the NVIDIA driver",
			c.title, driverVersion/1000, driverVersion%1000/10)
	}
	var broken string
	for _, folder := range append([]string{""}, c.folders()...) {
		for _, major := range majors {
			name := filepath.Join(folder, fmt.Sprintf("%s.so.%d", c.stem, major))
			library, err := dynlib.Open(name)
			if err == nil {
				loadCompanions(library.Path, c.stem, major)
				return library, nil
			}
			if _, absent := os.Stat(name); folder != "" && absent == nil && broken == "" {
				broken = fmt.Sprintf(" (one did not load: %v)", err)
			}
		}
	}
	wheel := c.wheel + "-cu12"
	if majors[0] > 12 {
		wheel = fmt.Sprintf("'%s==%d.*'", c.wheel, majors[0])
	}
	return nil, fmt.Errorf("%s (%s.so.%d) is not in the loader path, CUDA_HOME, a conda prefix or a pip wheel%s; "+
		"get it with \"pip install %s\", \"conda install -c conda-forge %s cuda-version=%d\" or the CUDA toolkit",
		c.title, c.stem, majors[0], broken, wheel, c.conda, majors[0])
}

// loadCompanions loads what the library will later ask for by bare name, such as libnvrtc-builtins, which the
// loader would not find outside its path. If that fails, the library itself reports it when it matters.
func loadCompanions(path, stem string, major int) {
	for _, name := range matching(filepath.Dir(path), fmt.Sprintf("%s-builtins.so.%d.*", stem, major)) {
		_, _ = dynlib.Open(name)
	}
}

// folders lists where to look after the loader path: what the user named first, the system's toolkit last.
func (c Component) folders() []string {
	var folders []string
	for _, prefix := range fromEnvironment("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX") {
		folders = append(folders, toolkitFolders(prefix)...)
	}
	for _, site := range sitePackages() {
		folders = append(folders, filepath.Join(site, "nvidia/cu13/lib"), filepath.Join(site, "nvidia", c.folder, "lib"))
	}
	return append(folders, append(toolkitFolders("/usr/local/cuda"), toolkitFolders("/opt/cuda")...)...)
}

func toolkitFolders(prefix string) []string {
	return append([]string{filepath.Join(prefix, "lib64"), filepath.Join(prefix, "lib")}, matching(prefix, "targets/*/lib")...)
}

// sitePackages lists the folders that pip installs into, without starting Python.
func sitePackages() []string {
	prefixes := fromEnvironment("VIRTUAL_ENV", "CONDA_PREFIX")
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	sites := fromEnvironment("PYTHONPATH")
	for _, prefix := range append(prefixes, "/usr/local") {
		sites = append(sites, matching(prefix, "lib*/python3*/*-packages")...)
	}
	return sites
}

// fromEnvironment returns the folders that the variables list. An empty entry does not mean the working folder.
func fromEnvironment(names ...string) []string {
	var folders []string
	for _, name := range names {
		for _, folder := range filepath.SplitList(os.Getenv(name)) {
			if absolute, err := filepath.Abs(folder); folder != "" && err == nil {
				folders = append(folders, absolute)
			}
		}
	}
	return folders
}

// matching is filepath.Glob below a folder whose own name is no pattern.
func matching(folder, pattern string) []string {
	escaped := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(folder)
	matches, _ := filepath.Glob(filepath.Join(escaped, pattern))
	return matches
}

// Headers returns the folder of the toolkit's headers that goes with a library, or "".
func Headers(library *dynlib.Library) string {
	prefix := filepath.Dir(filepath.Dir(library.Path))
	found := slices.Concat(
		matching(prefix, "include/cuda_fp16.h"),
		matching(prefix, "targets/*/include/cuda_fp16.h"),
		matching(filepath.Dir(prefix), "cuda_runtime/include/cuda_fp16.h"),
	)
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[0])
}
