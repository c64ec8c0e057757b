// Package keypart names the parts that a budget's key can be made of, and hides
// the ones that may be secrets.
package keypart

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/weir/weir/internal/engine/route"
)

// A Source is where a part's value comes from.
type Source uint8

// The sources. The last four have a name too.
const (
	Principal Source = iota
	Application
	Person
	Address
	Everyone
	Value
	Path
	Header
	Query
)

// Sources has each Source as a policy writes it.
var Sources = []string{"principal", "application", "person", "address", "everyone", "value", "path", "header", "query"}

// The most bytes in the value of a part. A header's and a query's can be longer,
// since they may be tokens and only their hashes are kept.
const (
	MaxValue  = 1024
	MaxHashed = 16 << 10
)

// MaxValues is the most values that a front door takes for one request.
const MaxValues = 16

// A Part is one part of a key, such as "value.org".
type Part struct {
	Source Source
	Name   string
}

var (
	valueName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	otherName = regexp.MustCompile(`^[\pL\pN_.\[\]$-]{1,64}$`)

	// ErrUnknown is for a word that is no Source.
	ErrUnknown = errors.New("use principal, application, person, address, everyone, value.NAME, path.NAME, header.NAME or query.NAME")
)

// Parse reads a part as a policy writes it. A header's name gets one letter case.
func Parse(text string) (Part, error) {
	word, name, named := strings.Cut(strings.TrimSpace(text), ".")
	for i, known := range Sources {
		p := Part{Source(i), name}
		switch {
		case !strings.EqualFold(word, known) || named && p.Source < Value:
			continue
		case p.Source == Value:
			return p, CheckValueName(name)
		case p.Source > Value && !otherName.MatchString(name):
			return p, fmt.Errorf("%.80q needs a name of up to 64 letters, digits and _ . -, as in %s.id", text, known)
		case p.Source == Header:
			p.Name = strings.ToLower(name)
		}
		return p, nil
	}
	return Part{}, fmt.Errorf("%.80q is not a part of a key: %w", text, ErrUnknown)
}

// CheckValueName returns an error unless a value may have that name.
func CheckValueName(name string) error {
	if !valueName.MatchString(name) {
		return fmt.Errorf("%.80q is not a usable name for a value: use up to 64 letters, digits, _ and -, as in org", name)
	}
	return nil
}

func (p Part) String() string {
	if p.Source < Value {
		return Sources[p.Source]
	}
	return Sources[p.Source] + "." + p.Name
}

// ValuesName returns the name that a part with a name has among weir.Values.
func (p Part) ValuesName() string {
	if p.Source == Value {
		return p.Name
	}
	return p.String()
}

// OfValuesName undoes ValuesName. No value has a dot in its name.
func OfValuesName(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return "value." + name
}

// Hashed reports whether the part's value is kept only as a hash.
func (p Part) Hashed() bool { return p.Source == Header || p.Source == Query }

// ChosenByCaller reports whether callers can give the part any value they like.
func (p Part) ChosenByCaller() bool { return p.Source >= Path }

// QueryValue returns the first value of that name that is not empty. Unlike
// [url.ParseQuery] it builds no map, and keeps a value that has a stray % or a
// semicolon, which the upstream may well accept.
func QueryValue(query, name string) string {
	decode := func(s string) string {
		if decoded, err := url.QueryUnescape(s); err == nil {
			return decoded
		}
		return s
	}
	for pair := range strings.SplitSeq(query, "&") {
		if own, value, _ := strings.Cut(pair, "="); value != "" && decode(own) == name {
			return decode(value)
		}
	}
	return ""
}

const hashPrefix = "sha256:"

// TooLong stands for the hash of a value of over MaxHashed bytes.
const TooLong = hashPrefix + "too-long"

// AppendHash appends what stands for a value that may be a secret: "sha256:"
// and the first 32 hex digits of that.
func AppendHash(dst []byte, value string) []byte {
	if len(value) > MaxHashed {
		return append(dst, TooLong...)
	}
	sum := sha256.Sum256([]byte(value))
	return hex.AppendEncode(append(dst, hashPrefix...), sum[:16])
}

// Hash is AppendHash for a value that an operator gives, who may be copying a
// hash that weir showed.
func Hash(value string) string {
	if value == "" || strings.HasPrefix(value, hashPrefix) && len(value) == len(hashPrefix)+32 {
		return value
	}
	return string(AppendHash(nil, value))
}

// Spell takes parts as an operator gives them, each a value's name or a part
// such as "path.project" with its text. It returns their names and texts as
// they are among weir.Values.
func Spell(parts map[string]string) (namesAndTexts []string, err error) {
	if len(parts) > MaxValues {
		return nil, fmt.Errorf("there are %d values, and the most is %d", len(parts), MaxValues)
	}
	for name, text := range parts {
		part, err := Parse(OfValuesName(name))
		switch {
		case err != nil:
			return nil, err
		case text == "":
			return nil, fmt.Errorf("%s has no text: write it as in org=acme", part)
		case part.Hashed():
			text = Hash(text)
		case len(text) > MaxValue:
			return nil, fmt.Errorf("%s has over %d bytes", part, MaxValue)
		case part.Source == Path:
			text = route.Fold(text)
		}
		namesAndTexts = append(namesAndTexts, part.ValuesName(), text)
	}
	return namesAndTexts, nil
}
