package admin_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
)

type object = map[string]any

// A spec is the OpenAPI file, and which of its fields answers have had.
type spec struct {
	t    *testing.T
	root object
	seen map[string]bool
}

// at follows names and references from v. It returns nil if there is nothing there.
func (s spec) at(v any, names ...string) object {
	o, _ := v.(object)
	if ref, ok := o["$ref"].(string); ok {
		if o = s.at(s.root, strings.Split(ref, "/")[1:]...); o == nil {
			s.t.Errorf("%s leads nowhere", ref)
		}
	}
	if len(names) == 0 {
		return o
	}
	return s.at(o[names[0]], names[1:]...)
}

// match checks a value against a schema.
func (s spec) match(where string, schema object, v any) {
	var kind string
	switch v := v.(type) {
	case object:
		kind = "object"
		properties := s.at(schema, "properties")
		for name := range properties {
			// A schema that several answers share is known by its fields.
			field := fmt.Sprint(name, " of ", slices.Sorted(maps.Keys(properties)))
			s.seen[field] = s.seen[field] || v[name] != nil
		}
		for name, value := range v {
			inner := s.at(properties, name)
			if inner == nil && schema["additionalProperties"] == true {
				continue
			} else if inner == nil {
				inner = s.at(schema, "additionalProperties")
			}
			s.match(where+"."+name, inner, value)
		}
	case []any:
		kind = "array"
		for _, item := range v {
			s.match(where+"[]", s.at(schema, "items"), item)
		}
	case string:
		kind = "string"
		if _, err := time.Parse(time.RFC3339, v); err != nil && schema["format"] == "date-time" {
			s.t.Errorf("%s: %v", where, err)
		}
	case float64:
		kind = "integer"
	case bool:
		kind = "boolean"
	case nil:
		if schema["nullable"] == true {
			return
		}
	}
	if choices, limited := schema["enum"].([]any); schema["type"] != kind || limited && !slices.Contains(choices, v) {
		s.t.Errorf("%s is %#v, and its schema %v", where, v, schema)
	}
}

func TestOpenAPI(t *testing.T) {
	t.Parallel()
	w := start(t, policy+"budgets: {all: {per: everyone, limit: 1/hour, mode: shadow}}\noverrides: [{application: acme, limits: {idle: 2/hour}}, {person: u1, limits: {reports: 9/year}}, {address: 10.0.0.1, block: true}]")
	s := spec{t: t, seen: map[string]bool{}}
	w.check(yaml.Unmarshal([]byte(w.get("/v1/openapi.yaml").body), &s.root))

	operations := map[string]object{}
	for path := range s.at(s.root, "paths") {
		for method := range s.at(s.root, "paths", path) {
			if method != "parameters" {
				operations[strings.ToUpper(method)+" "+path] = s.at(s.root, "paths", path, method)
			}
		}
	}
	if described, routes := slices.Sorted(maps.Keys(operations)), slices.Sorted(slices.Values(admin.APIRoutes())); !slices.Equal(described, routes) {
		t.Fatalf("openapi.yaml has\n%q\nand the API\n%q", described, routes)
	}

	// Enough happens for every field to appear.
	w.traffic(3, "/", "X-App: acme", "X-User: u1")
	w.traffic(3, "/")
	w.traffic(2, "/reports")
	w.traffic(1, "/", "X-Forwarded-For: 10.0.0.1")
	w.pending("second", "", "u1", "")
	w.moderator("m1")
	w.check(os.WriteFile(w.policyFile, []byte("version: 0"), 0o600))
	w.server.Reload()
	check := func(pattern, status string, a answer) {
		response := s.at(operations[pattern], "responses", status)
		kind, _, _ := strings.Cut(a.Header.Get("Content-Type"), ";")
		content := s.at(response, "content", kind)
		if response == nil || (content == nil) != (a.body == "") {
			t.Errorf("%s: the answer %s in %q is not described", pattern, status, kind)
		} else if strings.HasSuffix(kind, "json") {
			var v any
			a.decode(&v)
			s.match(pattern, s.at(content, "schema"), v)
		}
	}
	for pattern, operation := range operations {
		if marked := operation["x-admin-only"] == true; marked != samples[pattern].adminOnly {
			t.Errorf("%s: x-admin-only = %t", pattern, marked)
		}
		if marked := operation["x-operator"] == true; marked != samples[pattern].operates {
			t.Errorf("%s: x-operator = %t", pattern, marked)
		}
		request, body := w.prepare(pattern)
		check(pattern, "default", w.do(request, body).want(http.StatusUnauthorized))
		check(pattern, strconv.Itoa(samples[pattern].status), w.do(request, body, asAdmin).want(samples[pattern].status))
		if strings.HasSuffix(pattern, "{key}") {
			check("GET /v1/applications/{id}/keys", "200", w.get("/v1/applications/acme/keys"))
		}
	}
	check("GET /v1/usage", "200", w.get("/v1/usage?budget=reports&by=day"))
	check("GET /v1/usage", "200", w.get("/v1/usage?budget=reports&by=model"))
	check("GET /v1/budgets", "200", w.get("/v1/budgets?application=acme"))
	check("POST /v1/overrides", "201", w.do("POST /v1/overrides", `{"person":"u9","block":true}`, asAdmin))
	watched := watchedForNineDays(t)
	exemption, err := watched.Registry.AddOverride(t.Context(), setup, weir.Override{Person: "u2", Exempt: true})
	w.check(err)
	watched.do("DELETE /v1/overrides/"+exemption.ID, "", asAdmin)
	check("GET /v1/shadow", "200", watched.get("/v1/shadow"))
	for field, seen := range s.seen {
		if !seen {
			t.Errorf("no answer has %s", field)
		}
	}
}
