// Package table reads CSV as people and spreadsheets save it: with titles above the
// header, any of several separators, and quotes that may never close.
package table

import (
	"slices"
	"strings"
	"unicode"
)

const (
	// Separators are those that are looked for, the likeliest first.
	Separators = ",\t;|"
	// MaxTitleLines is how far down the header may be.
	MaxTitleLines = 50
)

// A Header is the line that names a table's columns.
type Header struct {
	Index     int // among the lines
	Separator byte
	Cells     []string
	// Known is how many of the names are known.
	Known int
	// Regular is set if none is, but the line looks like names, and the next is as wide.
	Regular bool
}

// FindHeader picks the line and the separator that give the most known names, and then more
// than one cell. known counts them, given a line and its cells. A first line such as Excel's
// "sep=;" settles the separator.
func FindHeader(lines []string, known func(line string, cells []string) int) Header {
	lines = lines[:min(len(lines), MaxTitleLines)]
	candidates, first := Separators, 0
	if len(lines) > 1 {
		if declared, ok := strings.CutPrefix(strings.ToLower(strings.Trim(lines[0], `"`)), "sep="); ok && declared != "" {
			candidates, first = declared[:1], 1
		}
	}
	best, bestScore := Header{Index: first, Separator: candidates[0]}, 0
	for i := first; i < len(lines); i++ {
		for _, separator := range []byte(candidates) {
			h := Header{Index: i, Separator: separator, Cells: Split(lines[i], separator)}
			h.Known = known(lines[i], h.Cells)
			score := 2 * h.Known
			h.Regular = score == 0 && i+1 < len(lines) && looksLikeNames(h.Cells) && len(Split(lines[i+1], separator)) == len(h.Cells)
			if h.Regular || score > 0 && len(h.Cells) > 1 {
				score++
			}
			if score > bestScore {
				best, bestScore = h, score
			}
		}
	}
	return best
}

func looksLikeNames(cells []string) bool {
	return len(cells) > 1 && !slices.ContainsFunc(cells, func(cell string) bool {
		return cell == "" || len(cell) > 64 || strings.ContainsFunc(cell, unicode.IsControl) || strings.Count(cell, " ") > 3
	})
}

// Fold drops letter case and punctuation, so that "User ID", userId and @user.id are one name.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
