package machine

import (
	"embed"
	"strings"
)

//go:embed builtin/*.toml
var builtin embed.FS

// Builtins returns the names of the built-in machines, sorted.
func Builtins() []string {
	entries, _ := builtin.ReadDir("builtin") // embedded, so it cannot fail
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".toml")
	}
	return names
}

// Source returns the file of a built-in machine.
func Source(name string) ([]byte, bool) {
	data, err := builtin.ReadFile("builtin/" + strings.ToLower(name) + ".toml")
	return data, err == nil
}

// Builtin returns a fresh copy of a built-in machine.
func Builtin(name string) (*Machine, bool) {
	data, ok := Source(name)
	if !ok {
		return nil, false
	}
	m, err := Parse(data)
	if err != nil {
		panic("built-in machine " + name + ": " + err.Error())
	}
	return m, true
}
