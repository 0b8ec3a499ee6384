package gpupin

import "slices"

// facts is a set of things that cost time to learn. Choosing starts from the kernel's files, and asks for
// more only where the answer depends on it; so what it asks never depends on what is cached.
type facts uint

const (
	nvmlFacts facts = 1 << iota
	cudaFacts
	openCLFacts
	eglFacts
	vulkanFacts
	// pciNames are the names in the PCI database.
	pciNames
	// liveFigures are NVML's free memory and health of the cards that are awake.
	liveFigures
	// sleepingFigures are the same for suspended cards, which asking wakes.
	sleepingFigures

	everyDriver = nvmlFacts | cudaFacts | openCLFacts | eglFacts | vulkanFacts
	everyFact   = everyDriver | pciNames | liveFigures | sleepingFigures
)

// probedAPIs are in the order of their facts, which is also the order of joining: NVML names NVIDIA's cards
// best, and alone knows MIG slices.
func probedAPIs() []API {
	return []API{NVML, CUDA, OpenCL, EGL, Vulkan}
}

// factsOf returns the facts that the APIs' drivers give. HIP and Level Zero need none.
func factsOf(apis ...API) (f facts) {
	for _, api := range apis {
		if at := slices.Index(probedAPIs(), api); at >= 0 {
			f |= 1 << at
		}
	}
	return f
}
