package notice

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/periodic"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// warnAt is the share of a quota that brings a warning.
const warnAt = 0.8

// Quota is told what a key has been served of a quota, soon after each of its requests.
func (o *Outbox) Quota(q ledger.QuotaUse) {
	if float64(q.Used) >= warnAt*float64(q.Limit.Count) && q.Used > 0 {
		o.addQuota(config.QuotaWarning, q, fmt.Sprint("has used ", q.Used, " of"))
	}
	if q.Used >= int64(q.Limit.Count) && q.Used > 0 {
		o.addQuota(config.QuotaSpent, q, "has spent all of")
	}
}

func (o *Outbox) addQuota(kind string, q ledger.QuotaUse, has string) {
	ends := q.Ends.Round(time.Minute).UTC()
	// The limit is in the name, so a quota that is raised is warned of afresh.
	o.add(kind, fmt.Sprint(q.Budget, " ", q.Limit, " ", ends.Unix(), " ", database.KeyQuery(q.Key)), nil, ends, func() (string, map[string]any) {
		return fmt.Sprintf("%v %s its quota of %v in %s, which turns on %s UTC.", q.Key, has, q.Limit, q.Budget, ends.Format("2 January at 15:04")),
			map[string]any{"budget": q.Budget, "parts": database.KeyParts(q.Key), "limit": q.Limit.String(), "used": q.Used, "resets_at": ends}
	})
}

// Record reads a request's, for its refusal.
func (o *Outbox) Record(r *weir.Record) {
	d := &r.Decision
	if r.Kind != weir.Requested || d.By != weir.ByLimit && d.By != weir.ByTrial || len(*o.receivers.Load()) == 0 {
		return
	}
	who := weir.Key{Application: d.Principal.Application, Person: d.Principal.Person, Address: d.Principal.Address}
	budget, key := d.Category, who
	for _, b := range r.Budgets {
		if b.Kind == weir.NamedBudget && b.Budget == d.Budget {
			budget, key = b.Budget, b.Key
		}
	}
	// Costly requests can be refused short of the whole quota. A shorter wait is for reserves that may come back.
	used := int64(d.Limit.Count - d.Remaining)
	if d.Outcome == weir.Refused && d.Limit.Kind == weir.Quota && d.RetryAfter > time.Second && float64(used) >= warnAt*float64(d.Limit.Count) {
		o.addQuota(config.QuotaSpent, ledger.QuotaUse{Budget: budget, Key: key, Limit: d.Limit, Used: used, Ends: d.Time().Add(d.RetryAfter)}, "is being refused by")
	}
	if who.Application+who.Person == "" {
		return
	}
	hour := r.Time.UTC().Truncate(time.Hour)
	o.add(config.CallerRefused, strconv.FormatInt(hour.Unix(), 10)+strconv.Quote(who.Application)+who.Person, &d.Tier, hour.Add(2*time.Hour), func() (string, map[string]any) {
		was := "was"
		if d.Outcome == weir.WouldRefuse {
			was = "would have been"
		}
		return fmt.Sprintf("%v %s refused by %v in %s.", d.Principal, was, d.Limit, budget),
			map[string]any{"budget": budget, "parts": database.KeyParts(key), "principal": d.Principal, "tier": d.Tier, "limit": d.Limit.String(), "outcome": d.Outcome}
	})
}

// BreakerOpened is told when a resource's opens for everybody. Each node has its own, and those that open together get one notice.
func (o *Outbox) BreakerOpened(resource string, cooldown time.Duration) {
	opening := time.Now().Truncate(cooldown)
	o.add(config.BreakerOpen, fmt.Sprint(opening.UnixMilli(), " ", resource), nil, opening.Add(cooldown), func() (string, map[string]any) {
		return fmt.Sprintf("The resource %s is failing. Its breaker is open, so its requests get 503 for %v.", resource, cooldown), map[string]any{"resource": resource}
	})
}

// WatchVerifications follows the audit trail until ctx ends.
func (o *Outbox) WatchVerifications(ctx context.Context, reg *registry.Registry) {
	// It starts a little way back, for what a node recorded just before it stopped.
	since, after := time.Now().Add(-10*time.Minute), int64(0)
	for range periodic.Ticks(ctx, every) {
		if !o.wants(config.VerificationAsked) && !o.wants(config.VerificationDecided) {
			since = time.Now()
			continue
		}
		entries, latest, err := reg.VerificationSteps(ctx, after, since)
		if err != nil {
			continue // Run logs an outage
		}
		after = latest
		for _, e := range entries {
			kind, step := config.VerificationDecided, strings.TrimPrefix(e.Action, "verification.")
			if step == "request" {
				kind = config.VerificationAsked
			}
			o.add(kind, strconv.FormatInt(e.ID, 10), nil, e.Time.Add(time.Hour), func() (string, map[string]any) {
				return fmt.Sprintf("%q: %s %s.", e.Application, e.Actor, registry.Entry{Action: e.Action}.Did()),
					map[string]any{"parts": database.KeyParts(weir.Key{Application: e.Application}), "actor": e.Actor, "action": step}
			})
		}
	}
}

// WatchLimits looks for stale ones until ctx ends. Calibrating is much work, so one node of the fleet does it each hour.
func (o *Outbox) WatchLimits(ctx context.Context, find func(context.Context) (*calibrate.Result, error)) {
	var done time.Time
	for range periodic.Ticks(ctx, every) {
		hour, claimed := time.Now().UTC().Truncate(time.Hour), 0
		if hour.Equal(done) || !o.wants(config.LimitStale) {
			continue
		}
		if o.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
			return tx.Each(ctx, database.Into(&claimed), insertRow+`NOTHING RETURNING 1`, "", fmt.Sprint(hour.Unix()), config.LimitStale, "", 0, hour.Add(time.Hour).UnixMilli(), sent, "", 0, 0)
		}) != nil {
			continue // Run logs an outage
		}
		done = hour
		if claimed == 0 {
			continue
		}
		if result, err := find(ctx); err == nil {
			o.addStale(result, hour.Truncate(24*time.Hour))
		} else if !errors.Is(err, calibrate.ErrNoDemand) && ctx.Err() == nil {
			o.log.Warn("the limits could not be checked against the demand", "error", err)
		}
	}
}

func (o *Outbox) addStale(result *calibrate.Result, day time.Time) {
	for _, f := range result.Findings() {
		if f.Stale == nil {
			continue
		}
		o.add(config.LimitStale, fmt.Sprintf("%d %q %s", day.Unix(), f.Budget, f.Tier), nil, day.Add(24*time.Hour), func() (string, map[string]any) {
			return fmt.Sprintf("The limit of %s is too %s. %s weir recommends %s.", strings.TrimSuffix(f.Budget+" for "+f.Tier, " for "), f.Stale.Kind, f.Stale.Reason, f.Recommended),
				map[string]any{"budget": f.Budget, "tier": f.Tier, "kind": f.Stale.Kind, "limit": f.Current, "recommended": f.Recommended}
		})
	}
}
