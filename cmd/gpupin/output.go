package main

import (
	"encoding/json"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/gpupin/gpupin/internal/text"
)

// schema is the version of every command's JSON. Fields may be added without changing it.
const schema = 1

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable aligns rows of cells, which may hold any text.
func printTable(rows [][]string) error {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = table.Write([]byte(text.Safe(cell) + "\t")) // A Builder does not fail.
		}
		_, _ = table.Write([]byte("\n"))
	}
	_ = table.Flush()
	var out strings.Builder
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := os.Stdout.WriteString(out.String())
	return err
}

// orDash returns s, or the dash that stands for nothing in a table.
func orDash(s string) string {
	if s == "" {
		return "-"
	}
	return s
}
