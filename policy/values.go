package policy

import (
	"cmp"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Values are named texts that have been vouched for, such as the organization
// that a caller belongs to. A [Budget] can be counted per value, and an
// [Override] can name one. Values never change and can be compared with ==.
// The zero Values has none.
type Values struct {
	// packed has each name and then its value, in the order of the names. Each
	// of those is its length, a colon and its text.
	packed string
}

// NewValues returns the Values with these names and texts, as in
// NewValues("org", "acme"). It leaves out empty texts, and keeps the last of a
// name that is repeated. It panics if given an odd number of arguments.
func NewValues(namesAndTexts ...string) Values {
	if len(namesAndTexts)%2 != 0 {
		panic("weir: NewValues takes a text for each name")
	}
	if len(namesAndTexts) == 0 {
		return Values{}
	}
	pairs := make([][2]string, 0, 8)
	for i := len(namesAndTexts) - 2; i >= 0; i -= 2 {
		if namesAndTexts[i+1] != "" {
			pairs = append(pairs, [2]string(namesAndTexts[i:]))
		}
	}
	slices.SortStableFunc(pairs, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
	packed := make([]byte, 0, 128)
	for _, pair := range slices.CompactFunc(pairs, func(a, b [2]string) bool { return a[0] == b[0] }) {
		for _, s := range pair {
			packed = append(append(strconv.AppendInt(packed, int64(len(s)), 10), ':'), s...)
		}
	}
	return Values{string(packed)}
}

// Get returns the text of that name, or "".
func (v Values) Get(name string) string {
	for own, text := range v.All() {
		if own == name {
			return text
		}
	}
	return ""
}

// All yields each name and its text, in the order of the names.
func (v Values) All() iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		for rest := v.packed; rest != ""; {
			var name, text string
			name, rest = cutPacked(rest)
			text, rest = cutPacked(rest)
			if !yield(name, text) {
				return
			}
		}
	}
}

// With returns v and other together, with other's text for a name that both have.
func (v Values) With(other Values) Values {
	if v.packed == "" || other.packed == "" {
		return cmp.Or(v, other)
	}
	both := Values{v.packed + other.packed}
	return both.Map(func(_, text string) string { return text }) // which sorts them, and keeps the last of each name
}

// Map returns the same names with the texts that change gives, and without those for which that is empty.
func (v Values) Map(change func(name, text string) string) Values {
	var namesAndTexts []string
	for name, text := range v.All() {
		namesAndTexts = append(namesAndTexts, name, change(name, text))
	}
	return NewValues(namesAndTexts...)
}

func cutPacked(packed string) (first, rest string) {
	length, i := 0, 0
	for ; packed[i] != ':'; i++ {
		length = 10*length + int(packed[i]-'0')
	}
	return packed[i+1:][:length], packed[i+1+length:]
}

// String describes the values on one line, such as "org=acme team=maps".
func (v Values) String() string {
	var words []string
	for name, text := range v.All() {
		words = append(words, quoteIfNeeded(name)+"="+quoteIfNeeded(text))
	}
	return strings.Join(words, " ")
}

// MarshalText writes the values as a URL's query, which can hold any bytes.
func (v Values) MarshalText() ([]byte, error) {
	query := url.Values{}
	for name, text := range v.All() {
		query.Set(name, text)
	}
	return []byte(query.Encode()), nil
}

// UnmarshalText reads what MarshalText writes.
func (v *Values) UnmarshalText(text []byte) error {
	query, err := url.ParseQuery(string(text))
	var namesAndTexts []string
	for name := range query {
		namesAndTexts = append(namesAndTexts, name, query.Get(name))
	}
	*v = NewValues(namesAndTexts...)
	return err
}
