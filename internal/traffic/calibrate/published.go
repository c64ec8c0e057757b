package calibrate

import "fmt"

func published() []Published {
	return []Published{
		{Name: "Google Sheets", PerMinute: 60, Scope: "per user"},
		{Name: "GitHub", PerMinute: 83, Scope: "per user"},
		{Name: "Slack", PerMinute: 100, From: 20, Scope: "per workspace and method"},
		{Name: "Shopify", PerMinute: 120, Scope: "per app, with a bucket of 40"},
		{Name: "Stripe", PerMinute: 6_000, Scope: "per account"},
		{Name: "Google Maps", PerMinute: 30_000, Scope: "per project"},
		{Name: "Amazon S3", PerMinute: 330_000, Scope: "per prefix"},
		{Name: "Amazon API Gateway", PerMinute: 600_000, Scope: "per account, with a burst of 5,000"},
	}
}

// Place says where a count per minute stands among the published limits, as in
// "between Shopify (120) and Stripe (6000)".
func Place(perMinute int) string {
	name := func(p Published) string { return fmt.Sprintf("%s (%d)", p.Name, p.PerMinute) }
	all := published()
	for i, p := range all {
		switch {
		case perMinute == p.PerMinute:
			return "level with " + name(p)
		case perMinute < p.PerMinute && i == 0:
			return "below " + name(p)
		case perMinute < p.PerMinute:
			return "between " + name(all[i-1]) + " and " + name(p)
		}
	}
	return "above " + name(all[len(all)-1])
}
