package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const watchedPolicy = `version: 1
algorithm: fixed-window
categories:
  default: {limit: 3/hour}
  search: {limit: 1/hour, mode: shadow}
budgets:
  everyone: {limit: 100/hour, per: [address]}
routes:
  - {match: /search, category: search}
resources: {default: {timeout: 1m, max_in_flight: 10}}
`

const watchedRules = `domain: shop
descriptors:
  - {key: open, rate_limit: {unit: day, requests_per_unit: 100}}
  - {key: closed, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: day, requests_per_unit: 0}}
`

// scraping starts a Prometheus that scrapes g and loads the shipped alert rules, less the
// time that each must last. It returns a function that gives a query's values.
func scraping(t *testing.T, g *gateway) func(query string) []string {
	t.Helper()
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	rules, err := os.ReadFile(filepath.Join(testenv.Root(t), "deploy", "alerts.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "alerts.yaml"), regexp.MustCompile(`(?m)^ +for: \d+[mh]$`).ReplaceAll(rules, nil), 0o600); err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf(`global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yaml]
scrape_configs: [{job_name: limiter, static_configs: [{targets: [%q]}]}]
`, g.listener("admin"))
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(testenv.Program(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr)
	cmd.Dir = dir
	testenv.Start(t, cmd).WaitFor("Server is ready")
	return func(query string) (values []string) {
		t.Helper()
		a := g.do(http.MethodGet, "http://"+addr, "/api/v1/query?query="+url.QueryEscape(query))
		var body struct {
			Data struct{ Result []struct{ Value [2]any } }
		}
		if err := json.Unmarshal([]byte(a.body), &body); err != nil || a.status != http.StatusOK {
			t.Fatalf("%s: %s", query, a.body)
		}
		for _, series := range body.Data.Result {
			values = append(values, fmt.Sprint(series.Value[1]))
		}
		return values
	}
}

// readBoard returns what each panel of the shipped dashboard shows, and the queries that have no data.
func readBoard(t *testing.T, g *gateway, query func(string) []string) (shown map[string]string, empty []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "deploy", "grafana", "weir.json"))
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil {
		t.Fatal(err)
	}

	variables := strings.NewReplacer("$job", "limiter", "$instance", g.listener("admin"), "$__rate_interval", "1h")
	legendLabel := regexp.MustCompile(`{{(\w+)}}`)
	shown = map[string]string{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expr := variables.Replace(target.Expr)
			values := query(expr)
			if len(values) == 0 {
				empty = append(empty, expr)
				continue
			}
			shown[panel.Title] += strings.Join(values, " ")
			for _, label := range legendLabel.FindAllStringSubmatch(target.LegendFormat, -1) {
				if len(query(fmt.Sprintf(`(%s) unless on (%s) vector(0)`, expr, label[1]))) == 0 {
					t.Errorf("%s: no series has the legend's label %s", panel.Title, label[1])
				}
			}
		}
	}
	for title, want := range map[string]string{"Policy file": "1", "Store": "1", "Database": "1"} {
		if shown[title] != want {
			t.Errorf("%s shows %q, want %s", title, shown[title], want)
		}
	}
	for _, title := range []string{"Refused", "Would be refused"} {
		if !strings.HasPrefix(shown[title], "0.") {
			t.Errorf("%s shows %q, want a share between 0 and 1", title, shown[title])
		}
	}
	return shown, empty
}

// awaitScrape waits until Prometheus knows of so many decisions. A rate needs a scrape on each side of the traffic.
func awaitScrape(t *testing.T, query func(string) []string, decisions string) {
	t.Helper()
	testenv.Eventually(t, "a scrape", func() bool { return strings.Join(query("sum(weir_decisions_total)"), "") == decisions })
}

func TestGrafanaDashboard(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	g := start(t, setup{policy: watchedPolicy})
	query := scraping(t, g)
	send := func(total string, paths ...string) {
		for _, path := range paths {
			g.get(path)
		}
		awaitScrape(t, query, total)
	}
	send("6", "/", "/", "/", "/", "/search", "/search")
	send("13", "/", "/", "/", "/", "/search", "/search", "/search")

	_, empty := readBoard(t, g, query)
	for _, expr := range empty {
		if !strings.Contains(expr, "weir_envoy_") {
			t.Errorf("no data for %s", expr)
		}
	}
}

func TestGrafanaAndAlertsWithEnvoysFiles(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	rules := filepath.Join(t.TempDir(), "shop.yaml")
	if err := os.WriteFile(rules, []byte(watchedRules), 0o600); err != nil {
		t.Fatal(err)
	}
	g := start(t, setup{args: slices.Concat(checkArgs, []string{"--policy=", "--upstream=", "--envoy-config", rules})})
	query := scraping(t, g)
	for _, total := range []string{"3", "6"} {
		for _, key := range []string{"open", "closed", "trial"} {
			g.send("POST", "http://"+g.listener("check")+"/json", `{"domain":"shop","descriptors":[{"entries":[{"key":"`+key+`"}]}]}`)
		}
		awaitScrape(t, query, total)
	}

	shown, empty := readBoard(t, g, query)
	for _, expr := range empty {
		if !regexp.MustCompile(`weir_(upstream|resource|budget)_`).MatchString(expr) { // which only a gateway or a policy has
			t.Errorf("no data for %s", expr)
		}
	}
	if times := shown["Time to decide"]; strings.HasPrefix(times, "NaN") {
		t.Errorf("Time to decide shows %s", times)
	}

	awaitAlerts := func(want, unwanted string) {
		t.Helper()
		firing := func(names string) int { return len(query(`ALERTS{alertstate="firing",alertname=~"` + names + `"}`)) }
		testenv.Eventually(t, want, func() bool { return firing(want) == 2 && firing(unwanted) == 0 })
	}
	awaitAlerts("WeirRefusingMany|WeirShadowWouldRefuse", "WeirDown|WeirAbsent")
	g.stop()
	awaitAlerts("WeirDown|WeirAbsent", "WeirStoreUnavailable")
}
