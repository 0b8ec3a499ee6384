//go:build heavy

package nvrtc

import (
	"bytes"
	"debug/elf"
	"errors"
	"os"
	"strings"
	"testing"
)

// The real compiler needs no GPU. "make device-wheels" installs NVIDIA's wheels of each major version for this.
func TestRealCompilerFromWheels(t *testing.T) {
	if os.Getenv("NVRTC_WHEELS") == "" {
		t.Skip(`run "make device-wheels"`)
	}
	t.Setenv("PYTHONPATH", os.Getenv("NVRTC_WHEELS"))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	const source = "#include <cuda_fp16.h>\nextern \"C\" __global__ void k(__half *x) { *x = __float2half(1); }"
	for major, driver := range map[string]int{"12.": 12090, "13.": 13000} {
		compiler, err := Open(driver)
		if err != nil || !strings.HasPrefix(compiler.version, major) {
			t.Fatalf("driver %d: %+v, %v", driver, compiler, err)
		}
		if code, err := compiler.Compile(source, 86, nil); err != nil || !bytes.HasPrefix(code, []byte(elf.ELFMAG)) {
			t.Errorf("NVRTC %s gave no cubin: %v", compiler.version, err)
		}
		if code, err := compiler.Compile(source, 990, nil); err != nil || !bytes.Contains(code, []byte(".entry k")) {
			t.Errorf("NVRTC %s gave no PTX for a newer card: %v", compiler.version, err)
		}
		_, err = compiler.Compile("\nint broken = ;", 86, nil)
		if log, ok := errors.AsType[Failure](err); !ok || !strings.Contains(string(log), "source.cu(2): error") {
			t.Errorf("NVRTC %s on broken source: %v", compiler.version, err)
		}
	}
}
