package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// An endpoint is expensive if it is both rare and heavy.
const (
	rareShare    = 0.1 // of the requests, at most
	leastSamples = 5
	heavyFactor  = 10  // its median, against that of all requests
	heavyMillis  = 250 // and its median at least
	// maxRoutes is the most that are proposed for each reason.
	maxRoutes = 12
)

// These are the last segments by which an endpoint's purpose is known.
var (
	healthWords = []string{"health", "healthz", "healthcheck", "health-check", "health_check", "_health", "livez", "readyz", "liveness", "readiness", "heartbeat", "ping"}
	loginWords  = []string{"login", "log-in", "signin", "sign-in", "sign_in", "authenticate", "wp-login.php"}
	queryWords  = []string{"search", "_search", "query", "dataloader"}
)

// A Route is proposed for some endpoints, and comes before those by method.
type Route struct {
	Match    string `json:"match"`
	Category string `json:"category,omitempty"`
	Exempt   bool   `json:"exempt,omitempty"`
	Resource string `json:"resource,omitempty"`
	Reason   string `json:"reason"`
}

// A Proposal is routes for a policy that has none.
type Proposal struct {
	Routes []Route `json:"routes"`
	// Timeouts are in seconds, by resource.
	Timeouts map[string]int `json:"timeouts,omitempty"`
}

func (p *Pattern) isHealthCheck() bool {
	// Deeper down, or under an id, the word is more likely part of the API.
	return p.method == "GET" && p.Works() && len(p.segments) <= 3 && !slices.Contains(p.segments, anyID) && slices.Contains(healthWords, p.last())
}

// Discover proposes routes for what m has measured.
func (m *Meter) Discover() *Proposal {
	proposal, requests := &Proposal{Routes: []Route{}}, 0
	for _, p := range m.patterns.All {
		requests += p.requests
	}
	proposed, counts := map[*Pattern]Route{}, map[string]int{}
	propose := func(p *Pattern, r Route) bool {
		if _, done := proposed[p]; done || counts[r.Category] == maxRoutes {
			return false
		}
		r.Match, proposed[p] = p.Match, r
		counts[r.Category]++
		return true
	}

	usual, slowest := m.took.rank(0.5), map[string]float64{}
	for _, e := range m.Endpoints() {
		if e.Latency == nil {
			continue
		}
		heavy := e.took.count >= leastSamples && e.Latency.Median >= max(heavyFactor*usual, heavyMillis)
		resource := "default"
		if heavy && e.pattern.Works() && !e.pattern.isHealthCheck() && !isStatic(e.pattern.last()) && float64(e.Requests) <= rareShare*float64(requests) {
			why := fmt.Sprintf("%.2g%% of the requests and %.3g%% of the time: a median of %v, where %v is usual",
				100*float64(e.Requests)/float64(requests), 100**e.TimeShare, millis(e.Latency.Median), millis(usual))
			if propose(e.pattern, Route{Category: "expensive", Resource: "slow", Reason: why}) {
				resource = "slow"
			}
		}
		slowest[resource] = max(slowest[resource], e.Latency.Max)
	}
	if slowest["slow"] > 0 {
		proposal.Timeouts = map[string]int{"slow": timeoutFor(slowest["slow"]), "default": timeoutFor(slowest["default"])}
	}
	for i := range m.patterns.All {
		switch p := &m.patterns.All[i]; {
		case p.isHealthCheck():
			propose(p, Route{Exempt: true, Reason: "a health check"})
		case p.method == "POST" && slices.Contains(loginWords, p.last()):
			propose(p, Route{Category: "login", Reason: "where passwords are guessed"})
		case p.method == "POST" && p.Works() && slices.Contains(queryWords, p.last()):
			propose(p, Route{Category: "read", Reason: "a POST that only reads, by its name"})
		}
	}

	// A route with an id would also take its siblings that have a name there.
	for _, wide := range slices.Collect(maps.Keys(proposed)) {
		for i := range m.patterns.All {
			p := &m.patterns.All[i]
			if _, done := proposed[p]; !done && p.Works() && wide.covers(p) && p.method != "" {
				category := map[bool]string{true: "read", false: "write"}[p.method == "GET" || p.method == "OPTIONS"]
				proposed[p] = Route{Category: category, Reason: "kept out of a wider route below"}
			}
		}
	}
	// The first match wins, so the fewest ids come first.
	for _, p := range slices.SortedFunc(maps.Keys(proposed), func(a, b *Pattern) int {
		return cmp.Or(strings.Count(a.Match, "{")-strings.Count(b.Match, "{"), cmp.Compare(a.Match, b.Match))
	}) {
		r := proposed[p]
		r.Match = p.Match
		if r.Category == "login" {
			r.Match += "*" // many frameworks take /login.json for /login
		}
		proposal.Routes = append(proposal.Routes, r)
	}
	return proposal
}

func (p *Pattern) covers(other *Pattern) bool {
	return p.method == other.method && slices.EqualFunc(p.segments, other.segments, func(a, b string) bool { return a == b || a == anyID })
}

func millis(ms float64) time.Duration {
	d := time.Duration(ms * float64(time.Millisecond))
	if d >= time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}

// timeoutFor leaves half as long again as the slowest request took.
func timeoutFor(slowestMillis float64) int {
	for _, seconds := range []int{10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800} {
		if float64(seconds) >= 1.5*slowestMillis/1000 {
			return seconds
		}
	}
	return 3600
}

// An Offer is an --exclude for requests that an API's limits are seldom meant for.
type Offer struct {
	What     string `json:"what"`
	Exclude  string `json:"exclude"` // NAME=PATTERN
	Requests int    `json:"requests"`
}

// Offers returns those for static files and health checks.
func (p *Patterns) Offers() (offers []Offer) {
	static, health := map[string]int{}, map[string]int{}
	for i := range p.All {
		switch p := &p.All[i]; {
		case isStatic(p.last()):
			static[p.last()] += p.requests
		case p.isHealthCheck() && len(health) < maxRoutes:
			health[match("", p.segments)] += p.requests
		}
	}
	for i, found := range []map[string]int{static, health} {
		o := Offer{What: []string{"static files", "health checks"}[i], Exclude: "path=" + strings.Join(slices.Sorted(maps.Keys(found)), "|")}
		for _, n := range found {
			o.Requests += n
		}
		if o.Requests > 0 {
			offers = append(offers, o)
		}
	}
	return offers
}
