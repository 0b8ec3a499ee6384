package environ

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestUndoTakesBackAnyChange(t *testing.T) {
	env := rapid.MapOf(rapid.SampledFrom([]string{"A", "B", "_c1"}), rapid.StringMatching(`[a:&=;% \n-]{0,4}`))
	rapid.Check(t, func(t *rapid.T) {
		before, after := Env(env.Draw(t, "before")), Env(env.Draw(t, "after"))
		if got, err := Undo(after, Record(before, after)); err != nil || !maps.Equal(got, before) {
			t.Fatalf("got %q (%v)", got, err)
		}
	})
}

func TestUndoKeepsWhatWasSetLater(t *testing.T) {
	record := Record(Env{"A": "old", "B": "old"}, Env{"A": "pin", "B": "pin"})
	if got, _ := Undo(Env{"A": "pin", "B": "newer"}, record); !maps.Equal(got, Env{"A": "old", "B": "newer"}) {
		t.Errorf("got %q", got)
	}
}

func TestUndoRefusesANameThatAShellWouldRun(t *testing.T) {
	if got, err := Undo(Env{}, "A%3Bid=-:x"); err == nil {
		t.Errorf("got %q", got)
	}
}
