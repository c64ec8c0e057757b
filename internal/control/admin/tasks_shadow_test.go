//go:build unix

package admin_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/weir/weir/internal/testenv"
)

const behindAnEdge = `version: 1
mode: shadow
edge: {limit: 10/hour}
categories:
  default:
    limit: 15/hour
`

const threeInShadow = `version: 1
mode: shadow
categories:
  default:
    limit: 5/minute
  exports:
    limit: 5/minute
  reports:
    limit: 5/minute
`

var shadowTasks = map[string]task{
	"a review starts again":          {behindAnEdge, reviewStartsAgain},
	"one edit after another":         {threeInShadow, oneEditAfterAnother},
	"everyone affected can be found": {callerPolicy + "categories: {default: {limit: 0/hour, mode: shadow}}", everyoneAffected},
}

func reviewStartsAgain(p *person) {
	p.traffic(30, "/")
	p.visit("/shadow", "default cannot tell", "up to 20 requests for the edge")
	for _, edge := range []string{"edge: {limit: 1000/hour, mode: enforce}", ""} {
		p.reload(strings.Replace(behindAnEdge, "edge: {limit: 10/hour}", edge, 1))
		p.Reload()
		p.sees("default no traffic yet", "This review started again", "it would have refused none of 10 requests")
		p.WantNoText("Nobody would have been refused", "default safe to enforce")
	}
	p.traffic(20, "/")
	p.Reload()
	p.sees("default would refuse callers", "15 of 20 requests")
}

func oneEditAfterAnother(p *person) {
	card := func(n int, link string) string {
		return fmt.Sprintf("#reviews .card:nth-of-type(%d) a[href*='as=%s']", n, link)
	}
	freeze := func() { // as stale as a page that is paused
		p.Eval(`document.querySelectorAll("[data-live]").forEach(part => part.removeAttribute("data-live"))`)
	}
	p.visit("/shadow")
	freeze()
	stalePatch := p.Download(card(3, "patch"))
	p.reload(p.read(p.Download(card(1, "file"))))

	p.Clipboard()
	p.Use(card(2, "text"))
	p.AwaitText("Copied")
	want := strings.Replace(threeInShadow, "5/minute\n", "5/minute\n    mode: enforce\n", 2)
	if got := p.get(p.Eval(`document.querySelector("` + card(2, "text") + `").getAttribute("href")`)).body; got != want || p.Clipboard() != want {
		p.t.Fatalf("the second edit is\n%s\nand the clipboard has\n%s", got, p.Clipboard())
	}
	p.reload(want)

	// A patch applies to the file that it was made from, and to no other.
	patch := func(path string) error {
		return exec.Command(testenv.Program(p.t, "patch"), "--forward", "--batch", p.policyFile, path).Run()
	}
	if patch(stalePatch) == nil || p.read(p.policyFile) != want {
		p.t.Errorf("a stale patch has made\n%s", p.read(p.policyFile))
	}
	p.check(patch(p.Download(card(3, "patch"))))
	p.server.Reload()
	p.get("/shadow").want(http.StatusOK, "Nothing is in shadow")

	// No link gives an edit of another file than the one that is saved, or of other limits than it showed.
	p.check(os.WriteFile(p.policyFile, []byte(threeInShadow+"teirs: {}\n"), 0o600))
	p.Follow(card(1, "text"))
	p.sees("The policy file is not the policy in force")
	p.reload(threeInShadow)
	p.reload(threeInShadow + "teirs: {}\n")
	p.FollowText("Go back")
	p.sees("Mend the policy file first")
	p.WantNoText("Download")
	p.reload(threeInShadow)
	p.Reload()
	freeze()
	p.reload(strings.Replace(threeInShadow, "5/minute", "1/minute", 1))
	p.Follow(card(1, "file"))
	p.sees("no longer the one that the page showed")
}

func everyoneAffected(p *person) {
	for i := range 55 {
		for range 1 + i/54 {
			p.wantRequest(http.StatusOK, fmt.Sprintf("X-User: u%02d", i))
		}
	}
	p.traffic(0, "/")
	p.visit("/shadow", "Principals affected 55")
	p.FollowText("49 others")
	p.sees("1 to 50 of 55 callers, the most refused first")
	if first := p.Eval(`document.querySelector("tbody a").innerText`); first != "u54" {
		p.t.Errorf("%s is first", first)
	}
	p.FollowText("Next")
	p.sees("51 to 55 of 55 callers")
	p.FollowText("u53")
	p.sees("in shadow it would be refused by the budget “default”")
}
