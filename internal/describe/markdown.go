package describe

import (
	"regexp"
	"strings"
)

// Names, paths and bodies come from the policy, and must show as they were typed.

var (
	punctuation = regexp.MustCompile(`[[:punct:]]`)
	plainWord   = regexp.MustCompile(`^[\pL\pN]+(?:-[\pL\pN]+)*$`)
)

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

// text shows s in a sentence or a table's cell.
func text(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return punctuation.ReplaceAllString(oneLine(s), `\$0`)
}

// code is text in a fixed font, unless it has a character that renderers read differently there.
func code(s string) string {
	s = oneLine(s)
	if s == "" || strings.ContainsAny(s, "`|\\") {
		return text(s)
	}
	return "`" + s + "`"
}

// fenced shows s as a block, in a fence that nothing in it can close.
func fenced(language, s string) string {
	fence := "```"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	return fence + language + "\n" + strings.TrimRight(s, "\n") + "\n" + fence
}

// table takes its heading as the first row.
func table(rows [][]string) string {
	var lines []string
	for i, cells := range rows {
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
		if i == 0 {
			lines = append(lines, "|"+strings.Repeat("---|", len(cells)))
		}
	}
	return strings.Join(lines, "\n")
}

func each[T any](all []T, word func(T) string) (words []string) {
	for _, one := range all {
		words = append(words, word(one))
	}
	return words
}
