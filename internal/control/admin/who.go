package admin

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
)

// Who names a caller, by the parts that keys are made of.
type Who struct {
	Application string `json:"application"`
	Person      string `json:"person"`
	Address     string `json:"address"`
	// Values has each value by its name, or any other part by its own, such as "path.project".
	Values map[string]string `json:"values,omitempty"`
}

// whoIn reads a query or a form. That has a field for each part, such as
// value.org=acme, or else has them as typed, in "values".
func whoIn(q url.Values) (Who, error) {
	w := Who{q.Get("application"), q.Get("person"), q.Get("address"), map[string]string{}}
	for name := range q {
		if strings.Contains(name, ".") {
			w.Values[name] = q.Get(name)
		}
	}
	pairs, err := readPairs(q.Get("values"))
	for name, text := range pairs {
		if part := w.principalPart(name); part != nil {
			*part = cmp.Or(*part, text)
		} else {
			w.Values[name] = text
		}
	}
	return w, err
}

// principalPart returns the field that pages print under that name, or nil.
func (w *Who) principalPart(name string) *string {
	return map[string]*string{"application": &w.Application, "person": &w.Person, "address": &w.Address}[name]
}

var (
	pairStart = regexp.MustCompile(`^([^\s=,]+)\s*=\s*`)
	nextPair  = regexp.MustCompile(`,?\s+[\w.-]+=`)
	// curlyQuotes are what phones and word processors make of straight ones.
	curlyQuotes = strings.NewReplacer("=“", `="`, "” ", `" `)
)

// readPairs reads names and texts as people type them, such as org=Acme Corp plan=pro,
// and as pages print them, such as value.org="Acme Corp".
func readPairs(typed string) (map[string]string, error) {
	pairs := map[string]string{}
	if strings.Contains(typed, "=“") {
		typed = curlyQuotes.Replace(typed + " ")
	}
	for rest := strings.TrimSpace(typed); rest != ""; rest = strings.TrimLeft(rest, ", \t") {
		start := pairStart.FindStringSubmatch(rest)
		if start == nil {
			return nil, invalid("%.100q has no name: write it as in org=acme", rest)
		}
		name := start[1]
		rest = rest[len(start[0]):]
		if _, twice := pairs[name]; twice {
			return nil, invalid("%.80s is given twice, and a request has only one: name one at a time", name)
		}
		if strings.HasPrefix(rest, `"`) {
			quoted, err := strconv.QuotedPrefix(rest)
			if err != nil {
				return nil, invalid("the text of %.80s has no closing quotation mark", name)
			}
			pairs[name], _ = strconv.Unquote(quoted) // it has just been checked
			rest = rest[len(quoted):]
			continue
		}
		end := len(rest)
		if next := nextPair.FindStringIndex(rest); next != nil {
			end = next[0]
		}
		pairs[name], rest = rest[:end], rest[end:]
	}
	return pairs, nil
}

// unprinted takes off what pages print around one part, as in person="Ann Lee".
func unprinted(name, typed string) string {
	typed = strings.TrimPrefix(typed, name+"=")
	unquoted, err := strconv.Unquote(typed)
	if err != nil || !strings.HasPrefix(typed, `"`) {
		return typed
	}
	return unquoted
}

// Typed returns the values as whoIn reads them from one field.
func (w Who) Typed() string {
	var pairs []string
	for name, text := range w.Values {
		if short := strings.TrimPrefix(name, "value."); w.principalPart(short) == nil {
			name = short
		}
		if strings.ContainsAny(text, `="“`) || text != strings.TrimSpace(text) {
			text = strconv.Quote(text)
		}
		pairs = append(pairs, name+"="+text)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

func (w Who) hasPrincipal() bool { return w.Application != "" || w.Person != "" || w.Address != "" }

func (w Who) values() (weir.Values, error) {
	pairs, err := keypart.Spell(w.Values)
	if err != nil {
		return weir.Values{}, invalid("%v", err)
	}
	return weir.NewValues(pairs...), nil
}

var errWhom = invalid("give an application, a person or both, or else an address, or values")

// isTwoPrincipals reports whether w could mean either its names or its address.
func (w Who) isTwoPrincipals() bool { return w.Address != "" && w.Application+w.Person != "" }
