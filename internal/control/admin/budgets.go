package admin

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire"
)

// maxName is the longest application or person that a front door takes.
const maxName = 1024

// who names a principal.
type who struct {
	Application string `json:"application"`
	Person      string `json:"person"`
	Address     string `json:"address"`
}

func whoIn(q url.Values) who { return who{q.Get("application"), q.Get("person"), q.Get("address")} }

// principal returns w as the limiter spells it.
func (c *call) principal(w who) (weir.Principal, error) {
	r, named := weir.Request{Application: w.Application, Person: w.Person}, w.Application != "" || w.Person != ""
	var ok bool
	switch r.Address, ok = wire.ParseAddress(w.Address); {
	case named == (w.Address != ""):
		return weir.Principal{}, invalid("give an application, a person or both, or else an address")
	case !named && !ok:
		return weir.Principal{}, invalid("%.100q is not an IP address", w.Address)
	case max(len(w.Application), len(w.Person)) > maxName:
		return weir.Principal{}, invalid("an application or a person has at most %d bytes", maxName)
	}
	e, err := c.limiter.Explain(r)
	return e.Principal, err
}

// Budgets are what one principal has left.
type Budgets struct {
	Principal weir.Principal `json:"principal"`
	Tier      string         `json:"tier"`
	Budgets   []Budget       `json:"budgets"`
}

// A Budget is what is left of one limit.
type Budget struct {
	Category  string    `json:"category"`
	Mode      weir.Mode `json:"mode"`
	Trial     bool      `json:"trial"`
	Limit     string    `json:"limit"`
	Capacity  int       `json:"capacity"`
	Remaining int       `json:"remaining"`
	Reset     int       `json:"reset"` // seconds
}

// Used returns the share that is spent, as an SVG length.
func (b Budget) Used() string {
	return strconv.Itoa(100-100*b.Remaining/max(b.Capacity, 1)) + "%"
}

// budgets looks up the principal in the query. A tier that callers' own
// credentials give is not known here, so the query may name one.
func (c *call) budgets() (Budgets, error) {
	p, err := c.principal(whoIn(c.r.URL.Query()))
	if err != nil {
		return Budgets{}, err
	}
	r := weir.Request{Application: p.Application, Person: p.Person, Tier: c.query("tier")}
	if r.Tier == "" && c.Registry != nil {
		r.Tier = c.Registry.Tier(p.Application)
	}
	e, _ := c.limiter.Explain(r) // only a category can be at fault
	usage, err := c.limiter.Usage(c.ctx, p, e.Tier)
	all := Budgets{p, e.Tier, []Budget{}}
	for _, u := range usage {
		mode := c.mode(c.file.Policy.Categories[u.Category])
		if u.Trial {
			mode = weir.Shadow
		}
		all.Budgets = append(all.Budgets, Budget{
			u.Category, mode, u.Trial, u.Limit.String(), cmp.Or(u.Limit.Burst, u.Limit.Count), u.Remaining, int((u.Reset + time.Second - 1) / time.Second),
		})
	}
	return all, err
}

func (c *call) mode(category weir.Category) weir.Mode {
	return cmp.Or(category.Mode, c.file.Policy.Mode, weir.Enforce)
}

func (c *call) reset(w who, reason string) (weir.Principal, error) {
	p, err := c.principal(w)
	if err != nil {
		return p, err
	}
	reset := func() error {
		err := c.limiter.Reset(c.ctx, p)
		if err == nil {
			c.Logger.Info("budgets reset", "principal", p.String(), "by", c.user.String())
		}
		return err
	}
	if c.Registry == nil {
		return p, reset()
	}
	return p, c.Registry.Audited(c.ctx, c.cause(reason), "budgets.reset", p.Application, p.String(), reset)
}
