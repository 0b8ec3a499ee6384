# Each area adds its own targets in mk/, and hooks into the shared ones through the variables below.
GO ?= go
BUILD := $(CURDIR)/build

# Property tests repeat from run to run; RAPID_SEED=0 draws new cases.
export RAPID_SEED ?= 1

PACKAGES :=       # Debian packages that the tests need
TEST_STEPS :=     # further targets of "make test"
LINT_STEPS :=     # further targets of "make lint"
CI_STEPS :=       # slow targets that only CI runs
BENCH_STEPS :=    # targets of "make bench"
HARDWARE_STEPS := # targets that add files to $(BUILD)/hardware

.DEFAULT_GOAL := build
include $(sort $(wildcard mk/*.mk))

.PHONY: build packages test go-test lint bench ci clean

build:
	$(GO) build -o $(BUILD)/bin/ ./cmd/...

packages:
	@scripts/need-packages $(PACKAGES)

test: go-test $(TEST_STEPS)

go-test: packages
	$(GO) test -count=1 ./...

lint: $(LINT_STEPS)

bench: $(BENCH_STEPS)

ci: $(CI_STEPS)

clean:
	rm -rf $(BUILD) dist internal/plugin/prebuilt
