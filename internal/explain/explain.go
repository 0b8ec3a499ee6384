// Package explain makes errors that read as one sentence and still match a sentinel.
package explain

import (
	"fmt"
	"strings"
	"unicode"
)

type explained struct{ kind, message error }

func (e explained) Error() string   { return e.message.Error() }
func (e explained) Unwrap() []error { return []error{e.kind, e.message} }

// Errorf is fmt.Errorf, but errors.Is also matches the result to kind, whose own text does not appear.
func Errorf(kind error, format string, args ...any) error {
	return explained{kind, fmt.Errorf(format, args...)}
}

// Printable replaces what a terminal would act on in a driver's text. Line ends and tabs stay.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
			return r
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
