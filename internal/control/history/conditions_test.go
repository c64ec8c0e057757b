package history

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/config"
)

func TestAReviewStartsAgainOnlyIfItsConditionsChange(t *testing.T) {
	const policy = `version: 1
mode: shadow
edge: {limit: 10/hour}
identity: [{header: {person: X-User, values: {org: X-Org}, from: [127.0.0.1]}}]
categories:
  search: {limit: 15/hour, tiers: {pro: 50/hour}}
  other: {limit: 20/hour}
budgets:
  organization: {per: value.org, limit: 30/hour, categories: [search]}
  elsewhere: {per: everyone, limit: 40/hour, categories: [other]}
routes:
  - {match: /search/cheap, category: other}
  - {match: /search/**, category: search, cost: 1}
  - {match: /last, category: other}
# more
`
	idOfSearch := func(text string) string {
		file, err := config.Parse("policy.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range Watches(file) {
			if w.Category == "search" {
				return w.ID()
			}
		}
		return ""
	}
	for _, c := range []struct {
		from, to    string
		startsAgain bool
	}{
		{"10/hour", "1000/hour", true},
		{"edge: {limit: 10/hour}", "", true},
		{"10/hour", "10/hour, mode: off", true},
		{"30/hour", "31/hour", true},
		{"per: value.org", "per: value.org, when_missing: skip", true},
		{"15/hour", "15/hour, wait: 1s", true},
		{"cost: 1", "cost: 5", true},
		{"/search/cheap", "/search/free", true},
		{"X-User", "X-Account", true},
		{"# more", "identity_required: true", true},
		{"# more", "trusted_proxies: [10.0.0.0/8]", true},
		{"# more", "assign: {pro: [{person: u1}]}", true},
		{"# more", "overrides: [{person: u1, exempt: true}]", true},
		{"# more", "overrides: [{person: u1, limits: {search: 99/hour}}]", true},

		{"10/hour", "10 per hour, mode: enforce", false},
		{"30/hour", "30/hour, mode: enforce", false},
		{"30/hour", "30/hour, trial: 5/hour", false},
		{"20/hour", "21/hour", false},
		{"40/hour", "41/hour", false},
		{"/last", "/later", false},
		{", cost: 1", "", false},
		{"# more", "overrides: [{person: u1, limits: {other: 99/hour}}]", false},
		{"# more", "timezone: Asia/Tokyo", false},
	} {
		if got := idOfSearch(strings.Replace(policy, c.from, c.to, 1)) != idOfSearch(policy); got != c.startsAgain {
			t.Errorf("with %q for %q, starting again is %t", c.to, c.from, got)
		}
	}
}
