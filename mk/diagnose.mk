# The tests of ps, trace, doctor and capture, and what tracing costs.
PACKAGES += python3 util-linux

BENCH_STEPS += bench-trace
.PHONY: bench-trace

# It needs a real NVIDIA GPU and PyTorch.
bench-trace: build
	@if nvidia-smi -L >/dev/null 2>&1; then \
		PATH="$(BUILD)/bin:$$PATH" $(GO) test -tags hardware -run '^$$' -bench '^BenchmarkHardwareTrace' ./test/diagnose; \
	else echo "bench-trace: skipped, because there is no NVIDIA GPU"; fi
