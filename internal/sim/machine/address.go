package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Address is a PCI address.
type Address struct{ Domain, Bus, Device, Function uint32 }

// String spells the address as sysfs does.
func (a Address) String() string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", a.Domain, a.Bus, a.Device, a.Function)
}

func (a Address) key() uint64 {
	return uint64(a.Domain)<<16 | uint64(a.Bus<<8|a.Device<<3|a.Function)
}

func parseAddress(text string) (Address, error) {
	bad := fmt.Errorf("pci is %q; write an address such as \"0000:01:00.0\"", clip(text))
	rest, function, ok := strings.Cut(text, ".")
	fields := append(strings.Split(rest, ":"), function)
	if len(fields) == 3 {
		fields = append([]string{"0"}, fields...)
	}
	if !ok || len(fields) != 4 {
		return Address{}, bad
	}
	var numbers [4]uint32
	for i, bits := range []int{32, 8, 5, 3} {
		n, err := strconv.ParseUint(fields[i], 16, bits)
		if err != nil {
			return Address{}, bad
		}
		numbers[i] = uint32(n)
	}
	return Address{numbers[0], numbers[1], numbers[2], numbers[3]}, nil
}

// Address returns the card's PCI address, which is all zeros if it has none.
func (g *GPU) Address() Address {
	address, _ := parseAddress(g.PCI)
	return address
}

// Sorted returns the position of every GPU: those in first, then the others by PCI address.
func (m *Machine) Sorted(first []int) []int {
	var rest []int
	for i := range m.GPUs {
		if !slices.Contains(first, i) {
			rest = append(rest, i)
		}
	}
	slices.SortStableFunc(rest, func(a, b int) int {
		return cmp.Compare(m.GPUs[a].Address().key(), m.GPUs[b].Address().key())
	})
	return slices.Concat(first, rest)
}
