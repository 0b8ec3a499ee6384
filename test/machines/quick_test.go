//go:build !heavy

package machines

// thorough has "gpupin check" judged on every pin, and not only on those that stray.
const thorough = false

// randomSizes has the number of cards for each seed.
var randomSizes = []int{1, 3, 4, 6, 9}

var faultyMachines = []string{"laptop"}
