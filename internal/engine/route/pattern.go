// Package route finds the first route that a request matches, however its
// path is spelt, and tells when servers could disagree about that path.
package route

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxSegments bounds a pattern's path, so that a set of positions in it fits
// a uint64.
const maxSegments = 63

// EncodedSlashes says what the server behind makes of %2F in a path.
type EncodedSlashes bool

// The choices.
const (
	SplitAtEncodedSlashes EncodedSlashes = false // it may take one for a slash
	KeepEncodedSlashes    EncodedSlashes = true  // it takes one for data
)

// A Pattern describes requests by method, host and path. Get one from [Parse].
type Pattern struct {
	methods    []string // upper case; nil for any
	host       string   // folded; empty for any, "*.example.com" for any first label
	segments   []segment
	parameters []string
}

type segment struct {
	kind kind
	text string // decoded and folded for a literal, and as written for a partial
	glob *glob  // of one and of partial
}

// matches is for any kind but many.
func (s *segment) matches(text []byte) bool {
	if s.kind == literal {
		return s.text == string(text)
	}
	_, ok := s.glob.match(text, "")
	return ok
}

type kind uint8

const (
	literal kind = iota
	one          // * or {name}
	many         // **
	partial      // text and wildcards
)

// Split cuts the text of a pattern into its methods, in upper case, its host and its path. It checks nothing.
func Split(match string) (methods []string, host, path string) {
	head, rest, _ := strings.Cut(strings.TrimSpace(match), "/")
	words := strings.TrimRightFunc(head, func(r rune) bool { return !unicode.IsSpace(r) })
	methods = strings.FieldsFunc(strings.ToUpper(words), func(r rune) bool { return r == '|' || r == ',' || unicode.IsSpace(r) })
	return methods, head[len(words):], "/" + rest
}

// Parse reads "[METHOD|METHOD ][host]/path". In the path, * and {name} stand
// for one segment, or for part of one beside text, and ** for any number of
// segments, none included. A host's first label may be *. GET covers HEAD.
// An error says how to fix the pattern.
func Parse(match string, slashes EncodedSlashes) (Pattern, error) {
	match = strings.TrimSpace(match)
	slash := strings.IndexByte(match, '/')
	if slash < 0 {
		return Pattern{}, fmt.Errorf(`%q has no path: write one that starts with a slash, such as "GET /v1/**", or "/**" for every path`, match)
	}
	if strings.Contains(match[:min(slash+2, len(match))], "://") {
		return Pattern{}, errors.New(`a route has no scheme: start at the host, as in "api.example.com/v1/**"`)
	}
	methods, host, path := Split(match)
	if len(methods) == 0 && match != host+path {
		return Pattern{}, errors.New(`no method before the path: write one, as in "GET|POST /v1/**", or the path alone`)
	}

	var p Pattern
	var err error
	if p.methods, err = parseMethods(methods); err != nil {
		return Pattern{}, err
	}
	if p.host, err = parseHost(host); err != nil {
		return Pattern{}, err
	}
	if slashes == SplitAtEncodedSlashes && strings.Contains(strings.ToUpper(path), "%2F") {
		return Pattern{}, errors.New(`an encoded slash is read as a slash: write /, or set "encoded_slashes: keep"`)
	}
	if p.segments, err = parsePath(path); err != nil {
		return Pattern{}, err
	}
	for _, s := range p.segments {
		if s.glob != nil {
			p.parameters = append(p.parameters, s.glob.wildcards...)
		}
	}
	p.parameters = slices.DeleteFunc(p.parameters, func(name string) bool { return name == "" })
	return p, nil
}

func parseMethods(methods []string) ([]string, error) {
	if len(methods) == 0 {
		return nil, nil
	}
	for _, m := range methods {
		if m == "*" || m == "ANY" || m == "ALL" {
			return nil, fmt.Errorf("%q is not a method: leave the method out to match every one", m)
		}
		if strings.Trim(m, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" {
			return nil, fmt.Errorf(`%q is not a method: write "GET|POST /path", or "GET example.com/path" with no space after the host`, m)
		}
	}
	if slices.Contains(methods, "GET") {
		methods = append(methods, "HEAD")
	}
	slices.Sort(methods)
	return slices.Compact(methods), nil
}

// hostShape is a name or a bracketed IPv6 address, either with an optional
// port, or a bare IPv6 address. Clients send no zone. Anything else would lose
// text to appendHost and leave a route that matches nothing.
var hostShape = regexp.MustCompile(`^(([^:\[\]]+|\[[[:xdigit:]:.]+\])(:\d+)?|[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]*)$`)

func parseHost(s string) (string, error) {
	if s == "" {
		return "", nil
	}
	if s == "*" || s == "**" {
		return "", fmt.Errorf(`%q is not a host: leave the host out to match every one, and start the path with a slash`, s)
	}
	if strings.Contains(s, "|") || slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, strings.ToUpper(s)) {
		return "", fmt.Errorf(`%q is not a host: put a space between the methods and the path, as in "GET /v1/**"`, s)
	}
	if !hostShape.MatchString(s) {
		return "", fmt.Errorf(`%q is not a host: write "api.example.com:8080" or "[::1]", with or without a port, or methods and a space, as in "GET /v1/**"`, s)
	}
	host := string(appendHost(nil, s))
	if _, err := netip.ParseAddr(host); err == nil {
		return host, nil
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(host, "*."), ".") {
		switch {
		case strings.ContainsAny(label, "*{}"):
			return "", fmt.Errorf(`host %q: only the whole first label may be a wildcard, as in "*.example.com"`, s)
		case strings.ContainsFunc(label, func(r rune) bool { return r > unicode.MaxASCII }):
			return "", fmt.Errorf("host %q: write it as clients send it, in its xn-- form", s)
		case label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "":
			return "", fmt.Errorf(`%q is not a host: write a name such as "api.example.com", or start with the path's slash`, s)
		}
	}
	return host, nil
}

func parsePath(path string) ([]segment, error) {
	var segments []segment
	for s := range strings.SplitSeq(path, "/") {
		if s == "" {
			continue
		}
		if len(segments) == maxSegments {
			return nil, fmt.Errorf("the path has more than %d segments: use ** for the rest", maxSegments)
		}
		seg, err := parseSegment(s)
		if err != nil {
			return nil, fmt.Errorf("segment %q: %w", s, err)
		}
		segments = append(segments, seg)
	}
	return segments, nil
}

// wildcardSyntax finds each * and each pair of braces.
var wildcardSyntax = regexp.MustCompile(`\*+|\{[^{}]*\}`)

func parseSegment(s string) (segment, error) {
	switch {
	case s == "**":
		return segment{kind: many}, nil
	case s[0] == ':' && len(s) > 1:
		return segment{}, fmt.Errorf("write {%s} for any one segment, or %%3A for a real colon", s[1:])
	}
	g := new(glob)
	for _, wildcard := range wildcardSyntax.FindAllString(s, -1) {
		name, err := parseWildcard(wildcard)
		if err != nil {
			return segment{}, err
		}
		g.wildcards = append(g.wildcards, name)
	}
	for i, raw := range wildcardSyntax.Split(s, -1) {
		text, err := parseText(raw)
		if err != nil {
			return segment{}, err
		}
		if text == "" && i > 0 && i < len(g.wildcards) {
			return segment{}, errors.New("two wildcards touch, so neither has an end: put text between them, or keep one")
		}
		g.texts = append(g.texts, []byte(text))
	}
	switch text := string(bytes.Join(g.texts, []byte(";"))); {
	case text == "." || text == "..":
		return segment{}, errors.New("dot segments are resolved before matching: write the path without them")
	case len(g.wildcards) == 0:
		return segment{text: text}, nil
	case text == ";":
		return segment{kind: one, glob: g}, nil
	default:
		return segment{kind: partial, text: s, glob: g}, nil
	}
}

// parseWildcard returns the name in braces, or "" for *.
func parseWildcard(s string) (name string, err error) {
	if s == "*" {
		return "", nil
	}
	if s[0] == '*' {
		return "", errors.New("** is whole segments: write it alone between slashes, or * for part of one")
	}
	name = s[1 : len(s)-1]
	if strings.HasSuffix(name, "...") || strings.HasSuffix(name, "+") || strings.HasPrefix(name, "*") {
		return "", errors.New("write ** for any number of segments")
	}
	if name == "" || strings.ContainsFunc(name, notInName) {
		return "", errors.New("braces hold only a name, such as {id}")
	}
	return name, nil
}

// parseText decodes and folds a part of a segment that has no wildcard.
func parseText(s string) (string, error) {
	switch {
	case strings.ContainsAny(s, "{}"):
		return "", errors.New("braces hold only a name, such as {id}, and come in pairs")
	case strings.ContainsAny(s, "?#"):
		return "", errors.New("routes do not look at the query string or fragment: remove it")
	case strings.ContainsFunc(s, unicode.IsSpace):
		return "", errors.New("a route has one path, after its methods: write a real space as %20")
	}
	text, err := url.PathUnescape(s)
	switch {
	case err != nil:
		return "", errors.New("a % needs two hex digits after it: write a real one as %25")
	case strings.Contains(text, `\`):
		return "", errors.New("backslashes are read as slashes: write /")
	case strings.Contains(text, ";"):
		return "", errors.New("parameters are dropped before matching: remove the ; and what follows it")
	}
	return Fold(text), nil
}

func notInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
}

func (p Pattern) hasMethod(method string) bool {
	for _, m := range p.methods {
		if len(m) == len(method) && (m == method || strings.EqualFold(m, method)) {
			return true
		}
	}
	return p.methods == nil
}
