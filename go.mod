module github.com/gpupin/gpupin

go 1.26
