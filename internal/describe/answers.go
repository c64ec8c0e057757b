package describe

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/wire/usage"
	"github.com/weir/weir/policy"
)

// usualSpelling undoes what net/http does to the names of headers.
var usualSpelling = strings.NewReplacer("Ratelimit", "RateLimit")

func (p *page) headers() {
	rows := [][]string{{"Header", "Meaning"}}
	if slices.Contains(p.policy.Headers, weir.XRateLimit) {
		rows = append(rows,
			[]string{"`X-RateLimit-Limit`", "The size of the limit that you are closest to"},
			[]string{"`X-RateLimit-Remaining`", "How much of it is left"},
			[]string{"`X-RateLimit-Reset`", "Seconds from now until it resets, or with nothing left, until you can send again. It is not a timestamp"})
	}
	if slices.Contains(p.policy.Headers, weir.IETFDraft10) {
		rows = append(rows,
			[]string{"`RateLimit`", "The limit that you are closest to: `r` is how much is left, and `t` the seconds until it resets"},
			[]string{"`RateLimit-Policy`", "It and those counted with it: `q` is the size of each, and `w` its period in seconds"})
	}
	p.add("## Headers")
	p.add(table(append(rows, []string{"`Retry-After`", "On a refusal, the seconds to wait"})))
	if len(rows) > 1 && p.edge != nil {
		p.add("The limit for each IP address shows in the headers only when it refuses.")
	}
	if len(rows) > 1 && slices.ContainsFunc(p.budgets, func(b *weir.BudgetInfo) bool { return b.Settle != nil || hasKind(b, weir.InFlight) }) {
		p.add("A limit on requests at once, or one that depends on the answer, shows in the headers only when it refuses.")
	}
	if p.policy.Usage {
		p.addf("`GET %s` lists what you have left, as JSON.", usage.Path)
	}
}

func (p *page) refusal() {
	p.add("## When you get 429")
	p.add("A request that is over a limit does not reach the API, and gets an answer like this:")
	p.add(fenced("http", p.sampleRefusal()))
	steps := []string{
		"1. Wait for as many seconds as `Retry-After` says, and send the request again. That is safe for any method.",
		"2. If several of your processes share a limit, have each add a random delay, so that they do not all come back at once.",
		"3. A 429 with no `Retry-After` means that waiting will not help.",
	}
	p.add(strings.Join(steps, "\n"))
	if slices.Contains(p.policy.Headers, weir.XRateLimit) {
		p.add("To avoid refusals, pause for `X-RateLimit-Reset` seconds whenever `X-RateLimit-Remaining` is 0.")
	}
}

// sampleRefusal is worded by the code that words real ones.
func (p *page) sampleRefusal() string {
	b := p.edge
	if p.budgets != nil {
		b = p.budgets[0]
	}
	var limits []weir.Limit
	for _, tier := range slices.Sorted(maps.Keys(b.Limits)) {
		limits = b.Limits[tier]
		if len(limits) > 0 {
			break
		}
	}
	a := answer.Answer{Limit: &answer.NewStyle((*policy.Policy)(&p.policy)).Limits(b.Name, limits)[0], Reset: 1, Objection: answer.UsedUp}
	if l := limits[0]; l.Count == 0 {
		a.Reset, a.Objection = 0, answer.Closed
	} else if l.Kind != weir.InFlight {
		a.Reset = int32(max(l.Period.Seconds()/float64(l.Count), 1))
	}
	h := http.Header{}
	a.SetHeaders(h)
	h.Del(answer.ExposeHeaders)
	lines := []string{"HTTP/1.1 429 Too Many Requests"}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		lines = append(lines, usualSpelling.Replace(name)+": "+oneLine(h.Get(name)))
	}
	return strings.Join(lines, "\n") + "\n\n" + a.Body()
}

// otherAnswers has what enforced resources do, without their names.
func (p *page) otherAnswers() {
	var sheds, timesOut bool
	for _, r := range p.file.Resources {
		if !r.Shadow {
			sheds, timesOut = sheds || r.Breaker != nil || r.LimitsInFlight(), timesOut || r.Timeout > 0
		}
	}
	if sheds || timesOut {
		p.add("## When the API is busy")
	}
	if sheds {
		p.add("A 503 with `Retry-After` means that the API is busy or failing, and that your request did not reach it. Wait that long, and send it again.")
	}
	if timesOut {
		p.add("A 504 means that the API took too long. The request may have taken effect, so repeat it only if that is safe.")
	}
}
