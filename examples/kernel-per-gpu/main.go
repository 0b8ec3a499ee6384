// Kernel-per-gpu compiles a kernel for each chosen GPU and runs them all at once. No goroutine sets a device, so
// none can launch on another's stream.
//
//	go run ./examples/kernel-per-gpu -gpu 1,2
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/cuda"
)

const source = `extern "C" __global__ void scale(float *x, float a, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) x[i] *= a;
}`

func main() {
	selector := flag.String("gpu", "nvidia", "the GPUs to use")
	flag.Parse()
	chosen, err := gpupin.Choose(context.Background(), gpupin.Choice{Selector: *selector, Count: gpupin.All})
	if err != nil {
		log.Fatal(err)
	}
	group, ctx := errgroup.WithContext(context.Background())
	for _, gpu := range chosen.GPUs {
		group.Go(func() error { return run(ctx, gpu) })
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, gpu gpupin.GPU) error {
	dev, err := cuda.Open(gpu)
	if err != nil {
		return err
	}
	defer dev.Close() // and with it all that follows
	module, err := dev.Compile(source)
	if err != nil {
		return err
	}
	scale, err := module.Kernel("scale")
	if err != nil {
		return err
	}
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	x, err := cuda.Upload(dev, []float32{1, 2, 3})
	if err != nil {
		return err
	}
	if err := stream.Launch(scale, cuda.Over(x.Len()), x, float32(10), int32(x.Len())); err != nil {
		return err
	}
	if err := stream.Sync(ctx); err != nil {
		return err
	}
	result, err := x.Download()
	if err != nil {
		return err
	}
	fmt.Printf("GPU %v gave %v\n", gpu, result)
	return nil
}
