package inherit

import (
	"slices"

	"github.com/gpupin/gpupin/internal/device"
	"github.com/gpupin/gpupin/internal/environ"
)

// UnderPin returns the pinned CUDA devices that the current mask leaves, in its order. It is the reading
// that the plug-in enforces (internal/plugin/csrc/mask.c); a test holds the two together.
func UnderPin(pin device.Table, env environ.Env) []device.Target {
	cards := slices.DeleteFunc(slices.Clone(pin.Targets), func(t device.Target) bool { return !t.CUDA })
	mask, set := env[CUDAMask]
	if !set || mask == pin.Mask {
		return cards
	}
	tokens := ParseCUDA(mask)
	uuids := make([]string, len(cards))
	for i, card := range cards {
		uuids[i] = card.UUID
	}
	byIdentity := read(cards, tokens, func(token Token) int {
		if token.UUID != "" {
			return findUUID(token.UUID, uuids)
		}
		return slices.IndexFunc(cards, func(t device.Target) bool {
			return !pin.Renumber && !t.Slice && t.Row == int(token.Number)
		})
	})
	if byIdentity != nil {
		return byIdentity
	}
	return read(cards, tokens, func(token Token) int {
		if token.UUID != "" || int(token.Number) >= len(cards) {
			return -1
		}
		return int(token.Number)
	})
}

// read returns nil unless every token names another of the cards.
func read(cards []device.Target, tokens []Token, find func(Token) int) []device.Target {
	var kept []device.Target
	taken := make([]bool, len(cards))
	for _, token := range tokens {
		at := find(token)
		if at < 0 || taken[at] {
			return nil
		}
		taken[at] = true
		kept = append(kept, cards[at])
	}
	return kept
}

// Remaining returns the pinned GPUs in order, with the CUDA devices narrowed to what the mask leaves.
func Remaining(pin device.Table, env environ.Env) []device.Target {
	var targets []device.Target
	cards := UnderPin(pin, env)
	for _, target := range pin.Targets {
		if !target.CUDA {
			targets = append(targets, target)
		} else if len(cards) > 0 {
			targets, cards = append(targets, cards[0]), cards[1:]
		}
	}
	return targets
}
