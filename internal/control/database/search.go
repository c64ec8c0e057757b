package database

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// plainLetters replaces those that Unicode does not split into a letter and an accent.
var plainLetters = strings.NewReplacer("ß", "ss", "æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ı", "i", "ς", "σ")

// Fold is how what someone has typed is compared with names. It returns text in lower
// case, without accents, invisible characters or space at its ends. Any database can store that.
func Fold(text string) string {
	visible := strings.Map(func(r rune) rune {
		if r != '\n' && unicode.In(r, unicode.Mn, unicode.Cf, unicode.Cc) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text))
	return strings.TrimSpace(plainLetters.Replace(visible))
}

var likeEscaper = strings.NewReplacer(`!`, `!!`, `%`, `!%`, `_`, `!_`)

// LikePattern returns the pattern for LIKE, with ESCAPE '!', that finds what was
// typed in a folded text.
func LikePattern(typed string) string { return "%" + likeEscaper.Replace(Fold(typed)) + "%" }
