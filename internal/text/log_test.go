package text_test

import (
	"testing"

	"github.com/gpupin/gpupin/internal/text"
)

func TestLogKeepsItsLayoutButNotItsEscapes(t *testing.T) {
	if got, want := text.SafeLog("a\r\n\tb\x1b[2J\r\xff\n"), "a\n\tb"+`\x1b[2J\r\xff`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
