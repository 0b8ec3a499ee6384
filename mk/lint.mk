# Linters and type checks for Go and C.
GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(BUILD)/tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

LINT_STEPS += lint-go lint-c
.PHONY: lint-go lint-c

$(GOLANGCI):
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

lint-go: $(GOLANGCI)
	$(GO) vet ./...
	$(GO) mod tidy -diff
	$(GOLANGCI) run

lint-c:
	@scripts/need-packages clang-format
	git ls-files -z '*.c' '*.h' | xargs -0 -r clang-format --dry-run --Werror
