// Package gpupin answers "which GPU?". It gives each card one identity across CUDA, OpenCL, EGL and
// Vulkan, and chooses among cards with a small selector language.
//
//	gpu, err := gpupin.Select(ctx, "GTX")
//
// [List] returns every GPU, and [Choose] takes the full set of options. Package pin makes a choice hold
// for another program; packages cuda, egl and opencl work on a chosen GPU from Go.
//
// Drivers are asked in short-lived child processes, so listing never initialises a GPU API in the
// caller, and a driver that hangs or crashes costs one API's answers rather than the program.
package gpupin
