// Opencl-default runs an OpenCL kernel on the user's default GPU. On a laptop that is the discrete card, although
// the integrated one comes first and reports more memory. GPUPIN_GPU or the configuration file changes the default,
// for this process and every worker alike.
//
//	go run ./examples/opencl-default
//	GPUPIN_GPU='RTX|GTX|software' go run ./examples/opencl-default
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/opencl"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	gpu, err := gpupin.Select(context.Background(), "")
	if err != nil {
		return err
	}
	dev, err := opencl.Open(gpu)
	if err != nil {
		return err
	}
	defer dev.Close()
	program, err := dev.Build("kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }")
	if err != nil {
		return err
	}
	square, err := program.Kernel("square")
	if err != nil {
		return err
	}
	x, err := opencl.Upload(dev, []int32{1, 2, 3})
	if err != nil {
		return err
	}
	if err := dev.Launch(square, opencl.Over(x.Len()), x); err != nil {
		return err
	}
	result, err := x.Download()
	if err != nil {
		return err
	}
	fmt.Printf("GPU %v gave %v\n", gpu, result)
	return nil
}
