# "make hardware" builds the tests that need a real NVIDIA GPU into one folder. Copy it to any such machine,
# which needs neither Go nor this source, and start its script "run".
HARDWARE := $(BUILD)/hardware
HARDWARE_FILES = $(shell grep -rl --include='*_test.go' '^//go:build.*[^!]hardware' . | grep -v '^./build/')
HARDWARE_PACKAGES = $(sort $(patsubst %/,%,$(dir $(HARDWARE_FILES))))

.PHONY: hardware hardware-go prebuilt-plugin

prebuilt-plugin:
	$(GO) run ./internal/plugin/prebuild $(CC)

hardware-go: prebuilt-plugin
	rm -rf $(HARDWARE)
	$(GO) build -tags prebuilt -ldflags='-s -w' -o $(HARDWARE)/bin/ ./cmd/gpupin
	set -e; for package in $(HARDWARE_PACKAGES); do \
		name=$$(echo "$$package" | sed 's|^\./||; s|^\.$$|root|; s|/|-|g'); \
		$(GO) test -c -tags hardware,prebuilt -ldflags='-s -w' -o $(HARDWARE)/$$name.test $$package; \
	done
	cp scripts/run-hardware-tests $(HARDWARE)/run

# Other files add their steps before this one is expanded.
.SECONDEXPANSION:
hardware: hardware-go $$(HARDWARE_STEPS)
