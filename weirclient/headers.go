package weirclient

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A reading is what one answer says of its limit.
type reading struct {
	Pace
	silent  bool // it has no rate limit headers, and a status below 500
	paced   bool // it says what remains
	refused bool
	closed  bool          // the limit is 0, so no wait will help
	wait    time.Duration // 0 if it gives none
	// exhausted is the wait for another allowance, such as tokens, that has run out.
	exhausted time.Duration
	places    int  // how many calls may be in flight at once, or 0 if it does not say
	full      bool // it was refused only for want of a place
	// shouldRetry is the server's own advice: "true", "false" or none.
	shouldRetry string
}

const (
	// A Reset from here up is a time and not a wait: seconds since 1970, and
	// from the second bound milliseconds. No window is three years long.
	epochSeconds      = 1e8
	epochMilliseconds = 1e11
	// The unit of a limit in flight, in X-RateLimit-Unit and in the IETF's qu.
	concurrent = "concurrent-requests"
	// GitHub asks for this wait after a refusal by a limit that its headers do not describe.
	secondaryWait = time.Minute
)

var (
	// A number may be followed by more items or by parameters, as in Envoy's "5, 5;w=1".
	numberSyntax = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*(?:[,;]|$)`)
	// An item of a structured list: a name, quoted or bare, and its parameters.
	itemSyntax      = regexp.MustCompile(`(?:"((?:[^"\\]|\\.)*)"|([^\s,;"]+))((?:\s*;\s*(?:"(?:[^"\\]|\\.)*"|[^,;"])*)*)`)
	parameterSyntax = regexp.MustCompile(`(?:^|[,;])\s*([a-z]+)=(\d+(?:\.\d+)?)`)
	unitSyntax      = regexp.MustCompile(`;\s*qu="?([a-z-]+)`)
	// The name of an allowance's Remaining, as in OpenAI's X-RateLimit-Remaining-Tokens
	// and Anthropic's Anthropic-RateLimit-Tokens-Remaining.
	allowanceSyntax = regexp.MustCompile(`(?i)^(.*rate-?limit-)(?:remaining(-.+)|(.+-)remaining)$`)
)

// number returns the number that text starts with, or -1.
func number(text string) float64 {
	m := numberSyntax.FindStringSubmatch(text)
	if m == nil {
		return -1
	}
	n, _ := strconv.ParseFloat(m[1], 64) // too many digits give infinity, which is right
	return n
}

// fields are limit, remaining and reset, as text. Remaining is what counts.
type fields struct{ limit, remaining, reset string }

func read(status int, h http.Header, now time.Time) reading {
	// Times are measured against the server's own clock, which may not agree with ours.
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	var r reading
	var resetIsTime bool
	cached := number(h.Get("Age")) > 0 || h.Get("X-From-Cache") != ""
	f := dialect(h)
	switch {
	case number(f.remaining) < 0:
		r.silent = status < http.StatusInternalServerError
	case cached:
	case h.Get("X-Ratelimit-Unit") == concurrent && number(f.limit) >= 1:
		r.Limit = whole(number(f.limit))
		r.places, r.full = r.Limit, number(f.remaining) == 0
	default:
		r.paced, r.closed = true, number(f.limit) == 0
		r.Limit, r.Remaining = whole(number(f.limit)), whole(number(f.remaining))
		r.Reset, resetIsTime = reset(f.reset, now)
	}

	if !cached {
		r.exhausted = exhausted(h, now)
		if r.places == 0 {
			r.places, r.full = listedPlaces(h)
		}
	}
	r.shouldRetry = strings.ToLower(cmp.Or(h.Get("Stripe-Should-Retry"), h.Get("X-Should-Retry")))

	var told bool
	r.wait, told = retryAfter(h, now)
	// GitHub refuses with 403, and gives its Reset as a time. Without that sign, a
	// 403 with nothing remaining is a forbidden request that spent the last of the budget.
	spent := r.paced && r.Remaining == 0
	r.refused = status == http.StatusTooManyRequests || status == http.StatusForbidden && (told || spent && resetIsTime)
	r.full = r.full && r.refused && r.places > 0 && !spent && r.exhausted == 0
	switch {
	case !r.refused || told:
	case spent:
		r.wait = max(r.Reset, r.exhausted)
	case r.exhausted > 0:
		r.wait = r.exhausted
	case r.paced && (resetIsTime || f.reset == ""), h.Get("X-Github-Request-Id") != "":
		r.wait = secondaryWait
	}
	return r
}

// exhausted returns the longest Reset of the named allowances with nothing remaining.
func exhausted(h http.Header, now time.Time) (longest time.Duration) {
	note := func(text string) {
		wait, _ := reset(text, now)
		longest = max(longest, wait)
	}
	for name := range h {
		if number(h.Get(name)) != 0 {
			continue
		}
		if m := allowanceSyntax.FindStringSubmatch(name); m != nil {
			note(h.Get(m[1] + m[3] + "Reset" + m[2]))
		}
	}
	for _, it := range items(h) {
		// Places in flight come back when a call ends, and not at a time.
		if it.unit != concurrent && number(it.remaining) == 0 {
			note(it.reset)
		}
	}
	return longest
}

// listedPlaces returns the lowest limit in flight in RateLimit-Policy, and whether RateLimit says that one is reached.
func listedPlaces(h http.Header) (places int, full bool) {
	for _, m := range itemSyntax.FindAllStringSubmatch(list(h, "Ratelimit-Policy"), -1) {
		unit, n := unitSyntax.FindStringSubmatch(m[3]), whole(number(parameters(m[3])["q"]))
		if unit != nil && unit[1] == concurrent && n > 0 {
			places = min(cmp.Or(places, n), n)
		}
	}
	return places, slices.ContainsFunc(items(h), func(it item) bool { return it.unit == concurrent && number(it.remaining) == 0 })
}

// dialect returns the fields of the first dialect that h has.
func dialect(h http.Header) fields {
	for _, prefix := range []string{"X-Ratelimit-", "Ratelimit-", "X-Rate-Limit-"} {
		for _, suffix := range []string{"", "-Requests"} {
			if remaining := h.Get(prefix + "Remaining" + suffix); number(remaining) >= 0 {
				return fields{h.Get(prefix + "Limit" + suffix), remaining, cmp.Or(h.Get(prefix+"Reset-After"), h.Get(prefix+"Reset"+suffix))}
			}
		}
	}
	if used, size, ok := strings.Cut(h.Get("X-Shopify-Shop-Api-Call-Limit"), "/"); ok && number(used) >= 0 && number(size) >= 0 {
		return fields{limit: size, remaining: strconv.Itoa(whole(number(size) - number(used)))}
	}
	return ietf(h)
}

// ietf reads the RateLimit field of draft 7, and the lists of later drafts. Of the
// items that count requests, it takes the least remaining and then the longest wait.
func ietf(h http.Header) (least fields) {
	if p := parameters(list(h, "Ratelimit")); p["remaining"] != "" {
		return fields{p["limit"], p["remaining"], p["reset"]}
	}
	for _, it := range items(h) {
		tighter := cmp.Or(cmp.Compare(number(it.remaining), number(least.remaining)), cmp.Compare(number(least.reset), number(it.reset))) < 0
		if strings.HasPrefix(it.unit, "request") && it.remaining != "" && (least.remaining == "" || tighter) {
			least = it.fields
		}
	}
	return least
}

// An item is one entry of the RateLimit list, with its policy's quota and unit.
type item struct {
	fields
	unit string
}

func items(h http.Header) (all []item) {
	policies := map[string]string{}
	for _, m := range itemSyntax.FindAllStringSubmatch(list(h, "Ratelimit-Policy"), -1) {
		policies[m[1]+m[2]] = m[3]
	}
	for _, m := range itemSyntax.FindAllStringSubmatch(list(h, "Ratelimit"), -1) {
		p, policy := parameters(m[3]), policies[m[1]+m[2]]
		it := item{fields{parameters(policy)["q"], cmp.Or(p["r"], p["a"]), cmp.Or(p["t"], p["w"])}, "requests"}
		if unit := unitSyntax.FindStringSubmatch(policy); unit != nil {
			it.unit = unit[1]
		}
		all = append(all, it)
	}
	return all
}

// list returns as much of a field as is read. A real one is under a tenth of that.
func list(h http.Header, name string) string {
	const longest = 4096
	text := strings.Join(h.Values(name), ",")
	return text[:min(len(text), longest)]
}

func parameters(text string) map[string]string {
	p := map[string]string{}
	for _, m := range parameterSyntax.FindAllStringSubmatch(text, -1) {
		p[m[1]] = m[2]
	}
	return p
}

// reset reads a wait in seconds or as "4m30s", or a time.
func reset(text string, now time.Time) (wait time.Duration, isTime bool) {
	switch n := number(text); {
	case n >= epochMilliseconds:
		return seconds(n/1000 - float64(now.UnixMilli())/1000), true
	case n >= epochSeconds:
		return seconds(n - float64(now.UnixMilli())/1000), true
	case n >= 0:
		return seconds(n), false
	}
	if d, err := time.ParseDuration(text); err == nil {
		return max(d, 0), false
	}
	return until(text, now)
}

func retryAfter(h http.Header, now time.Time) (wait time.Duration, told bool) {
	if n := number(h.Get("Retry-After-Ms")); n >= 0 {
		return seconds(n / 1000), true
	}
	if n := number(h.Get("Retry-After")); n >= 0 {
		return seconds(n), true
	}
	return until(h.Get("Retry-After"), now)
}

func until(text string, now time.Time) (time.Duration, bool) {
	t, err := http.ParseTime(text)
	if err != nil {
		if t, err = time.Parse(time.RFC3339, text); err != nil {
			return 0, false
		}
	}
	return seconds(t.Sub(now).Seconds()), true
}

// seconds rounds to a millisecond, and stops at a century.
func seconds(n float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Round(min(max(n, 0), century)*1000)) * time.Millisecond
}

func whole(n float64) int { return int(min(max(n, 0), math.MaxInt32)) }
