package cuda

import (
	"math"
	"syscall"
)

// hostMemory returns the machine's RAM. Go ends the program if it is asked for much more.
func hostMemory() uint64 {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return math.MaxInt32
	}
	return info.Totalram * uint64(info.Unit)
}
