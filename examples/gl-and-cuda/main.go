// Gl-and-cuda has a CUDA kernel write an OpenGL vertex buffer, on any one GPU and with no window. A program on
// EGL's default display can do that only on the first card.
//
//	go run ./examples/gl-and-cuda -gpu 3
package main

/*
// A real program would use a binding: gl.InitWithProcAddrFunc(egl.GetProcAddress) in go-gl.
static unsigned new_buffer(void *gen_buffers, void *bind_buffer, void *buffer_data, long size) {
	enum { GL_ARRAY_BUFFER = 0x8892, GL_DYNAMIC_DRAW = 0x88E8 };
	unsigned name;
	((void (*)(int, unsigned *))gen_buffers)(1, &name);
	((void (*)(unsigned, unsigned))bind_buffer)(GL_ARRAY_BUFFER, name);
	((void (*)(unsigned, long, void *, unsigned))buffer_data)(GL_ARRAY_BUFFER, size, 0, GL_DYNAMIC_DRAW);
	return name;
}
*/
import "C"

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/gpupin/gpupin"
	"github.com/gpupin/gpupin/cuda"
	"github.com/gpupin/gpupin/egl"
)

const source = `extern "C" __global__ void circle(float2 *vertices, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) vertices[i] = make_float2(cospif(2.0f * i / n), sinpif(2.0f * i / n));
}`

type vertex struct{ X, Y float32 }

func main() {
	selector := flag.String("gpu", "nvidia", "the GPU to use")
	flag.Parse()
	gpu := must(gpupin.Select(context.Background(), *selector))

	gl := must(egl.Open(gpu))
	defer gl.Close()
	dev := must(cuda.Open(gpu))
	defer dev.Close()

	const corners = 64
	var name C.unsigned
	check(gl.Do(func() error {
		name = C.new_buffer(egl.GetProcAddress("glGenBuffers"), egl.GetProcAddress("glBindBuffer"), egl.GetProcAddress("glBufferData"), corners*8)
		return nil
	}))

	shared := must(egl.Share[vertex](gl, dev, uint32(name)))
	circle, stream := must(must(dev.Compile(source)).Kernel("circle")), must(dev.NewStream())
	check(shared.Map(stream, func(vertices *cuda.Buffer[vertex]) error {
		return stream.Launch(circle, cuda.Over(corners), vertices, int32(corners))
	}))
	fmt.Printf("%v wrote %d vertices for %s to draw\n", dev, corners, gl.Renderer())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
