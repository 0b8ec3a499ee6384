package opencl_test

import (
	"context"
	"fmt"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/opencl"
)

// must stands for your own handling of errors.
func Example() {
	dev := must(opencl.Open(must(gpupin.Select(context.Background(), "best|opencl:0.0"))))
	defer dev.Close()
	program := must(dev.Build("kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }"))
	x := must(opencl.Upload(dev, []int32{1, 2, 3}))
	if err := dev.Launch(must(program.Kernel("add")), opencl.Over(x.Len()), x, int32(10)); err != nil {
		panic(err)
	}
	fmt.Println(must(x.Download()))
}
