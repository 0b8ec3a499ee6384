# The command: its demonstration and its benchmarks.
PACKAGES += python3 pci.ids fish

BENCH_STEPS += bench-command
.PHONY: demo bench-command

demo: build
	@scripts/need-packages ocl-icd-libopencl1 libegl1 libvulkan1 pocl-opencl-icd libegl-mesa0 libgl1-mesa-dri \
		mesa-vulkan-drivers python3
	@PATH="$(BUILD)/bin:$$PATH" examples/demo/demo.sh

bench-command: build packages
	@if command -v nvidia-smi >/dev/null; then kind=Hardware; else kind=Simulated; fi; \
	PATH="$(BUILD)/bin:$$PATH" $(GO) test -tags hardware -run '^$$' -bench "^Benchmark$$kind" ./test/pinning
