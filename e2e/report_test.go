package e2e

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/browser"
)

// unevenLog has 40 callers who send 21 to 60 requests in a minute, one who sends 200 every day, and three who scan.
func unevenLog(t *testing.T) (path string) {
	var lines strings.Builder
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	minute := func(at time.Time, host, n, status int) {
		for i := range n {
			fmt.Fprintf(&lines, "192.0.2.%d - - [%s] \"GET /things HTTP/1.1\" %d 1\n", host, at.Add(time.Duration(i)*time.Minute/time.Duration(n)).Format("02/Jan/2006:15:04:05 -0700"), status)
		}
	}
	for day := range 3 {
		for i := range 44 {
			switch at := start.AddDate(0, 0, day).Add(time.Duration(i) * 10 * time.Minute); {
			case i < 40:
				minute(at, 1+i, 21+i, 200)
			case i == 40:
				minute(at, 100, 200, 200)
			default:
				minute(at, 160+i, 150, 404)
			}
		}
	}
	path = filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(path, []byte(lines.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeReport(t *testing.T, args ...string) (path, text string) {
	path = filepath.Join(t.TempDir(), "report.html")
	ran := runWeir(t, nil, "", append([]string{"calibrate", "--report", path}, args...)...)
	page, err := os.ReadFile(path)
	if ran.status != 0 || err != nil {
		t.Fatalf("%+v, %v", ran, err)
	}
	return path, string(page)
}

var tighterOffer = regexp.MustCompile(`(?s)It could be tighter</h3><p>(.*?)</p>.*?<pre>(.*?)</pre>`)

func TestATighterLimitRefusesWhatItsOfferSays(t *testing.T) {
	t.Parallel()
	others, _ := filepath.Glob(filepath.Join(testenv.Root(t), "..", "shared", "logs", "*.log.gz")) // none, where they are not here
	for _, log := range append(others, unevenLog(t)) {
		_, page := writeReport(t, log)
		offers := tighterOffer.FindAllStringSubmatch(page, -1)
		if len(offers) == 0 {
			t.Errorf("%s is offered no tighter limit", log)
		}
		for _, offer := range offers {
			policy := filepath.Join(t.TempDir(), "policy.yaml")
			if err := os.WriteFile(policy, []byte(html.UnescapeString(offer[2])), 0o600); err != nil {
				t.Fatal(err)
			}
			ran := runWeir(t, nil, "", "replay", "--policy", policy, log)
			want := "refuses nothing."
			if m := regexp.MustCompile(`([\d,]+ requests?) \(.*\) would be refused, (from [\d,]+) `).FindStringSubmatch(ran.stdout); m != nil {
				want = "refuses " + m[1] + " " + m[2] + " "
			}
			if ran.status != 0 || !strings.Contains(offer[1], want) || strings.Contains(offer[1], "tier") {
				t.Errorf("the offer is %q, and its replay %+v", offer[1], ran)
			}
		}
	}
}

func TestAReportLeadsToEveryoneWhoIsRefused(t *testing.T) {
	t.Parallel()
	tab, policy := browser.Chromium(t).ByKeyboard(), filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(policy, []byte(limited("20/minute")), 0o600); err != nil {
		t.Fatal(err)
	}
	path, _ := writeReport(t, "--policy", policy, unevenLog(t))
	tab.Resize(390, 700)
	tab.Open("file://" + path)
	tab.WantText("That is 44 principals in all, the most refused first", "The next 34")
	tab.Use(".in-force summary")
	const counts = `[...document.querySelectorAll(".in-force tbody tr")].filter(row => row.checkVisibility()).map(row => Number(row.cells[1].innerText))`
	if got := tab.Eval(`(all => all.length === 44 && all.every((n, i) => i === 0 || n <= all[i - 1]))(` + counts + `)`); got != "true" {
		t.Errorf("the rows have %s", tab.Eval(counts))
	}
	tab.Use(".offer summary")
	tab.WantText("overrides:")
	if tab.Eval("document.documentElement.scrollWidth > document.documentElement.clientWidth") == "true" {
		t.Error("the report is wider than a phone")
	}
}
