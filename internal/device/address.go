package device

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Address is a PCI address. The zero value means "none": 0000:00:00.0 is always the host bridge.
type Address struct {
	Domain                uint32
	Bus, Device, Function uint8
	// AnyDomain is set when the source named no domain.
	AnyDomain bool
}

// ParseAddress reads the usual spellings: 01:00.0, 0000:01:00.0, NVML's 00000000:01:00.0, lshw's
// pci@0000:01:00.0, Mesa's pci-0000_01_00_0, and Xorg's decimal PCI:1:0:0 or PCI:1@0:0:0.
func ParseAddress(s string) (Address, bool) {
	s = strings.ToLower(s)
	if rest, ok := strings.CutPrefix(s, "pci:"); ok && !strings.Contains(rest, ".") {
		bus, slot, _ := strings.Cut(rest, ":")
		bus, domain, ok := strings.Cut(bus, "@")
		if !ok {
			domain = "0"
		}
		return addressOf(append([]string{domain, bus}, strings.Split(slot, ":")...), 10)
	}
	if len(s) > 4 && s[:3] == "pci" && strings.Contains(":@-", s[3:4]) {
		s = s[4:]
		if !strings.Contains(s, ":") {
			return addressOf(strings.Split(s, "_"), 16)
		}
	}
	slot, function, ok := strings.Cut(s, ".")
	if !ok {
		function = "0"
	}
	fields := append(strings.Split(slot, ":"), function)
	if len(fields) != 3 {
		return addressOf(fields, 16)
	}
	address, ok := addressOf(append([]string{"0"}, fields...), 16)
	address.AnyDomain = ok
	return address, ok
}

func addressOf(fields []string, base int) (Address, bool) {
	if len(fields) != 4 {
		return Address{}, false
	}
	var n [4]uint64
	for i, bits := range [4]int{32, 8, 5, 3} {
		var err error
		if n[i], err = strconv.ParseUint(fields[i], base, bits); err != nil {
			return Address{}, false
		}
	}
	return Address{Domain: uint32(n[0]), Bus: uint8(n[1]), Device: uint8(n[2]), Function: uint8(n[3])}, true
}

// Known reports whether a is an address at all.
func (a Address) Known() bool {
	return a.Domain != 0 || a.Bus != 0 || a.Device != 0 || a.Function != 0
}

// Matches reports whether a and b can be the same address.
func (a Address) Matches(b Address) bool {
	if a.AnyDomain || b.AnyDomain {
		a.Domain = b.Domain
	}
	return b.Known() && a.Compare(b) == 0
}

// Compare orders addresses as nvidia-smi does.
func (a Address) Compare(b Address) int {
	return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Bus, b.Bus),
		cmp.Compare(a.Device, b.Device), cmp.Compare(a.Function, b.Function))
}

// String spells the address as sysfs does, or returns "" for none.
func (a Address) String() string {
	if !a.Known() {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", a.Domain, a.Bus, a.Device, a.Function)
}
