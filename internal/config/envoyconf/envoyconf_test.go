package envoyconf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type entry struct{ key, value string }

func (e entry) GetKey() string   { return e.key }
func (e entry) GetValue() string { return e.value }

const tree = `domain: shop
descriptors:
  - {key: plan, value: free, rate_limit: {unit: Second, requests_per_unit: 1}, descriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 2}}]}
  - {key: plan, value: "f*", descriptors: [{key: team, rate_limit: {unit: day, requests_per_unit: 3}}]}
  - {key: plan, value: "*a*a*", share_threshold: y, rate_limit: {unit: year, requests_per_unit: 4_294_967_295}}
  - {key: plan, value: "ab*ba", rate_limit: {unit: week, requests_per_unit: 5}}
  - {key: plan, value: , rate_limit: {unlimited: true}}
  - {key: code, value: 007, rate_limit: {unit: month, requests_per_unit: 0}}
`

func TestMatch(t *testing.T) {
	c, err := Parse([]File{{"a.yaml", tree}, {"b.yaml", "domain: shop\ndescriptors: [{key: merged, rate_limit: {unit: hour, requests_per_unit: 6}}]"}}, false)
	if err != nil {
		t.Fatal(err)
	}
	for descriptor, want := range map[string]string{
		"plan=free": "1 free", "plan=free user=u1": "2 free u1", "plan=fast team=t": "3 fast t", "plan=banana": "4294967295 *a*a*",
		"plan=other": "0 other", "plan=": "0 ", "code=007": "0 007", "merged=x": "6 x",
		"plan=free team=t": "none", "plan=fast": "none", "plan=free user=u1 more=x": "none", "user=u1": "none", "code=7": "none", "": "none",
	} {
		var entries []entry
		for pair := range strings.FieldsSeq(descriptor) {
			key, value, _ := strings.Cut(pair, "=")
			entries = append(entries, entry{key, value})
		}
		got, counted := "none", ""
		if r := Match(c.Domains["shop"], entries, func(_, value string, _ bool) { counted += " " + value }); r != nil {
			got = fmt.Sprint(r.Count, counted)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", descriptor, got, want)
		}
	}
	if matches([]string{"ab", "ba"}, "aba") || !matches([]string{"ab", "ba"}, "abba") {
		t.Error("the two ends of a pattern may not overlap")
	}
}

func TestFaultsHaveALineAndAFix(t *testing.T) {
	for text, want := range map[string]string{
		"{key: a, rate_limt: {}}":                                                                 `f.yaml:3: descriptors[0].rate_limt: unknown field; did you mean "rate_limit"?`,
		"{key: a, rate_limit: {unit: minutes}}":                                                   `did you mean "minute"?`,
		"{key: a, rate_limit: {unit: day, unlimited: true}}":                                      "keep one or the other",
		"{key: a, rate_limit: {unit: day, requests_per_unit: 4294967296}}":                        "from 0 to 4294967295",
		"{key: a, rate_limit: {unit: day, requests_per_unit: 1, name: n, replaces: [{name: n}]}}": "another rule",
		"{value: a}":                         "descriptors[0].key: is required",
		"{key: a, share_threshold: true}":    "put a * in the value",
		"{key: a, value: b}\n  - {key: a_b}": `f.yaml:4: descriptors[1]: "a_b" is at f.yaml:3 too`,
		"text":                               "must hold fields",
		"{key: a, rate_limit: {unit: day}}":  "warning f.yaml:3: descriptors[0].rate_limit.requests_per_unit: is missing",
		"{key: a, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}": "warning f.yaml:3: descriptors[0].rate_limit.shadow_mode: has no effect here",
	} {
		c, err := Parse([]File{{"f.yaml", "domain: d\ndescriptors:\n  - " + text}}, false)
		got := fmt.Sprint(err)
		if err == nil && len(c.Warnings) > 0 {
			got = "warning " + c.Warnings[0].Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

const manifest = `apiVersion: v1
kind: Service
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ratelimit-config}
data:
  LOG_LEVEL: debug
  envoy.yaml: |
    filter:
      domain: shop
  shop.yaml: |
    domain: shop
    descriptors:
      - {key: user, rate_limit: {unit: day, requests_per_unit: 2}}
  blog.yaml: "domain: blog\ndescriptors: [{key: post, rate_limit: {unit: hour, requests_per_unit: 3}}]"
`

func TestConfigMap(t *testing.T) {
	const inList = `{"kind": "List", "items": [{"kind": "ConfigMap", "data": {"a": "{domain: d, descriptors: [{key: k, rate_limit: {unlimited: true}}]}"}}]}`
	for text, want := range map[string]string{
		manifest: "shop.user at m.yaml:15, blog.post at m.yaml (blog.yaml):2, ",
		inList:   "d.k at m.yaml (a):1, ",
		strings.Replace(manifest, "unit: day", "unit: days", 1):                 "m.yaml:15: descriptors[0].rate_limit.unit: must be one of",
		strings.Replace(manifest, "- {key: user,", "- {key: user: a,", 1):       "m.yaml:15: not valid YAML",
		strings.Replace(manifest, "\n    domain:", "\n    domian:", 1):          `m.yaml:13: domian: unknown field; did you mean "domain"?`,
		strings.Replace(manifest, "kind: ConfigMap", "kind: Secret", 1):         "m.yaml:1: this is a Kubernetes manifest, and no ConfigMap in it",
		"domain: d\nkind: ConfigMap":                                            "m.yaml:2: kind: unknown field",
		"kind: ConfigMap\ndata:\n" + strings.Repeat("  a: 'domain: d'\n", 1001): "over 16 MiB or 1,000 files",
	} {
		c, err := Parse([]File{{"m.yaml", text}}, false)
		got := fmt.Sprint(err)
		for i := 0; err == nil && i < len(c.Rules); i++ {
			got += fmt.Sprintf("%s at %s:%d, ", c.Rules[i].Path, c.Rules[i].File, c.Rules[i].Line)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.400s:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestFolderThatLinksToItself(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(dir, filepath.Join(dir, "again")); err != nil {
		t.Skip(err)
	}
	if _, err := Read(dir); err == nil || !strings.Contains(err.Error(), "folders deep") {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(tree, "plan", "free")
	f.Add(manifest, "user", "u1")
	f.Add("domain: d\ndescriptors: [{key: k, rate_limit: {unit: day}, metadata: {a: [1, {b: null}]}}]", "k", "")
	f.Fuzz(func(t *testing.T, text, key, value string) {
		c, err := Parse([]File{{"f.yaml", text}}, false)
		if err != nil {
			return
		}
		for _, domain := range c.Domains {
			if r := Match(domain, []entry{{key, value}}, func(string, string, bool) {}); r != nil && c.Rules[r.Index] != r {
				t.Fatalf("%+v is not among the rules", r)
			}
		}
	})
}
