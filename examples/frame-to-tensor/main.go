// Frame-to-tensor turns a decoder's pitched surface into a DLPack tensor, with no copy. All that it knows of the
// surface is its address and layout: the driver says which GPU owns it, under any mask.
//
//	CUDA_VISIBLE_DEVICES=1,0 go run ./examples/frame-to-tensor -gpu 0
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/cuda"
)

func main() {
	selector := flag.String("gpu", "nvidia", "the GPU that decodes")
	flag.Parse()
	if err := run(*selector); err != nil {
		log.Fatal(err)
	}
}

func run(selector string) error {
	gpu, err := gpupin.Select(context.Background(), selector)
	if err != nil {
		return err
	}
	dev, err := cuda.Open(gpu)
	if err != nil {
		return err
	}
	defer dev.Close()
	surface, err := dev.NewImage(1920, 1080, cuda.RGB8) // stands in for a decoder's
	if err != nil {
		return err
	}
	return hand(surface.Ptr(), surface.Layout())
}

func hand(surface cuda.Ptr, layout cuda.Layout) error {
	frame, err := cuda.WrapImage(surface, layout)
	if err != nil {
		return err
	}
	defer frame.Close()
	capsule, err := frame.DLPack()
	if err != nil {
		return err
	}
	managed, err := capsule.Take()
	if err != nil {
		return err
	}

	// A framework in this process would take managed here, as libtorch's at::fromDLPackVersioned does.
	tensor, err := cuda.FromDLPack(managed)
	if err != nil {
		return err
	}
	defer tensor.Close()
	fmt.Printf("%v %v with strides %v at %v on %v\n", tensor.DataType(), tensor.Shape(), tensor.Strides(), tensor.Ptr(), tensor.Device())
	return nil
}
