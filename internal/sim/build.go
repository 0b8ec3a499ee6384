package sim

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/gpupin/gpupin/internal/abi"
)

//go:embed csrc/*.c csrc/*.h
var sources embed.FS

const (
	coreLibrary = "libgpusim.so"
	listProgram = "gpusim-list"
)

// A target is one file to link.
type target struct {
	file   string
	prefix string // of its sources' names
	flags  []string
}

// stages lists the targets, each after those that it links. A library that plays several vendors is linked under
// the name of its API and then copied, because a loader takes a link to a file for that same file.
func stages() [][]target {
	library := func(file, prefix string, flags ...string) target {
		return target{file, prefix, append(flags, "-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", "-Wl,-z,nodelete")}
	}
	driver := func(file, prefix string, flags ...string) target {
		return library(file, prefix, append(flags, "loaded.o", coreLibrary)...)
	}
	return [][]target{
		{library(coreLibrary, "core_", "-Wl,-soname,"+coreLibrary)},
		{
			driver("libcuda.so.1", "cuda", "-Wl,-soname,libcuda.so.1"),
			driver("libnvidia-ml.so.1", "nvml", "-Wl,-soname,libnvidia-ml.so.1"),
			driver("opencl", "opencl_"), driver("egl", "egl_"), driver("vulkan", "vulkan_"),
			library("libnvrtc.so", "nvrtc", coreLibrary),
			{listProgram, "list", []string{coreLibrary}},
		},
		{
			library("libnvjpeg.so", "nvjpeg", "libcuda.so.1", coreLibrary),
			library("libcupti.so", "cupti", "libcuda.so.1", coreLibrary),
		},
	}
}

func compileFlags() []string {
	return []string{"-std=gnu11", "-O1", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-Iabi"}
}

func linkFlags() []string {
	return []string{"-Wl,-rpath,$ORIGIN/../" + libFolder, "-ldl", "-lpthread", "-lm"}
}

// Build returns the folder in cache that holds the compiled drivers. The first call for a version of the source
// runs $CC, or cc, for a few seconds. Any number of processes may call it at once.
func Build(cache string) (string, error) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	recipe := []string{runtime.GOARCH, fmt.Sprint(compiler, compileFlags(), linkFlags(), stages(), catalogue())}
	for _, tree := range []fs.FS{sources, abi.Headers} {
		err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(tree, name)
			recipe = append(recipe, name, string(text))
			return err
		})
		if err != nil {
			return "", err
		}
	}
	dir := filepath.Join(cache, "drivers-"+digest(recipe...))
	return dir, createOnce(dir, func(draft string) error { return builder{compiler, filepath.Join(draft, "work")}.build(draft) })
}

type builder struct {
	compiler []string
	work     string
}

func (b builder) build(out string) error {
	if _, err := exec.LookPath(b.compiler[0]); err != nil {
		return fmt.Errorf("the fake drivers need a C compiler once; install gcc or set CC: %w", err)
	}
	if err := cmp.Or(os.CopyFS(b.work, sources), os.CopyFS(filepath.Join(b.work, "abi"), abi.Headers)); err != nil {
		return err
	}
	files, _ := fs.Glob(sources, "csrc/*.c") // the pattern is valid
	var commands [][]string
	for _, file := range files {
		commands = append(commands, append(compileFlags(), "-c", file))
	}
	if err := b.run(commands); err != nil {
		return err
	}
	for _, stage := range stages() {
		if err := b.link(stage, files); err != nil {
			return err
		}
	}
	return cmp.Or(b.collect(out), os.RemoveAll(b.work))
}

func (b builder) link(targets []target, files []string) error {
	var commands [][]string
	for _, t := range targets {
		command := []string{"-o", t.file}
		for _, file := range files {
			if name := strings.TrimSuffix(filepath.Base(file), ".c"); strings.HasPrefix(name, t.prefix) {
				command = append(command, name+".o")
			}
		}
		commands = append(commands, slices.Concat(command, t.flags, linkFlags()))
	}
	return b.run(commands)
}

// run runs the compiler once for each list of arguments, side by side.
func (b builder) run(commands [][]string) error {
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for _, args := range commands {
		group.Go(func() error {
			cmd := exec.Command(b.compiler[0], slices.Concat(b.compiler[1:], args)...)
			cmd.Dir = b.work
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("build the fake drivers: %s: %w\n%s", cmd, err, output)
			}
			return nil
		})
	}
	return group.Wait()
}

// collect copies what was linked to out, under the names that programs load.
func (b builder) collect(out string) error {
	origins := map[string]string{}
	for _, t := range slices.Concat(stages()...) {
		origins[t.file] = t.file
	}
	for _, d := range catalogue() {
		if d.manifest != "" && d.library != "" {
			origins[d.library] = d.api()
			delete(origins, d.api())
		}
	}
	for name, origin := range origins {
		data, err := os.ReadFile(filepath.Join(b.work, origin))
		if err == nil {
			err = writeProgram(filepath.Join(out, name), data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
