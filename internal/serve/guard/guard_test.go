package guard

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// principal reads a person, APPLICATION/PERSON, or an address.
func principal(text string) weir.Principal {
	if address, err := netip.ParseAddr(text); err == nil {
		return weir.Principal{Address: address}
	}
	if application, person, ok := strings.Cut(text, "/"); ok {
		return weir.Principal{Application: application, Person: person}
	}
	return weir.Principal{Person: text}
}

// A step is "SECOND PRINCIPAL ACTION". The action is ok, fail, 501 or gone for a whole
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
		"1 has no circuit for each":        {one, "0 a fail, 0 b ok, 0 a fail, 0 b ok, 0 a 501, 0 a 501, 0 b 30s"},

		"one principal opens its own":             {two, "0 a fail, 0 b ok, 1 a fail, 1 a 30s, 1 b ok, 31 a fail, 32 a 29s, 61 a ok, 61 a fail, 61 a ok"},
		"its own success ends its run":            {two, "0 a fail, 0 a ok, 0 a fail, 0 a ok"},
		"it sends one probe at a time":            {two, "0 a fail, 0 a fail, 30 a start, 30 a 1s, 30 b ok"},
		"enough principals open it for all":       {two, "0 a fail, 0 a fail, 5 b fail, 5 c 30s, 5 a 30s"},
		"a failed probe keeps out only its own":   {two, "0 a fail, 0 b fail, 30 a fail, 31 a 29s, 31 c ok, 31 d ok"},
		"so does one that hangs":                  {two, "0 a fail, 0 b fail, 30 a start, 30 a 1s, 30 c ok"},
		"enough failed probes open it again":      {two, "0 a fail, 0 b fail, 30 c fail, 35 d fail, 35 e 30s"},
		"probes are no more than that":            {two, "0 a fail, 0 b fail, 30 c start, 30 d fail, 30 e 1s"},
		"a slow probe still closes it":            {two, "0 a fail, 0 b fail, 30 c start, 60 d start, 60 e start, 61 c end-ok, 61 f ok"},
		"501s open only their own":                {two, "0 a 501, 0 b 501, 0 a 501, 0 b 501, 0 a 30s, 0 c ok"},
		"a person is one through any application": {two, "0 x/a fail, 0 y/a fail, 0 a fail, 0 b ok"},
		"an application's people are several":     {two, "0 x/a fail, 0 x/b fail, 0 c 30s"},
		"an IPv6 site is one":                     {two, "0 2001:db8:1:1:: fail, 0 2001:db8:1:2:: fail, 0 2001:db8:1:3:: fail, 0 2001:db8:2:: fail, 0 c 30s"},
		"addresses are several":                   {two, "0 192.0.2.1 fail, 0 192.0.2.2 fail, 0 c 30s"},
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
				pass, refusal = g.Admit(&c.resource, principal(person), now)
			}
			if want, _ := time.ParseDuration(action); refusal.RetryAfter != want {
				t.Errorf("%s: at %q the refusal is %+v", name, step, refusal)
				break
			}
			if result, ends := map[string]Result{"ok": Healthy, "fail": Failed, "501": Unsupported, "gone": Unknown}[action]; ends {
				pass.Report(result, now)
			} else if action == "start" {
				running[person] = pass
			}
		}
	}
}

func TestAFloodOfPrincipalsIsBounded(t *testing.T) {
	r := &config.Resource{Breaker: &config.Breaker{Failures: 1, Cooldown: time.Hour, MinPrincipals: 3}}
	now := time.Unix(1000, 0)
	var g Guard
	refused := func(person string) bool {
		pass, refusal := g.Admit(r, weir.Principal{Person: person}, now)
		if refusal == (Refusal{}) {
			pass.Report(Unsupported, now)
		}
		return refusal != Refusal{}
	}
	refused("away")
	refused("persistent")
	for i := range 3 * maxPrincipals {
		if refused(fmt.Sprint(i)) {
			t.Fatalf("stranger %d was refused", i)
		}
		if i%1000 == 0 && !refused("persistent") {
			t.Fatalf("%d strangers pushed out a principal who keeps calling", i)
		}
	}
	if listed := g.Status(r, now).OpenPrincipals; listed != maxPrincipals || g.own.Len() != maxPrincipals {
		t.Errorf("%d circuits are listed and %d indexed, want %d", listed, g.own.Len(), maxPrincipals)
	}
	if refused("away") {
		t.Error("the principal who was away longest was kept")
	}
}
