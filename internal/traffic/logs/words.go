package logs

import (
	"cmp"
	"strconv"
	"strings"
)

// cutByte is strings.Cut for one byte, and is quicker.
func cutByte(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

func cutWord(s string) (word, rest string) { return cutByte(s, ' ') }

// closingQuote returns the index of the first quote that is not escaped, or -1.
func closingQuote(s string) int {
	for from := 0; ; from++ {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return -1
		}
		from += i
		if from == 0 || s[from-1] != '\\' || (from-len(strings.TrimRight(s[:from], `\`)))%2 == 0 {
			return from
		}
	}
}

// unescapeValue undoes the backslash escapes of nginx and Apache.
func unescapeValue(s string) string {
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	plain, _ := strconv.Unquote(`"` + s + `"`) // empty if they are not the escapes of a server
	return cmp.Or(plain, s)
}
