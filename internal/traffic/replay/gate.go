package replay

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// A Gate is the most that a replay may refuse. The zero Gate allows anything.
type Gate struct {
	text    string
	most    *big.Rat // exact, so that 0.1% of 1,000 requests is 1
	percent bool
}

var gateSyntax = regexp.MustCompile(`^(?:\d+|[1-9]\d{0,2}(?:,\d{3})+|(?:\d+|\d*\.\d+) ?%)$`)

// UnmarshalText reads a percentage or a count.
func (g *Gate) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	digits, percent := strings.CutSuffix(strings.NewReplacer(",", "", " ", "").Replace(s), "%")
	if !gateSyntax.MatchString(s) {
		return fmt.Errorf("%q: want a percentage such as 0.1%%, or a whole count such as 25", s)
	}
	most, ok := new(big.Rat).SetString(digits)
	if !ok || percent && most.Cmp(big.NewRat(100, 1)) > 0 {
		return fmt.Errorf("%q is more than 100%%", s)
	}
	*g = Gate{s, most, percent}
	return nil
}

// IsSet reports whether g was given a value.
func (g *Gate) IsSet() bool { return g.most != nil }

// Check returns an error if r refuses more requests than g allows.
func (g *Gate) Check(r *Result) error { return g.check(r.Refused, r.Requests, "request", "refused") }

// leastRise is how many more refusals make a principal clearly worse off. A few more
// may come of no more than where a window falls.
const leastRise = 10

// CheckNew returns an error if r refuses more principals than g allows, of those that
// the earlier policy never refused, or refused under half as often. Requests would be
// a poor measure: even a looser limit changes which of a runaway's get through.
func (g *Gate) CheckNew(r *Result) error {
	if r.Against == nil {
		return nil
	}
	n, how := len(r.Against.NewlyRefused), "newly refused"
	for _, c := range r.Against.StillRefused {
		if c.Refused > 2*c.RefusedBefore && c.Refused-c.RefusedBefore >= leastRise {
			n++
			how = "newly refused, or refused over twice as often"
		}
	}
	return g.check(n, r.Principals, "principal", how)
}

func (g *Gate) check(n, of int, noun, how string) error {
	refused := big.NewRat(int64(n), 1)
	if g.percent {
		refused.Mul(refused, big.NewRat(100, int64(max(of, 1))))
	}
	if g.most == nil || refused.Cmp(g.most) <= 0 {
		return nil
	}
	return fmt.Errorf("%s of %s (%s) would be %s, which is more than %s", number(n), count(of, noun), share(n, of), how, g.text)
}
