package config

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/policy"
)

const (
	defaultQueueWait = 2 * time.Second
	maxQueueWait     = 5 * time.Minute
	maxWeight        = 1000
)

func (d *decoder) resource(v *yamldoc.Value) (r Resource) {
	if v.Has("max_in_flight") {
		r.Queue.Wait = defaultQueueWait
	} else if v.Has("queue") {
		d.Failf(v.At("queue"), `has no places to wait for: add "max_in_flight: auto", or a number`)
	}
	d.Section(v, "timeout: 10s", yamldoc.Fields{
		"mode":          yamldoc.Into(&r.Shadow, d.either("enforce", "shadow")),
		"timeout":       yamldoc.Into(&r.Timeout, d.DurationOrZero),
		"breaker":       yamldoc.Into(&r.Breaker, d.breaker),
		"max_in_flight": func(v *yamldoc.Value) { r.MaxInFlight, r.AutoInFlight = d.maxInFlight(v) },
		"queue":         func(v *yamldoc.Value) { d.queue(v, &r.Queue) },
		"upstream":      yamldoc.Into(&r.Upstream, d.upstream),
		"host":          yamldoc.Into(&r.UpstreamHost, d.either("caller", "upstream")),
		"headers_env":   yamldoc.Into(&r.HeadersEnv, d.headersEnv),
	})
	// A server that has many sites would give the credential to whichever the caller names.
	r.UpstreamHost = r.UpstreamHost || r.HeadersEnv != nil && !v.Has("host")
	return r
}

func (d *decoder) maxInFlight(v *yamldoc.Value) (places int, auto bool) {
	switch text := d.Text(v); {
	case strings.EqualFold(text, "auto"):
		return 0, true
	case !strings.ContainsAny(text, "0123456789"):
		d.Failf(v, "%s is neither a number nor auto", yamldoc.Quote(text))
		return 0, false
	}
	return d.Positive(v), false
}

func (d *decoder) queue(v *yamldoc.Value, q *Queue) {
	d.Section(v, "wait: 2s", yamldoc.Fields{
		"wait":    yamldoc.Into(&q.Wait, d.DurationOrZero),
		"per":     yamldoc.Into(&q.Per, d.someOf("value.org", d.keyPart)),
		"weights": yamldoc.Into(&q.Weights, yamldoc.Named(d.Decoder, "pro: 4", d.Between(1, maxWeight))),
	})
	if q.Wait > maxQueueWait {
		d.Failf(v.At("wait"), "%v is not a wait that callers would sit through: use up to 5m", q.Wait)
	}
}

// compileQueues makes the keyers of a policy that is otherwise sound.
func (f *File) compileQueues() error {
	var faults []error
	f.QueueKeyers = map[string]*plan.Keyer{}
	for name, r := range f.Resources {
		if r.Queue.Per != nil {
			keyer, err := plan.NewKeyer(policy.Policy(f.Policy), r.Queue.Per, "resources", name, "queue", "per")
			f.QueueKeyers[name], faults = keyer, append(faults, leaves(err)...)
		}
	}
	return errors.Join(faults...)
}

func (d *decoder) headersEnv(v *yamldoc.Value) map[string]string {
	variables := map[string]string{}
	for written, variable := range yamldoc.Named(d.Decoder, "Authorization: PROVIDER_AUTH", d.variable)(v) {
		name := http.CanonicalHeaderKey(written)
		switch _, repeated := variables[name]; {
		case !IsHeaderName(name) || slices.Contains(framingHeaders, name):
			d.Failf(v.At(written), "is not a header that can be set: name one such as Authorization")
		case repeated:
			d.Failf(v, "has %s twice: keep one", name)
		}
		variables[name] = variable
	}
	return variables
}

// checkCredentials keeps an upstream's credential from being lent to strangers by an oversight.
func (d *decoder) checkCredentials(root *yamldoc.Value, f *File) {
	routes := f.Policy.Routes
	if !slices.ContainsFunc(routes, func(r weir.Route) bool { return strings.TrimSpace(r.Match) == "/**" }) {
		routes = append(slices.Clip(routes), weir.Route{})
	}
	failed := map[string]bool{}
	for _, r := range routes {
		resource, category := cmp.Or(r.Resource, "default"), cmp.Or(r.Category, "default")
		if r.Exempt {
			category = ""
		}
		if _, said := f.IdentityRequired(category); f.Resources[resource].HeadersEnv == nil || said || failed[resource] {
			continue
		}
		failed[resource] = true
		which := "the route " + yamldoc.Quote(r.Match)
		if r.Match == "" {
			which = "a request that matches no route"
		}
		d.Failf(root.At("resources", resource, "headers_env"), `would go with %s, whoever sends it: add "identity_required: true" to the policy, or false if that is meant`, which)
	}
}

func (d *decoder) breaker(v *yamldoc.Value) *Breaker {
	b := &Breaker{Failures: 5, Cooldown: 30 * time.Second, MinPrincipals: 3}
	d.Section(v, "failures: 5, cooldown: 30s", yamldoc.Fields{
		"failures":       yamldoc.Into(&b.Failures, d.Positive),
		"cooldown":       yamldoc.Into(&b.Cooldown, d.Duration),
		"min_principals": yamldoc.Into(&b.MinPrincipals, d.Positive),
	})
	return b
}
