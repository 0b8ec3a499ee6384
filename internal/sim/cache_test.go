package sim_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gpupin/gpupin/internal/sim"
	"github.com/gpupin/gpupin/internal/sim/machine"
)

func TestFirstRunsAtOnceShareOneBuildAndOneInstance(t *testing.T) {
	t.Parallel()
	cache := filepath.Join(t.TempDir(), "a cache")
	if err := os.Mkdir(cache, 0o700); err != nil {
		t.Fatal(err)
	}
	var runs sync.WaitGroup
	for i := range 16 {
		runs.Go(func() {
			m, _ := machine.Builtin("laptop")
			m.TagNames = i%2 == 0
			if _, err := sim.Open(m, cache); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	builds, _ := filepath.Glob(filepath.Join(cache, "*", "libcuda.so.1"))
	boots, _ := filepath.Glob(filepath.Join(cache, "*", "root/proc/sys/kernel/random/boot_id"))
	if len(builds) != 1 || len(boots) != 2 || contents(boots[0]) == contents(boots[1]) {
		t.Errorf("want one build and two machines with their own boot ids; got %q and %q", builds, boots)
	}
}

func TestFailedBuildLeavesNothingToLoad(t *testing.T) {
	for compiler, want := range map[string]string{"no-such-compiler": "install gcc or set CC", "false": "build the fake drivers"} {
		t.Setenv("CC", compiler)
		cache := t.TempDir()
		if _, err := sim.Build(cache); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: got %v, want %q in it", compiler, err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(cache, "*", "*")); len(left) > 0 {
			t.Errorf("with %s: left %q", compiler, left)
		}
	}
}

func TestCacheThatOthersCanWriteIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	t.Setenv(sim.CacheVar, dir)
	if _, err := sim.Cache(); err == nil || !strings.Contains(err.Error(), "other users can write") {
		t.Errorf("got %v", err)
	}
}

func TestCacheNeedsNoHome(t *testing.T) {
	temporary := t.TempDir()
	for name, value := range map[string]string{sim.CacheVar: "", "HOME": "", "XDG_CACHE_HOME": "", "TMPDIR": temporary} {
		t.Setenv(name, value)
	}
	if dir, err := sim.Cache(); err != nil || filepath.Dir(dir) != temporary {
		t.Errorf("got %q, %v", dir, err)
	}
}
