package route

import (
	"bytes"
	"math/rand/v2"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var (
	escape    = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	parameter = regexp.MustCompile(`;[^/]*`)
)

func fields(p string) []string {
	return strings.FieldsFunc(p, func(r rune) bool { return r == '/' })
}

func decode(p string) string {
	return escape.ReplaceAllStringFunc(p, func(e string) string {
		s, _ := url.PathUnescape(e)
		return s
	})
}

func naiveClean(p string) []string {
	if i := strings.IndexAny(p, "?#"); i >= 0 {
		p = p[:i]
	}
	p = parameter.ReplaceAllString(strings.ReplaceAll(decode(p), `\`, "/"), "")
	return fields(path.Clean("/" + strings.ToLower(strings.ToUpper(p))))
}

func naiveMatch(pattern, segments []string) bool {
	switch {
	case len(pattern) == 0:
		return len(segments) == 0
	case pattern[0] == "**":
		return naiveMatch(pattern[1:], segments) || len(segments) > 0 && naiveMatch(pattern, segments[1:])
	}
	return len(segments) > 0 && naiveSegment(pattern[0], segments[0]) && naiveMatch(pattern[1:], segments[1:])
}

func naiveSegment(pattern, segment string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "{p}", "?*"), strings.ReplaceAll(segment, "/", "_"))
	return ok
}

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func randomPath(r *rand.Rand, most int, from ...string) string {
	parts := make([]string, r.IntN(most+1))
	for i := range parts {
		parts[i] = pick(r, from...)
	}
	return "/" + strings.Join(parts, "/")
}

func TestTableAgreesWithNaiveMatcher(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var routes [][3]string
		var matches []string
		for range 1 + r.IntN(8) {
			route := [3]string{pick(r, "", "", "GET ", "POST "), pick(r, "", "", "a.test", "*.test"), randomPath(r, 4, "a", "b", "é", "*", "**", "a*", "*b*", "a{p}b*")}
			routes, matches = append(routes, route), append(matches, strings.Join(route[:], ""))
		}
		tab := table(t, matches...)
		for range 30 {
			method, host := pick(r, "GET", "HEAD", "POST"), pick(r, "a.test", "b.test", "test")
			p := randomPath(r, 6, "a", "a", "ab", "aab", "b", "B", "%61", "É", "c", "", ".", "..", "%2e%2e", "..;x", "a;x", "a%2fb", `b\a`, "%")
			first := func(segments []string) int {
				return slices.IndexFunc(routes, func(route [3]string) bool {
					hostFits, _ := path.Match(route[1], host)
					return (route[0] == "" || route[0] == strings.Replace(method, "HEAD", "GET", 1)+" ") &&
						(route[1] == "" || hostFits) && naiveMatch(fields(route[2]), segments)
				})
			}
			index, others := tab.Match(method, host, p)
			if want := first(naiveClean(p)); index != want {
				t.Fatalf("%q on %s %s%s = %d, want %d", matches, method, host, p, index, want)
			}

			if !strings.Contains(decode(p), "..") && !strings.Contains(p, "%2f") && !strings.Contains(p, `\`) {
				if len(others) > 0 {
					t.Fatalf("%q: %s is ambiguous without cause", matches, p)
				}
				continue
			}
			if !strings.Contains(decode(p), "..") {
				continue
			}
			uncleaned := fields(parameter.ReplaceAllString(p, ""))
			for i, s := range uncleaned {
				uncleaned[i] = strings.ToLower(decode(s))
			}
			if want := first(uncleaned); want != index && !slices.Contains(indexes(others), want) {
				t.Fatalf("%q on %s %s%s: uncleaned it hits %d, which is not among the others", matches, method, host, p, want)
			}
		}
	}
}

func TestCoversAgreesWithEveryShortPath(t *testing.T) {
	paths := [][]string{nil}
	for i := 0; len(paths[i]) < 6; i++ {
		for _, s := range []string{"a", "b", "c"} {
			paths = append(paths, append(slices.Clone(paths[i]), s))
		}
	}
	r := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		p, other := randomPath(r, 4, "a", "b", "*", "**"), randomPath(r, 3, "a", "b", "*", "**")
		wide, narrow := fields(p), fields(other)
		want := !slices.ContainsFunc(paths, func(s []string) bool { return naiveMatch(narrow, s) && !naiveMatch(wide, s) })
		if got := parse(t, p).Covers(parse(t, other)); got != want {
			t.Fatalf("%q covers %q = %v", p, other, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"GET|post *.example.com:80/v1/{id}/**", "[::1]/%41", "/É/*", "/a*.{b}", "a://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, match string) {
		p, err := Parse(match, SplitAtEncodedSlashes)
		if err != nil {
			return
		}
		method, target := "GET", "/"
		if p.methods != nil {
			method = p.methods[0]
		}
		for _, s := range p.segments {
			switch s.kind {
			case literal:
				target += url.PathEscape(s.text) + "/"
			case partial:
				target += url.PathEscape(string(bytes.Join(s.glob.texts, []byte("x")))) + "/"
			default:
				target += "x/"
			}
		}
		if i, others := NewTable([]Pattern{p}, SplitAtEncodedSlashes).Match(method, "["+p.host+"]", target); i != 0 || len(others) > 0 {
			t.Errorf("%q on its own path %q = %d, %v", match, target, i, others)
		}
	})
}

func FuzzMatch(f *testing.F) {
	for _, seed := range []string{"/a/b", `/a/%2e%2e;x\b%2F`, "/%", "/É/%ff?x", "/a#/../b"} {
		f.Add("a.test:80", seed)
	}
	matches := []string{"/a/b", "/a/*/é", "/**/b/**/a", "/a/**"}
	tab := table(f, append(matches, "*.test/**")...)
	f.Fuzz(func(t *testing.T, host, p string) {
		index, _ := tab.Match("GET", host, p)
		if !utf8.ValidString(decode(p)) {
			return // the naive cleaner replaces such bytes
		}
		segments := naiveClean(p)
		want := slices.IndexFunc(matches, func(m string) bool { return naiveMatch(fields(m), segments) })
		if index != want && (want != -1 || index != len(matches)) {
			t.Errorf("%q = %d, want %d", p, index, want)
		}
	})
}

func TestFirstCoveringAgreesWithTryingEachPattern(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	random := func() Pattern {
		return parse(t, pick(r, "", "", "GET ", "HEAD|POST ")+pick(r, "", "", "a.test", "*.test", "[::1]")+randomPath(r, 4, "a", "ab", "a*", "*b", "*", "**"))
	}
	for range 300 {
		patterns := make([]Pattern, 20)
		for i := range patterns {
			patterns[i] = random()
		}
		table := NewTable(patterns, KeepEncodedSlashes)
		for _, p := range append(patterns, random(), random()) {
			want := slices.IndexFunc(patterns, func(wide Pattern) bool { return wide.Covers(p) })
			if got := table.FirstCovering(p); got != want {
				t.Fatalf("the first of %v to cover %v is %d, not %d", patterns, p, want, got)
			}
		}
	}
}
