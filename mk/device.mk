# The packages that work on a GPU from Go.
DEVICE_PACKAGES := ./cuda ./nvjpeg ./egl ./opencl ./internal/conformance

CI_STEPS += device-race device-examples
BENCH_STEPS += bench-device
.PHONY: device-race device-examples bench-device

# The race detector, with cgo's strictest checks of pointers.
device-race: packages
	GOEXPERIMENT=cgocheck2 $(GO) test -race $(DEVICE_PACKAGES)

device-examples: packages
	$(GO) test -tags heavy -run '^TestExamples' ./internal/conformance

# Each call from Go beside the same from C: on an NVIDIA GPU if there is one, and else on the simulator.
bench-device: build
	$(GO) test -c -tags hardware -o $(BUILD)/conformance.test ./internal/conformance
	@if $(BUILD)/bin/gpupin get --gpu nvidia cuda >/dev/null 2>&1; then \
		$(BUILD)/conformance.test -test.run '^$$' -test.bench '^BenchmarkHardware'; \
	else \
		$(BUILD)/bin/gpusim laptop -- $(BUILD)/conformance.test -test.run '^$$' -test.bench '^BenchmarkSimulated'; \
	fi
