//go:build prebuilt

package plugin

import (
	_ "embed"

	"github.com/gpupin/gpupin/internal/environ"
)

// prebuilt is written by "go run ./internal/plugin/prebuild".
//
//go:embed prebuilt/libgpupin.so
var prebuilt []byte

func libraryFor(environ.Env, string) ([]byte, error) {
	return prebuilt, nil
}
