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

// UnmarshalText reads a percentage of the requests, or a count.
func (g *Gate) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	digits, percent := strings.CutSuffix(strings.NewReplacer(",", "", " ", "").Replace(s), "%")
	if !gateSyntax.MatchString(s) {
		return fmt.Errorf("%q: want a percentage such as 0.1%%, or a whole count such as 25", s)
	}
	most, ok := new(big.Rat).SetString(digits)
	if !ok || percent && most.Cmp(big.NewRat(100, 1)) > 0 {
		return fmt.Errorf("%q is more than all the requests", s)
	}
	*g = Gate{s, most, percent}
	return nil
}

// Check returns an error if r refuses more than g allows.
func (g *Gate) Check(r *Result) error {
	refused := big.NewRat(int64(r.Refused), 1)
	if g.percent {
		refused.Mul(refused, big.NewRat(100, int64(max(r.Requests, 1))))
	}
	if g.most == nil || refused.Cmp(g.most) <= 0 {
		return nil
	}
	return fmt.Errorf("%s of %s (%s) would be refused, which is more than %s",
		number(r.Refused), count(r.Requests, "request"), share(r.Refused, r.Requests), g.text)
}
