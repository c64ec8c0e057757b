package weirclient

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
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
}

const (
	// A Reset from here up is a time and not a wait: seconds since 1970, and
	// from the second bound milliseconds. No window is three years long.
	epochSeconds      = 1e8
	epochMilliseconds = 1e11
)

var (
	// A number may be followed by more items or by parameters, as in Envoy's "5, 5;w=1".
	numberSyntax = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*(?:[,;]|$)`)
	// An item of a structured list: a name, quoted or bare, and its parameters.
	itemSyntax      = regexp.MustCompile(`(?:"((?:[^"\\]|\\.)*)"|([^\s,;"]+))((?:\s*;\s*(?:"(?:[^"\\]|\\.)*"|[^,;"])*)*)`)
	parameterSyntax = regexp.MustCompile(`(?:^|[,;])\s*([a-z]+)=(\d+(?:\.\d+)?)`)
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
	if f := dialect(h); number(f.remaining) < 0 {
		r.silent = status < http.StatusInternalServerError
	} else if !cached {
		r.paced, r.closed = true, number(f.limit) == 0
		r.Limit, r.Remaining = whole(number(f.limit)), whole(number(f.remaining))
		r.Reset, resetIsTime = reset(f.reset, now)
	}

	var told bool
	r.wait, told = retryAfter(h, now)
	// GitHub refuses with 403, and gives its Reset as a time. Without that sign, a
	// 403 with nothing remaining is a forbidden request that spent the last of the budget.
	spent := r.paced && r.Remaining == 0
	r.refused = status == http.StatusTooManyRequests || status == http.StatusForbidden && (told || spent && resetIsTime)
	if r.refused && !told && spent {
		r.wait = r.Reset
	}
	return r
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
	return ietf(strings.Join(h.Values("Ratelimit"), ","), strings.Join(h.Values("Ratelimit-Policy"), ","))
}

// ietf reads the RateLimit field of draft 7, and the lists of later drafts, of
// which it takes the item with the least remaining and then the longest wait.
func ietf(state, policy string) (least fields) {
	if p := parameters(state); p["remaining"] != "" {
		return fields{p["limit"], p["remaining"], p["reset"]}
	}
	quotas := map[string]string{}
	for _, m := range itemSyntax.FindAllStringSubmatch(policy, -1) {
		quotas[m[1]+m[2]] = parameters(m[3])["q"]
	}
	for _, m := range itemSyntax.FindAllStringSubmatch(state, -1) {
		p := parameters(m[3])
		f := fields{quotas[m[1]+m[2]], cmp.Or(p["r"], p["a"]), cmp.Or(p["t"], p["w"])}
		tighter := cmp.Or(cmp.Compare(number(f.remaining), number(least.remaining)), cmp.Compare(number(least.reset), number(f.reset))) < 0
		if f.remaining != "" && (least.remaining == "" || tighter) {
			least = f
		}
	}
	return least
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
