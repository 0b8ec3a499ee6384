//go:build heavy

package machines

import "slices"

const thorough = true

var randomSizes = slices.Concat(slices.Repeat([]int{1, 2, 3, 4, 5, 6, 8, 12}, 5), []int{16, 24, 32, 48, 64, 64})

var faultyMachines = []string{"laptop", "server", "mixed", "mig", "wsl2", "jetson"}
