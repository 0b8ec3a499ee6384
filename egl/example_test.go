package egl_test

import (
	"context"
	"fmt"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/egl"
)

// must stands for your own handling of errors.
func Example() {
	gl := must(egl.Open(must(gpupin.Select(context.Background(), "best|egl:0"))))
	defer gl.Close()
	err := gl.Do(func() error {
		// With go-gl: gl.InitWithProcAddrFunc(egl.GetProcAddress), and then draw.
		fmt.Println("drawing on", gl.Renderer())
		return nil
	})
	if err != nil {
		panic(err)
	}
}
