package cli

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestServeFlagsAreVariablesAndDocumented(t *testing.T) {
	doc, err := os.ReadFile("../../docs/gateway.md")
	if err != nil {
		t.Fatal(err)
	}
	var flags int
	for _, command := range newParser().Model.Children {
		if command.Name != "serve" {
			continue
		}
		for _, flag := range command.Flags {
			flags++
			if want := []string{"WEIR_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}; !reflect.DeepEqual(flag.Envs, want) {
				t.Errorf("--%s has variables %v, want %v", flag.Name, flag.Envs, want)
			}
			if !strings.Contains(string(doc), "`--"+flag.Name+"`") {
				t.Errorf("--%s is not in docs/gateway.md", flag.Name)
			}
		}
	}
	if flags == 0 {
		t.Error("serve has no flags")
	}
}

func TestServeRefusesToStart(t *testing.T) {
	const limit, upstream = "--limit 1/s ", "--upstream http://127.0.0.1:3000 "
	missing := t.TempDir() + "/missing/"
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{upstream, exitUsage, "--policy"},
		{limit, exitUsage, "--upstream"},
		{limit + upstream + "--policy p.yaml", exitUsage, "not both"},
		{upstream + "--policy p.yaml --algorithm fixed-window", exitUsage, "--algorithm"},
		{upstream + "--limit 1/fortnight", exitUsage, "fortnight"},
		{limit + upstream + "--algorithm leaky", exitUsage, "leaky"},
		{limit + "--upstream localhost:3000", exitUsage, "http://"},
		{limit + upstream + "--listen 8080", exitUsage, ":8080"},
		{limit + upstream + "--tls-cert c.pem", exitUsage, "--tls-key"},
		{limit + upstream + "--max-principals 0", exitUsage, "at least 1"},
		{limit + upstream + "--drain-delay=-1s", exitUsage, "negative"},
		{limit + upstream + "--log-level loud", exitUsage, "loud"},
		{upstream + "--policy " + missing + "p.yaml", exitFailure, "p.yaml"},
		{limit + upstream + "--decision-log " + missing + "d", exitFailure, "decision log"},
		{limit + upstream + "--tls-cert " + missing + "c --tls-key " + missing + "k", exitFailure, "certificate"},
	} {
		var stderr strings.Builder
		args := strings.Fields("serve --listen 127.0.0.1:0 --admin-listen off --database off " + c.args)
		if status := Run(t.Context(), args, Env{Stderr: &stderr}); status != c.status || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("%s: status %d, %q; want %d and %q", c.args, status, stderr.String(), c.status, c.want)
		}
	}
}
