package replay

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

// replayTable replays rows of "person,url,extra", a second apart, as the command would.
func replayTable(t *testing.T, opts Options, fields map[string]string, rows ...string) *Result {
	t.Helper()
	text := "time,user_id,url,extra\n"
	for i, row := range rows {
		text += fmt.Sprintf("2026-03-02T08:00:%02d.5Z,%s\n", i, row)
	}
	reading := trace.Options{Logs: logs.Options{Stdin: strings.NewReader(text), Fields: fields}, Policies: []*weir.Limiter{must(Limiter(opts.Policy))}}
	if opts.Against != nil {
		reading.Policies = append(reading.Policies, must(Limiter(*opts.Against)))
	}
	return must(Run(t.Context(), must(trace.Load(t.Context(), []string{"-"}, reading)), opts))
}

// oncePer allows each key one request, and each person many.
func oncePer(route string, per ...string) weir.Policy {
	p := limited("100/hour")
	p.Budgets, p.Routes = map[string]weir.Budget{"b": {Per: per, Limit: "1/hour"}}, []weir.Route{{Match: route}}
	return p
}

func TestBudgetsAreCountedByTheirOwnKeys(t *testing.T) {
	long := strings.Repeat("x", 2000)
	for _, c := range []struct {
		per, route, field string
		rows              []string
		applied, refused  int
	}{
		{per: "value.org", field: "value.org", rows: []string{"a,/,acme", "b,/,acme", "c,/,globex", "d,/,"}, applied: 4, refused: 1},
		{per: "header.X-Key", field: "header.x-key", rows: []string{"a,/," + long, "b,/," + long, "c,/," + long + "y", "d,/,"}, applied: 3, refused: 1},
		{per: "header.User-Agent", field: "user_agent", rows: []string{"a,/,curl", "b,/,curl", "c,/,wget", "d,/,"}, applied: 3, refused: 1},
		{per: "header.Host", field: "host", rows: []string{"a,/,a.example", "b,/,A.example", "c,/,b.example", "d,/,"}, applied: 3, refused: 1},
		{per: "query.q", rows: []string{"a,/?q=a+b,", "b,/?x=1&q=a%20b,", "c,/?q=c,", "d,/?qq=c,"}, applied: 3, refused: 1},
		{per: "path.id", route: "/p/{id}/*", rows: []string{"a,/p/maps/1,", "b,/p/M%61ps/2,", "c,/p/docs/1,", "d,/other,"}, applied: 3, refused: 1},
		{per: "address", field: "address", rows: []string{"a,/,203.0.113.1", "b,/,203.0.113.1", "c,/,203.0.113.2", "d,/,"}, applied: 4, refused: 1},
		{per: "value.org", field: "value.org", rows: []string{"a,/," + long, "b,/,acme"}, applied: 1, refused: 1},
	} {
		for _, mode := range []weir.Mode{weir.Enforce, weir.Shadow, weir.Off} {
			policy, fields := oncePer(cmp.Or(c.route, "/**"), c.per), map[string]string{}
			if policy.Mode = mode; c.field != "" {
				fields[c.field] = "extra"
			}
			r := replayTable(t, Options{Policy: policy}, fields, c.rows...)
			if r.Budgets["b"].Requests != c.applied || r.Refused != c.refused || r.CheckEvidence() != nil {
				t.Errorf("per %s, %s: applied to %d and refused %d, want %d and %d: %v", c.per, mode, r.Budgets["b"].Requests, r.Refused, c.applied, c.refused, r.CheckEvidence())
			}
		}
	}
}

func TestEachPolicyFindsAParameterInItsOwnPlace(t *testing.T) {
	opts := Options{Policy: oncePer("/{id}/*", "path.id"), Against: new(oncePer("/*/{id}", "path.id"))}
	if r := replayTable(t, opts, nil, "u,/a/x,", "u,/a/y,", "u,/a/z,", "u,/b/z,"); r.Refused != 2 || r.Against.Refused != 1 {
		t.Errorf("refused %d and earlier %d, want 2 and 1", r.Refused, r.Against.Refused)
	}
}

func TestAnAmbiguousPathStandsForNoOtherWhenLimitsAreOff(t *testing.T) {
	policy := oncePer("/p/{id}", "path.id")
	policy.Mode = weir.Off
	if r := replayTable(t, Options{Policy: policy}, nil, "u,/p/a%2F..%2F..%2Fother,", "u,/other,", "u,/else,"); r.Refused != 1 || r.RefusedBy["path"] != 1 {
		t.Errorf("refused %v, want only the ambiguous path", r.RefusedBy)
	}
}

func TestOverridesSeeValues(t *testing.T) {
	policy := limited("1/hour")
	policy.Overrides = []weir.Override{{Values: weir.NewValues("org", "acme"), Exempt: true}}
	r := replayTable(t, Options{Policy: policy}, map[string]string{"value.org": "extra"}, "a,/,acme", "a,/,acme", "b,/,globex", "b,/,globex")
	if r.Refused != 1 || r.ByPrincipal[0].Principal.Person != "b" {
		t.Errorf("got %+v", r.ByPrincipal)
	}
}

func TestBudgetThatAppliedToNoRequest(t *testing.T) {
	elsewhere := oncePer("/**", "value.org")
	elsewhere.Categories["other"], elsewhere.Budgets["b"] = weir.Category{Limit: "1/hour"}, weir.Budget{Categories: []string{"other"}, Limit: "1/hour"}
	alone := oncePer("/p/{id}", "path.id")
	alone.Categories = nil
	for name, c := range map[string]struct {
		policy        weir.Policy
		off           string
		warning, gate string // no gate means that it passes
	}{
		"no value":       {policy: oncePer("/**", "person", "value.org"), warning: "--field value.org=COLUMN", gate: "--field value.org=-"},
		"no header":      {policy: oncePer("/**", "header.X-Key"), warning: "--field header.x-key=COLUMN", gate: "budget b"},
		"no query":       {policy: oncePer("/**", "query.q"), warning: "key: query.q", gate: "--field query="},
		"no address":     {policy: oncePer("/**", "address"), warning: "--field address=COLUMN", gate: "budget b"},
		"no application": {policy: oncePer("/**", "application"), warning: "--field application=COLUMN", gate: "budget b"},
		"turned off":     {policy: oncePer("/**", "application", "value.org"), off: "value.org", warning: "value.org is turned off"},
		"other routes":   {policy: oncePer("/p/{id}", "path.id"), warning: "none that met it had all of its key: path.id"},
		"other category": {policy: elsewhere, warning: "none met one of its limits"},
		"no other limit": {policy: alone, warning: "path.id", gate: "no limit applies"},
	} {
		fields := map[string]string{}
		if c.off != "" {
			fields[c.off] = logs.NoColumn
		}
		r := replayTable(t, Options{Policy: c.policy}, fields, "u,/a,", "u,/a,")
		if len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], "The budget b applied to no request") || !strings.Contains(r.Warnings[0], c.warning) {
			t.Errorf("%s: want a warning of %q, got %q", name, c.warning, r.Warnings)
		}
		if err := r.CheckEvidence(); (err == nil) != (c.gate == "") || err != nil && !strings.Contains(err.Error(), c.gate) {
			t.Errorf("%s: the gate says %v, want %q", name, err, c.gate)
		}
	}
}

func TestUnlimitedRequestsAreNoEvidence(t *testing.T) {
	if err := replayTable(t, Options{Policy: limited("unlimited")}, nil, "u,/a,").CheckEvidence(); err == nil {
		t.Error("the gate passes")
	}
}
