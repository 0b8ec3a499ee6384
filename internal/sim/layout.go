package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupin/gpupin/internal/sim/machine"
)

// The folders of an instance.
const (
	rootFolder    = "root"
	binFolder     = "bin"
	libFolder     = "lib"     // on the search path, as NVIDIA's libraries are
	driversFolder = "drivers" // off it, or the fake Mesa would hide the real one
	openclFolder  = "OpenCL/vendors"
	eglFolder     = "glvnd/egl_vendor.d"
	vulkanFolder  = "vulkan/icd.d"
	stateFolder   = "state"
	lockFolder    = "locks"
)

// A layout is everything that goes into an instance's folder.
type layout struct {
	libraries string
	drivers   []driver // with real software drivers, whose library is the host's
	files     tree
	kernel    tree
}

func newLayout(m *machine.Machine, libraries string) (*layout, error) {
	if err := m.Complete(); err != nil {
		return nil, err
	}
	source, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	host := findHostDrivers()
	l := &layout{libraries: libraries, drivers: installedDrivers(m), files: tree{}, kernel: kernelTree(m)}
	l.files.file("machine.toml", "%s", source)
	l.files.file("description", "%s", describe(m, l.drivers, host))
	if host.lavapipe != "" && !machine.Covers(m.Missing, "vulkan.lavapipe") {
		l.drivers = append(l.drivers, driver{name: "vulkan.lavapipe", library: host.lavapipe, manifest: "lvp_icd.json"})
	}
	if host.pocl != "" && m.PoCL && !slices.Contains(m.Missing, "opencl") {
		at := len(l.drivers)
		if m.Order.PoCLFirst {
			at = 0
		}
		l.drivers = slices.Insert(l.drivers, at, driver{name: "opencl.pocl", library: host.pocl, manifest: "pocl.icd"})
	}
	for _, folder := range []string{openclFolder, eglFolder, vulkanFolder, stateFolder, lockFolder} {
		l.files.folder(folder)
	}
	l.linkLibraries()
	return l, nil
}

func (d driver) isReal() bool { return d.name == "vulkan.lavapipe" || d.name == "opencl.pocl" }

func (d driver) onSearchPath() bool { return strings.HasSuffix(d.name, ".nvidia") }

func (l *layout) linkLibraries() {
	link := func(folder, file string, aliases ...string) {
		for _, name := range append(aliases, file) {
			l.files.link(filepath.Join(folder, name), filepath.Join(l.libraries, file))
		}
	}
	link(binFolder, listProgram)
	link(libFolder, coreLibrary)
	for _, d := range l.drivers {
		switch {
		case d.name == "cuda.nvidia":
			link(libFolder, d.library, "libcuda.so")
			link(libFolder, "libnvrtc.so", "libnvrtc.so.12", "libnvrtc.so.13")
			link(libFolder, "libnvjpeg.so", "libnvjpeg.so.12", "libnvjpeg.so.13")
			link(libFolder, "libcupti.so", "libcupti.so.12", "libcupti.so.13")
		case d.onSearchPath():
			link(libFolder, d.library)
		case d.library != "" && !d.isReal():
			link(driversFolder, d.library)
		}
	}
}

func (l *layout) digest() string { return digest(fmt.Sprint(l.files, l.kernel, l.drivers)) }

func (l *layout) instance(dir string) *Instance {
	in := &Instance{Dir: dir, unsortedOpenCL: len(l.drivers) > 0 && l.drivers[0].name == "opencl.pocl"}
	// The loader lists the drivers' devices from the last manifest to the first.
	for _, d := range slices.Backward(l.drivers) {
		if d.api() == "vulkan" {
			in.vulkanManifests = append(in.vulkanManifests, filepath.Join(dir, vulkanFolder, d.manifest))
		}
	}
	return in
}

// write fills draft, which will be used under the name final.
func (l *layout) write(draft, final string) error {
	manifests := tree{}
	var icds []icd
	for _, d := range l.drivers {
		m := manifest{Format: "1.0.0"}
		m.ICD.Library = d.library
		if !d.onSearchPath() && !d.isReal() {
			m.ICD.Library = filepath.Join(final, driversFolder, d.library)
		}
		folder := eglFolder
		switch d.api() {
		case "opencl":
			icds = append(icds, icd{d.manifest, m.ICD.Library})
		case "vulkan":
			folder, m.ICD.APIVersion = vulkanFolder, "1.3.0"
			fallthrough
		case "egl":
			text, err := json.MarshalIndent(m, "", "    ")
			if err != nil {
				return err
			}
			manifests.file(filepath.Join(folder, d.manifest), "%s\n", text)
		}
	}
	id := digest(final, l.digest())
	manifests.file(rootFolder+"/proc/sys/kernel/random/boot_id", "%s-%s-%s-%s-%s\n", id[:8], id[8:12], id[12:16], id[16:20], id[20:])
	return cmp.Or(l.files.write(draft), l.kernel.write(filepath.Join(draft, rootFolder)), manifests.write(draft),
		writeICDs(filepath.Join(draft, openclFolder), icds))
}

// An icd is a file that names an OpenCL driver.
type icd struct{ name, library string }

// writeICDs writes the files so that both their names and the folder's own order follow icds. ocl-icd reads the
// folder unsorted, and a file system orders it by age or by a hash of the name, so it tries until they agree.
func writeICDs(dir string, icds []icd) error {
	const attempts = 5000
	for attempt := range attempts {
		names := make([]string, len(icds))
		for _, i := range rand.Perm(len(icds)) {
			names[i] = fmt.Sprintf("%d%d-%s", i+1, attempt, icds[i].name)
			if err := os.WriteFile(filepath.Join(dir, names[i]), []byte(icds[i].library+"\n"), 0o644); err != nil {
				return err
			}
		}
		found, err := readUnsorted(dir)
		if err != nil || slices.Equal(found, names) {
			return err
		}
		for _, name := range names {
			if err := os.Remove(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return errors.New("cannot put the OpenCL drivers in order in " + dir + "; set " + CacheVar + " to a folder on another file system")
}

func readUnsorted(dir string) ([]string, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}
