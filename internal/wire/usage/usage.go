// Package usage answers the route at which callers see what they have left.
package usage

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire/jsonbody"
	"github.com/weir/weir/internal/wire/respond"
)

// Path is the route's.
const Path = "/.weir/usage"

// Matches reports whether a path, as sent, is the route, and l's policy has it.
func Matches(l *weir.Limiter, path string) bool { return path == Path && l.Policy().Usage }

type reply struct {
	Principal weir.Principal `json:"principal"`
	Tier      string         `json:"tier,omitempty"`
	Limits    []limit        `json:"limits"`
}

type limit struct {
	Budget    string   `json:"budget"` // a category's name too
	Per       []string `json:"per"`
	Limit     string   `json:"limit"`
	Capacity  int      `json:"capacity"`
	Remaining int      `json:"remaining"`
	Reset     int      `json:"reset"` // seconds
}

// Serve answers r, which d has let in as the request of a caller.
func Serve(w http.ResponseWriter, r *http.Request, l *weir.Limiter, caller weir.Request, d *weir.Decision) {
	caller.Application, caller.Person, caller.Tier, caller.Values = d.Principal.Application, d.Principal.Person, d.Tier, d.Values
	cors, h := l.Policy().CORS, w.Header()
	switch r.Method {
	case http.MethodGet, http.MethodHead:
	case http.MethodOptions:
		respond.Preflight(w, r, cors, "GET")
		return
	default:
		h.Set("Allow", "GET, HEAD, OPTIONS")
		respond.Problem(w, r, cors, nil, http.StatusMethodNotAllowed, "Send GET.")
		return
	}
	out, err := lookUp(r, l, caller)
	if err != nil {
		h.Set("Retry-After", "1")
		respond.Problem(w, r, cors, nil, http.StatusServiceUnavailable, "Usage cannot be read at the moment.")
		return
	}
	respond.AllowOrigin(h, cors, r.Header.Get("Origin"))
	jsonbody.Write(w, http.StatusOK, out)
}

// lookUp leaves out what is in shadow, and the counts that tell of other callers:
// those per everyone, and those whose key anyone can name in a path or a query.
func lookUp(r *http.Request, l *weir.Limiter, caller weir.Request) (reply, error) {
	caller.Category, caller.Path, caller.Query = "", "", ""
	e, _ := l.Explain(caller) // it fails only for an unknown category
	out := reply{Principal: e.Principal, Tier: e.Tier, Limits: []limit{}}
	if len(e.Overrides) > 0 && l.Policy().Overrides[e.Overrides[0]].Exempt {
		return out, nil
	}
	all, err := l.UsageOf(r.Context(), caller)
	budgets := l.Budgets()
	for _, u := range all {
		i := slices.IndexFunc(budgets, func(b weir.BudgetInfo) bool { return b.Kind != weir.EdgeBudget && b.Name == u.Category+u.Budget })
		if i >= 0 && budgets[i].Mode == weir.Enforce && !u.Trial && !slices.Contains(budgets[i].Per, "everyone") {
			out.Limits = append(out.Limits, limit{
				budgets[i].Name, budgets[i].Per, u.Limit.String(), cmp.Or(u.Limit.Burst, u.Limit.Count), u.Remaining, int((u.Reset + time.Second - 1) / time.Second),
			})
		}
	}
	return out, err
}
