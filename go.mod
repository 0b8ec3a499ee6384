module github.com/gpupin/gpupin

go 1.26.0

require (
	golang.org/x/sys v0.51.0
	golang.org/x/text v0.45.0
	pgregory.net/rapid v1.3.0
)

require github.com/pelletier/go-toml/v2 v2.4.3

require golang.org/x/sync v0.25.0

require golang.org/x/image v0.49.0
