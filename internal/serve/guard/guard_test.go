package guard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// A step is "SECOND PERSON ACTION". The action is ok, fail or gone for a whole
// request; start for one that a later end-ok or end-fail ends; or the wait that
// a refusal gives, such as 30s.
func TestTimelines(t *testing.T) {
	breaker := func(principals int) *config.Breaker {
		return &config.Breaker{Failures: 2, Cooldown: 30 * time.Second, MinPrincipals: principals}
	}
	one, two := config.Resource{Breaker: breaker(1)}, config.Resource{Breaker: breaker(2)}
	for name, c := range map[string]struct {
		resource config.Resource
		steps    string
	}{
		"opens, and closes after a probe":  {one, "0 a fail, 1 a fail, 1 b 30s, 20 b 11s, 31 b ok, 31 a fail, 31 a ok"},
		"failures must be in a row":        {one, "0 a fail, 0 a ok, 0 a fail, 0 a gone, 0 a fail, 0 a 30s"},
		"one probe at a time":              {one, "0 a fail, 0 a fail, 30 a start, 31 b 1s, 32 a end-fail, 33 b 29s"},
		"a cancelled probe frees its slot": {one, "0 a fail, 0 a fail, 30 a gone, 30 b start, 30 a 1s"},
		"a hanging probe is given up":      {one, "0 a fail, 0 a fail, 30 a start, 59 b 1s, 60 b ok, 61 a end-fail, 61 b fail, 61 b ok"},
		"a straggler is not the probe":     {one, "0 c start, 0 a fail, 0 a fail, 5 c end-ok, 5 b 25s"},
		"one caller cannot open it":        {two, "0 a fail, 0 a fail, 0 a fail, 0 b fail, 0 c 30s"},
		"nor keep it open":                 {two, "0 a fail, 0 b fail, 30 a fail, 60 a 30s, 61 b ok, 61 a ok"},
		"in flight":                        {config.Resource{MaxInFlight: 2}, "0 a start, 0 b start, 0 c 1s, 1 a end-fail, 1 c fail, 1 c ok"},
	} {
		var g Guard
		running := map[string]Pass{}
		for step := range strings.SplitSeq(c.steps, ", ") {
			var second int64
			var person, action string
			if _, err := fmt.Sscan(step, &second, &person, &action); err != nil {
				t.Fatal(err)
			}
			now := time.Unix(1000+second, 0)
			action, ending := strings.CutPrefix(action, "end-")
			pass, refusal := running[person], Refusal{}
			if !ending {
				pass, refusal = g.Admit(&c.resource, &weir.Principal{Person: person}, now)
			}
			if want, _ := time.ParseDuration(action); refusal.RetryAfter != want {
				t.Errorf("%s: at %q the refusal is %+v", name, step, refusal)
				break
			}
			if result, ends := map[string]Result{"ok": Healthy, "fail": Failed, "gone": Unknown}[action]; ends {
				pass.Report(result, now)
				pass.Release()
			} else if action == "start" {
				running[person] = pass
			}
		}
	}
}
