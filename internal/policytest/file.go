// Package policytest reads files of tests of a policy, and runs them on the
// real engine and a simulated clock.
package policytest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/serve/check"
)

const (
	maxSize   = 4 << 20
	maxRepeat = 1_000_000 // seconds of work, and enough to pass a large quota
	// maxSpan keeps the simulated clock far from overflow.
	maxSpan = 10 * 366 * 24 * time.Hour
)

// A File is some tests, and the policy that they are of.
type File struct {
	Policy *config.File
	Tests  []Test
}

// A Test is one request, made some number of times, and what should come of that.
type Test struct {
	Name string

	question check.Question
	request  weir.Request
	repeat   int
	every    time.Duration
	start    time.Time
	finish   finish
	expect   []expectation
}

// A finish is how each request that has begun ends.
type finish struct {
	after  time.Duration
	status int
	cost   *int
}

// An expectation is one field of a test's expect.
type expectation struct {
	field, want string
	line        int
}

// Load reads and checks a test file and its policy. The error has each fault's line and fix.
func Load(path string) (*File, error) {
	data, err := yamldoc.ReadFile(path, maxSize)
	if len(data) > maxSize {
		err = errors.New("the file is over 4 MiB: split it")
	}
	if err != nil {
		return nil, &yamldoc.Error{File: path, Err: fmt.Errorf("cannot read the tests: %w", err)}
	}
	const needs = `a test file has "policy: FILE" and a list of "tests"`
	d := decoder{Decoder: &yamldoc.Decoder{Path: path, IfEmpty: "the file is empty: " + needs, IfNotFields: "these are not tests: " + needs}}
	root := d.Document(data)
	if root == nil {
		return nil, d.Err()
	}
	if root.Has("version") && !root.Has("tests") {
		d.Add(0, "", errors.New("this is a policy, and not its tests: "+needs))
		return nil, d.Err()
	}

	f := new(File)
	var policyErr error
	d.Section(root, "policy: policy.yaml", yamldoc.Fields{
		"policy": func(v *yamldoc.Value) { d.policy, policyErr = d.loadPolicy(v) },
		"tests":  func(*yamldoc.Value) {}, // once the policy is known
	})
	d.Require(root, "policy", "name the policy file, from this file's folder")
	f.Policy, f.Tests = d.policy, yamldoc.List(d.Decoder, "name: a loop is stopped", d.test)(root.At("tests"))
	if len(f.Tests) == 0 {
		d.Failf(root.At("tests"), "needs at least one test, with a name, a request and what to expect")
	}
	if err := errors.Join(policyErr, d.Err()); err != nil {
		return nil, err
	}
	return f, nil
}

type decoder struct {
	*yamldoc.Decoder
	policy *config.File // nil if it has faults
}

// loadPolicy returns an error only for faults within the policy.
func (d *decoder) loadPolicy(v *yamldoc.Value) (*config.File, error) {
	path := d.Text(v)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.Path), path)
	}
	data, err := config.Read(path)
	if err != nil {
		d.Failf(v, "%w: give its path from this file's folder", err)
		return nil, nil
	}
	return config.Parse(path, data)
}

func (d *decoder) test(v *yamldoc.Value) Test {
	zone := time.UTC
	if d.policy != nil {
		zone = d.policy.Zone()
	}
	// That day is a Monday, so every window and every quota has just turned.
	t := Test{repeat: 1, start: time.Date(2024, time.January, 1, 0, 0, 0, 0, zone)}
	d.Section(v, "name: a loop is stopped", yamldoc.Fields{
		"name":    yamldoc.Into(&t.Name, d.Text),
		"request": func(v *yamldoc.Value) { d.request(v, &t) },
		"repeat":  yamldoc.Into(&t.repeat, d.Between(1, maxRepeat)),
		"every":   yamldoc.Into(&t.every, d.DurationOrZero),
		"start":   func(v *yamldoc.Value) { t.start = d.instant(v, zone) },
		"finish":  yamldoc.Into(&t.finish, d.finish),
		"expect":  yamldoc.Into(&t.expect, d.expect),
	})
	d.Require(v, "name", "say what the test shows")
	d.Require(v, "request", "write one such as {method: GET, path: /v1/titles, person: u1}")
	d.Require(v, "expect", "write what should happen, as in {allowed: 60, refused: 1}")
	switch {
	case t.every > maxSpan/time.Duration(t.repeat):
		d.Failf(v.At("every"), "the requests would take over 10 years: shorten this, or repeat them less")
	case t.question.Begin:
		d.Require(v, "finish", "say how a request that begins ends, as in {after: 2s, status: 200}")
	case v.Has("finish"):
		d.Failf(v.At("finish"), `only a request that begins can finish: add "begin: true" to the request`)
	}
	return t
}

func (d *decoder) request(v *yamldoc.Value, t *Test) {
	q := &t.question
	oneLine := func(v *yamldoc.Value) check.HeaderLines { return check.HeaderLines{d.Text(v)} }
	d.Section(v, "method: GET, path: /v1/titles, person: u1", yamldoc.Fields{
		"person":      yamldoc.Into(&q.Person, d.Text),
		"application": yamldoc.Into(&q.Application, d.Text),
		"tier":        yamldoc.Into(&q.Tier, d.Text),
		"values":      yamldoc.Into(&q.Values, yamldoc.Named(d.Decoder, "org: acme", d.Text)),
		"headers":     yamldoc.Into(&q.Headers, yamldoc.Named(d.Decoder, "X-Project: maps", oneLine)),
		"address":     yamldoc.Into(&q.Address, d.Text),
		"category":    yamldoc.Into(&q.Category, d.category),
		"method":      yamldoc.Into(&q.Method, d.Text),
		"host":        yamldoc.Into(&q.Host, d.Text),
		"path":        yamldoc.Into(&q.Path, d.Text),
		"cost":        func(v *yamldoc.Value) { q.Cost = new(int64(d.Between(1, math.MaxInt32)(v))) },
		"origin":      yamldoc.Into(&q.Origin, d.Text),
		"preflight":   yamldoc.Into(&q.Preflight, d.Boolean),
		"begin":       yamldoc.Into(&q.Begin, d.Boolean),
		"wait":        yamldoc.Into(&q.Wait, d.Boolean),
		"peek":        yamldoc.Into(&q.Peek, d.Boolean),
	})
	if d.policy == nil || slices.ContainsFunc(v.Children, func(field *yamldoc.Value) bool { return field.Faulty }) {
		return
	}
	var err error
	if t.request, err = q.Request(&d.policy.Policy); err != nil {
		d.Failf(v, "%w", err)
	}
}

func (d *decoder) category(v *yamldoc.Value) string {
	name := d.Text(v)
	if d.policy == nil {
		return name
	}
	if known := slices.Sorted(maps.Keys(d.policy.Policy.Categories)); !slices.Contains(known, name) {
		d.Failf(v, "the policy has no category %s%s", yamldoc.Quote(name), yamldoc.DidYouMean(name, known))
	}
	return name
}

func (d *decoder) instant(v *yamldoc.Value, zone *time.Location) time.Time {
	text := d.Text(v)
	for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, time.RFC3339} {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil && at.Year() >= 2000 && at.Year() < 2100 {
			return at
		}
	}
	d.Failf(v, "%s is not a time in this century: write one such as 2030-03-31 or 2030-03-31T23:59:00Z", yamldoc.Quote(text))
	return time.Time{}
}

func (d *decoder) finish(v *yamldoc.Value) finish {
	f := finish{status: 200}
	d.Section(v, "after: 2s, status: 200", yamldoc.Fields{
		"after":  yamldoc.Into(&f.after, d.DurationOrZero),
		"status": yamldoc.Into(&f.status, d.Between(100, 599)),
		"cost":   func(v *yamldoc.Value) { f.cost = new(d.Between(0, math.MaxInt32)(v)) },
	})
	if f.after > maxSpan {
		d.Failf(v.At("after"), "is over 10 years: shorten it")
	}
	return f
}

func (d *decoder) expect(v *yamldoc.Value) (all []expectation) {
	fields := yamldoc.Fields{}
	for _, name := range counts {
		fields[name] = func(v *yamldoc.Value) {
			all = append(all, expectation{name, fmt.Sprint(d.Between(0, maxRepeat)(v)), v.Line})
		}
	}
	for _, name := range names {
		fields[name] = func(v *yamldoc.Value) { all = append(all, expectation{name, d.Text(v), v.Line}) }
	}
	d.Section(v, "allowed: 60, refused: 1", fields)
	if len(v.Children) == 0 {
		d.Failf(v, "is empty, so the test could not fail: write what should happen, as in {allowed: 60, refused: 1}")
	}
	return all
}
