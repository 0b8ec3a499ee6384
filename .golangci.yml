version: "2"
run:
  build-tags: [hardware, abicheck, heavy, manual]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
