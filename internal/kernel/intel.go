package kernel

import "github.com/gpupin/gpupin/internal/device"

// intelKind goes by the slot that Intel's processors give their GPU. A virtual machine may put an Arc card
// there, so the discrete families' ids overrule it.
func intelKind(card Card) device.Kind {
	family := card.Model >> 8
	if card.Address == (device.Address{Device: 2}) && family != 0x56 && family != 0xe2 {
		return device.Integrated
	}
	return device.Discrete
}

// numberLevelZero counts as Intel's runtime does under ZE_ENABLE_PCI_ID_DEVICE_ORDER=1.
func (r Root) numberLevelZero(cards []Card) {
	next := 0
	for i, card := range cards {
		if card.Openable && (card.Driver == "i915" || card.Driver == "xe") {
			cards[i].LevelZero = []int{next}
			next++
		}
	}
}
