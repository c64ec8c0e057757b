package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// escapeControls spells out, as JSON would, the characters that command a terminal,
// reorder its text or cannot be seen. Names and notes come from outsiders. Line
// breaks and tabs stay, and so do the two joiners that Persian and emoji need.
func escapeControls(text string) string {
	var b strings.Builder
	for _, r := range text {
		if !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) || strings.ContainsRune("\n\t\u200c\u200d", r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// printJSON writes one line that decodes to v, and is safe on a terminal.
func printJSON(w io.Writer, v any) error {
	line, err := json.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintln(w, escapeControls(string(line)))
	}
	return err
}

// printIndented writes v as JSON, for people to read too.
func printIndented(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// tell prints a line for a person, on standard error.
func (s *session) tell(words ...any) {
	fmt.Fprint(s.env.Stderr, escapeControls(fmt.Sprintln(words...)))
}
