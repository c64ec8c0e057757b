package logs

import "strings"

var (
	logfmtFormat = pairFormat("logfmt", "not in the form key=value", eachLogfmtPair)
	ltsvFormat   = pairFormat("ltsv", "not in the form label:value", eachLTSVPair)
)

// pairFormat is a format whose lines name each of their values. each yields a line's
// pairs, and reports whether it is in the format.
func pairFormat(name string, errForeign foreignLine, each func(text string, yield func(key, value string)) bool) *format {
	return &format{
		dialect: dialect{name: name, names: usualNames},
		fits: func(text string, opts *settings) bool {
			var keys []string
			return each(text, func(key, _ string) { keys = append(keys, key) }) && count(keys, opts.knowsColumn) >= 2
		},
		newParser: func(_ *source, r *recordReader) parser {
			return parser{parse: func(l line) error {
				if !each(l.text, func(string, string) {}) {
					return errForeign
				}
				r.begin(l)
				each(l.text, func(key, value string) { r.set(r.bind(key), value) })
				return r.end()
			}}
		},
	}
}

func eachLTSVPair(text string, yield func(key, value string)) bool {
	for pair := range strings.SplitSeq(strings.TrimRight(text, "\t"), "\t") {
		label, value, ok := strings.Cut(pair, ":")
		if !ok || label == "" || label[0]-'0' <= 9 || strings.ContainsAny(label, ` "=/`) {
			return false
		}
		if strings.HasPrefix(label, "time") {
			value = strings.Trim(value, "[]") // as Apache writes it
		}
		yield(label, unescapeValue(value))
	}
	return strings.Contains(text, "\t")
}

// eachLogfmtPair passes over words with no value, such as a level in front. Unlike the
// usual Go decoder, it takes the path=/a?b=c that servers write without quotes.
func eachLogfmtPair(text string, yield func(key, value string)) bool {
	found := false
	for {
		text = strings.TrimLeft(text, " \t")
		end := strings.IndexAny(text, "=\" \t")
		switch {
		case end < 0:
			return found
		case text[end] == '"', text[end] == '=' && (end == 0 || strings.ContainsAny(text[:end], ":,;|{[?")):
			return false
		case text[end] != '=':
			text = text[end:]
			continue
		}
		key, value := text[:end], text[end+1:]
		if quoted, ok := strings.CutPrefix(value, `"`); ok {
			end = closingQuote(quoted)
			if end < 0 {
				return false
			}
			value, text = unescapeValue(quoted[:end]), quoted[end+1:]
		} else {
			end = bareValueEnd(value)
			value, text = value[:end], value[end:]
		}
		found = true
		yield(key, value)
	}
}

// bareValueEnd finds the first space or tab, but for those in a list of addresses.
func bareValueEnd(s string) int {
	for i := range len(s) {
		if s[i] != ' ' && s[i] != '\t' {
			continue
		}
		if next, _ := cutWord(s[i+1:]); !strings.HasSuffix(s[:i], ",") || !peerAddress(strings.TrimSuffix(next, ",")).IsValid() {
			return i
		}
	}
	return len(s)
}
