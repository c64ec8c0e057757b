package config

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir/internal/config/yamldoc"
)

// The types of notice.
const (
	QuotaWarning        = "quota.warning"
	QuotaSpent          = "quota.spent"
	CallerRefused       = "caller.refused"
	LimitStale          = "limit.stale"
	BreakerOpen         = "breaker.open"
	VerificationAsked   = "verification.asked"
	VerificationDecided = "verification.decided"
)

var noticeTypes = []string{QuotaWarning, QuotaSpent, CallerRefused, LimitStale, BreakerOpen, VerificationAsked, VerificationDecided}

const maxReceivers = 16

// A Notify is one entry under notify.
type Notify struct {
	URLEnv, SecretEnv string
	Events            []string
	// Tiers are those whose callers' refusals it is told of, or nil for all.
	Tiers []string
}

// A Receiver is a Notify with its secrets.
type Receiver struct {
	Notify
	URL    string
	Secret []byte // nil if its notices are not signed
}

func (d *decoder) notify(v *yamldoc.Value) (all []Notify) {
	if len(v.Children) > maxReceivers {
		d.Failf(v, "there are %d, and the most is %d", len(v.Children), maxReceivers)
	}
	yamldoc.List(d.Decoder, "{url_env: HOOK_URL, secret_env: HOOK_SECRET}", func(v *yamldoc.Value) Notify {
		n := Notify{Events: noticeTypes}
		d.Section(v, "url_env: HOOK_URL", yamldoc.Fields{
			"url_env":    yamldoc.Into(&n.URLEnv, d.variable),
			"secret_env": yamldoc.Into(&n.SecretEnv, d.variable),
			"events":     yamldoc.Into(&n.Events, d.someOf(QuotaWarning, yamldoc.OneOf(d.Decoder, noticeTypes))),
			"tiers":      yamldoc.Into(&n.Tiers, d.someOf("pro", d.Text)),
		})
		d.Require(v, "url_env", "name the variable that has the receiver's URL, which is a secret")
		switch {
		case slices.ContainsFunc(all, func(other Notify) bool { return other.URLEnv == n.URLEnv }):
			d.Failf(v.At("url_env"), "%s is listed twice: put all of its events in one entry", n.URLEnv)
		case v.Has("tiers") && !slices.Contains(n.Events, CallerRefused):
			d.Failf(v.At("tiers"), "narrows only %s: add that to events, or remove it", CallerRefused)
		}
		all = append(all, n)
		return n
	})(v)
	return all
}

// Receivers reads the variables that the policy's Notify names. Its error shows no value.
func (f *File) Receivers(getenv func(string) string) (all []Receiver, err error) {
	for i, n := range f.Notify {
		r := Receiver{Notify: n, URL: strings.TrimSpace(getenv(n.URLEnv))}
		if u, err := url.Parse(r.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return nil, fmt.Errorf("notify[%d].url_env: the variable %s is empty, or is not an http:// or https:// URL", i, n.URLEnv)
		}
		if n.SecretEnv != "" {
			r.Secret, err = base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(getenv(n.SecretEnv)), "whsec_"))
			if err != nil || len(r.Secret) == 0 {
				return nil, fmt.Errorf(`notify[%d].secret_env: the variable %s is empty, or is not base64: "openssl rand -base64 32" makes a secret`, i, n.SecretEnv)
			}
		}
		all = append(all, r)
	}
	return all, nil
}
