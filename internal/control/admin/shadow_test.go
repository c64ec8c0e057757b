package admin_test

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/netip"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/testenv/dbtest"
)

type review struct {
	history.Review
	Verdict string
	Edits   []struct {
		Line            int
		Field, From, To string
	}
}

func (w *running) reviews() []review {
	w.t.Helper()
	var page struct{ Items []review }
	w.get("/v1/shadow").want(http.StatusOK).decode(&page)
	return page.Items
}

func parse(t *testing.T, text string) *weir.Policy {
	t.Helper()
	return &parseFile(t, text).Policy
}

func parseFile(t *testing.T, text string) *config.File {
	t.Helper()
	file, err := config.Parse("policy.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return file
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	const week, policy = 7 * 24, "version: 1\nmode: shadow\ncategories: {default: {limit: 2/minute}}"
	for _, c := range []struct {
		name         string
		hours, every int // a request every so many hours, for so many
		burst        int // and then these at once
		verdict      string
		says         []string
	}{
		{"nothing", -1, 1, 0, "no_traffic", []string{"no traffic yet", "No request has met these limits"}},
		{"six days", week - 24, 6, 0, "too_early", []string{"too early to tell", "Watched for 6 days"}},
		{"two requests a week apart", week, week, 0, "too_early", []string{"traffic in 2 of 169 hours"}},
		{"a week", week, 6, 0, "safe", []string{"safe to enforce", "Watched for 7 days", "0% 0 of 29 requests", "Download policy.yaml"}},
		{"a week and one refusal", week, 6, 2, "refuses", []string{"would refuse", "3.2% 1 of 31 requests", "Principals affected 1", "acme / u1"}},
		{"a minute and a refusal", 0, 1, 2, "refuses", []string{"Watched for 1 minute since"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w, p, now := start(t, policy), parse(t, policy), time.Now()
			at := now
			limiter, err := weir.New(weir.Options{Policy: *p, Now: func() time.Time { return at }})
			w.check(err)
			observe := w.History.Observer(parseFile(t, policy))
			request := func() {
				d, err := limiter.Decide(t.Context(), weir.Request{Application: "acme", Person: "u1"})
				w.check(err)
				observe(weir.NewRecord(weir.Request{}, d))
				w.History.Collect(at)
			}
			for ago := c.hours; ago >= 0; ago -= c.every {
				at = now.Add(-time.Duration(ago) * time.Hour)
				request()
			}
			for range c.burst {
				request()
			}
			w.check(w.History.Write(t.Context()))
			if got := w.reviews(); len(got) != 1 || got[0].Verdict != c.verdict {
				t.Errorf("got %+v, want %s", got, c.verdict)
			}
			w.get("/shadow").want(http.StatusOK, c.says...)
		})
	}
}

// follow changes a policy in block style as a reader of r's edits would.
func follow(t *testing.T, policy string, r review) string {
	t.Helper()
	lines := strings.SplitAfter(policy, "\n")
	edited := slices.Clone(lines)
	depth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	for _, e := range r.Edits {
		path, i := strings.Split(e.Field, "."), e.Line-1
		name, field := path[len(path)-1], ""
		if e.To != "" {
			field = strings.Repeat("  ", len(path)-1) + name + ": " + e.To + "\n"
		}
		if e.From == "" {
			edited[i] += field
			continue
		}
		if !strings.HasPrefix(strings.TrimSpace(lines[i]), name+":") {
			t.Errorf("%s is not on line %d: %s", e.Field, e.Line, lines[i])
		}
		edited[i] = field
		for j := i + 1; depth(lines[j]) > depth(lines[i]); j++ {
			edited[j] = ""
		}
	}
	return strings.Join(edited, "")
}

func TestEditsEnforceWhatWasWatchedAndNothingElse(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
mode: %s
edge:
  limit: 100/second
  trial: 50/second
categories:
  default:
    limit: 5/minute
  own:
    mode: shadow
    limit: 5/minute
    trial: {limit: 4/minute}
  gains:
    limit: unlimited
    trial:
      limit: 1,000/minute
      tiers:
        gold: [5/second, 90/minute]
        "a:": 2,000/minute
        "null": unlimited
  loses:
    mode: enforce
    limit: 5/minute
    tiers:
      gold: 50/minute
    trial:
      limit: 5/minute
  swaps:
    limit:
      - 1/second
      - 5/minute
    tiers: {gold: 50/minute, silver: 20/minute}
    trial: {limit: 6/minute, tiers: {gold: 60/minute, bronze: 9/minute}}
  idle:
    mode: off
    limit: 5/minute
    trial: {limit: 4/minute}
`
	for mode, watches := range map[weir.Mode]int{weir.Enforce: 6, weir.Shadow: 9} {
		text := fmt.Sprintf(policy, mode)
		w := start(t, text)
		reviews, offered := w.reviews(), w.offered()
		if len(reviews) != watches || len(offered) != watches {
			t.Fatalf("in %s there are %d reviews and %d edits, want %d", mode, len(reviews), len(offered), watches)
		}
		for i, r := range reviews {
			enforced := func(own weir.Mode) weir.Mode {
				if cmp.Or(own, mode) == weir.Enforce {
					return own
				}
				return weir.Enforce
			}
			want := parse(t, text)
			if c := want.Categories[r.Category]; r.Category == history.Edge {
				if want.Edge.Mode = enforced(want.Edge.Mode); r.Trial {
					want.Edge.Limit, want.Edge.Trial = want.Edge.Trial, ""
				}
			} else {
				if c.Mode = enforced(c.Mode); r.Trial {
					c.Limit, c.Tiers, c.Trial = c.Trial.Limit, c.Trial.Tiers, weir.Trial{}
				}
				want.Categories[r.Category] = c
			}
			if got := parse(t, follow(t, text, r)); !reflect.DeepEqual(got, want) {
				t.Errorf("in %s, %+v gives\n%+v\nwant\n%+v", mode, r.Edits, got, want)
			}
			if got := parse(t, offered[i]); !reflect.DeepEqual(got, want) {
				t.Errorf("in %s, the edit for %+v gives\n%s", mode, r.Edits, offered[i])
			}
		}
	}
}

var editLinks = regexp.MustCompile(`href="(/policy\?as=file&amp;review=\w+)"`)

// offered returns the policy that the page offers for each review.
func (w *running) offered() (all []string) {
	w.t.Helper()
	for _, m := range editLinks.FindAllStringSubmatch(w.get("/shadow").body, -1) {
		all = append(all, w.get(html.UnescapeString(m[1])).want(http.StatusOK).body)
	}
	return all
}

// burst puts n requests at one instant to a policy, adds them to the history, and returns how many were refused.
func (w *running) burst(policy string, at time.Time, n int) (refused int64) {
	w.t.Helper()
	var observe func(*weir.Record)
	limiter, err := weir.New(weir.Options{Policy: *parse(w.t, policy), Now: func() time.Time { return at }, OnFinish: func(r *weir.Record) { observe(r) }})
	w.check(err)
	observe = w.History.Observer(parseFile(w.t, policy))
	address := netip.MustParseAddr("192.0.2.7")
	for range n {
		d, err := limiter.Decide(w.t.Context(), weir.Request{Person: "u1", Address: address})
		w.check(err)
		if d.Outcome == weir.Refused {
			refused++
		}
	}
	w.History.Collect(at)
	w.check(w.History.Write(w.t.Context()))
	return refused
}

func TestAVerdictIsTrueOfItsEdit(t *testing.T) {
	t.Parallel()
	const base = "version: 1\nmode: shadow\ncategories:\n  default:\n    limit: 60/minute\n"
	for policy, verdicts := range map[string]string{
		base + "edge:\n  limit: 20/second\n":                          "refuses unknown",
		base + "edge:\n  limit: 20/second\n  mode: enforce\n":         "too_early",
		base + "budgets:\n  all: {per: everyone, limit: 20/second}\n": "refuses unknown",
		base + "edge:\n  limit: 200/second\n":                         "refuses too_early",
	} {
		w, now := start(t, policy), time.Now()
		before := w.burst(policy, now, 100)
		reviews, offered, page := w.reviews(), w.offered(), w.get("/shadow")
		var got []string
		for i, r := range reviews {
			got = append(got, r.Verdict)
			if more := w.burst(offered[i], now, 100) - before; r.Verdict != "unknown" && more != r.WouldRefuse {
				t.Errorf("the verdict is %s, of %d, but this refuses %d more:\n%s", r.Verdict, r.WouldRefuse, more, offered[i])
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != verdicts {
			t.Errorf("got %q, want %s, for:\n%s", got, verdicts, policy)
		}
		if slices.Contains(got, "unknown") {
			page.want(http.StatusOK, "Enforced on its own, this may refuse callers", "up to 80 requests").wantNo("Nobody would have been refused")
		}
	}
}

func TestAResourceInShadowIsReviewed(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
categories: {default: {limit: 100/minute}}
resources:
  "<b>":
    mode: shadow # for now
    breaker: {failures: 1, cooldown: 1h, min_principals: 1}
  idle: {timeout: 10s, mode: shadow}
  enforced: {timeout: 10s}
  unguarded: {mode: shadow}
routes:
  - {match: /**, resource: "<b>"}
`
	w := start(t, policy)
	for _, request := range []string{"GET /", "GET /failing", "GET /", "GET /"} {
		if a := w.send("http://"+w.server.Addr(), request, ""); a.StatusCode == http.StatusServiceUnavailable {
			t.Fatalf("%s was refused", request)
		}
	}
	w.History.Collect(time.Now())
	w.check(w.History.Write(t.Context()))

	reviews, offered := w.reviews(), w.offered()
	if len(reviews) != 2 || len(offered) != 2 {
		t.Fatalf("got %+v, and %d edits", reviews, len(offered))
	}
	if r := reviews[0]; r.Resource != "<b>" || r.Verdict != "refuses" || r.Requests != 4 || r.WouldRefuse != 2 || len(r.Most) != 1 || r.Edits[0].Line != 5 {
		t.Errorf("got %+v", r)
	}
	if r := reviews[1]; r.Resource != "idle" || r.Verdict != "no_traffic" {
		t.Errorf("got %+v", r)
	}
	for i, line := range []string{"mode: %s # for now", "10s, mode: %s}"} {
		if want := strings.Replace(policy, fmt.Sprintf(line, "shadow"), fmt.Sprintf(line, "enforce"), 1); offered[i] != want {
			t.Errorf("the edit gives\n%s", offered[i])
		}
	}
	w.get("/shadow").want(http.StatusOK, "<b> resource", "cooldown: 1h0m0s", "2 of 4 requests", "127.0.0.1").wantNo("Its requests get 503")

	// What was seen under some guards does not vouch for others.
	for guards, requests := range map[string]int64{"cooldown: 60m": 4, "cooldown: 2h": 0} {
		file, err := config.Parse("policy.yaml", []byte(strings.Replace(policy, "cooldown: 1h", guards, 1)))
		w.check(err)
		r, err := w.History.Review(t.Context(), history.Watches(file)[0])
		if err != nil || r.Requests != requests {
			t.Errorf("with %s the review has %d requests, and the error %v", guards, r.Requests, err)
		}
	}
}

func TestWhatABudgetRefusedWhileEnforcedIsNotForgotten(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\nmode: shadow\nedge: {limit: 10/hour, mode: %s}\ncategories: {default: {limit: 15/hour}}"
	w := start(t, fmt.Sprintf(policy, "enforce"))
	w.traffic(30, "/")
	w.reload(fmt.Sprintf(policy, "shadow"))
	if r := w.reviews()[1]; r.Requests != 10 || r.Verdict != "unknown" {
		t.Errorf("got %+v", r)
	}
}

func TestALimitIsWatchedForAWholePeriod(t *testing.T) {
	t.Parallel()
	now := time.Now().UTC()
	thisMonth := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	lastMonth := thisMonth.AddDate(0, -1, 0)
	for _, c := range []struct {
		limit       string
		first, last time.Time
		says        string
	}{
		{"1000/10 days", now.AddDate(0, 0, -8), now, "wait until " + now.AddDate(0, 0, 2).Format("2 Jan 2006")},
		{"1000/10 days", now.AddDate(0, 0, -10), now, "safe to enforce 1000"},
		{"1000/month", lastMonth.AddDate(0, 0, 1), thisMonth, "too early to tell"},
		{"1000/month", lastMonth, thisMonth, "safe to enforce 1000"},
		{"1000/year", lastMonth, thisMonth, "more than the 90 days of history"},
	} {
		policy := "version: 1\nmode: shadow\ncategories: {default: {limit: " + c.limit + "}}"
		w := start(t, policy, func(o *instance.Options) { o.History = 90 * 24 * time.Hour })
		for i := range 25 {
			w.burst(policy, c.first.Add(time.Duration(i)*time.Hour), 1)
		}
		w.burst(policy, c.last, 1)
		w.get("/shadow").want(http.StatusOK, c.says)
	}
}

// watchedForNineDays has a category in shadow that is safe to enforce.
func watchedForNineDays(t *testing.T, changes ...func(*instance.Options)) *running {
	const policy = "version: 1\nmode: shadow\ncategories: {default: {limit: 2/minute}, other: {limit: 2/minute, mode: enforce}}"
	w, now := start(t, policy, changes...), time.Now()
	for ago := 9 * 24; ago >= 0; ago -= 6 {
		w.burst(policy, now.Add(-time.Duration(ago)*time.Hour), 1)
	}
	return w
}

func TestAnOverrideThatHasEndedHidesRefusals(t *testing.T) {
	t.Parallel()
	name, now := filepath.Join(t.TempDir(), "weir.db"), time.Now()
	w := watchedForNineDays(t, func(o *instance.Options) { o.Database = name })
	add := func(o weir.Override) string {
		added, err := w.Registry.AddOverride(t.Context(), setup, o)
		w.check(err)
		return added.ID
	}
	remove := func(id string) { w.do("DELETE /v1/overrides/"+id, "", asAdmin).want(http.StatusNoContent) }
	wantVerdict := func(when, want string) {
		t.Helper()
		if r := w.reviews()[0]; r.Verdict != want || r.Requests != 37 {
			t.Errorf("%s, the verdict is %s of %d requests, want %s of 37", when, r.Verdict, r.Requests, want)
		}
	}
	raised := weir.Override{Person: "u2", Limits: map[string]string{"default": "99/minute"}}

	remove(add(weir.Override{Person: "u2", Block: true}))
	remove(add(weir.Override{Person: "u2", Limits: map[string]string{"other": "99/minute"}}))
	wantVerdict("after a block, and a raise elsewhere", "safe")
	exemption := add(weir.Override{Person: "u2", Exempt: true})
	wantVerdict("while an exemption stands", "safe")
	remove(exemption)
	wantVerdict("once it is removed", "unknown")
	w.get("/shadow").want(http.StatusOK, "cannot tell", "person=u2: exempt", "Download policy.yaml").wantNo("Nobody would have been refused in")
	renewal := add(raised)
	wantVerdict("once another has taken its place", "safe")
	remove(renewal)

	db := dbtest.Open(t, name)
	for days, want := range map[int]string{6: "unknown", 8: "safe"} {
		dbtest.Exec(t, db, `UPDATE weir_overrides SET ends_at = $1`, now.AddDate(0, 0, -days).UnixMilli())
		wantVerdict(fmt.Sprint(days, " days after they ran out"), want)
	}
}
