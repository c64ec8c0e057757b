// Package reporter logs refusals and misconfigurations without flooding the log.
package reporter

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/wire/clientaddr"
)

const (
	// In each quietPeriod a principal's refusal is logged once per category,
	// budget and cause, and at most linesPerPeriod are logged in all.
	quietPeriod    = time.Minute
	linesPerPeriod = 60
	// maxWarnings bounds the peers that are warned about, since anyone can be one.
	maxWarnings = 100
)

// A Reporter logs refusals, would-be refusals and ignored headers without
// flooding the log. A nil *Reporter logs nothing. It is safe for concurrent use.
type Reporter struct {
	log *slog.Logger

	mu       sync.Mutex
	since    time.Time
	logged   [2]map[refusal]bool // apart for shadow, which a flood of real refusals must not hide
	unlogged int

	warnMu sync.Mutex
	warned map[warning]bool
	faults map[string]time.Time // when each was last logged
}

type refusal struct {
	principal        weir.Principal
	category, budget string
	by               weir.Cause
}

type warning struct {
	peer   netip.Addr
	header string
}

// New returns a Reporter that writes to log, or nil if log is.
func New(log *slog.Logger) *Reporter {
	if log == nil {
		return nil
	}
	return &Reporter{log: log, logged: [2]map[refusal]bool{{}, {}}, warned: map[warning]bool{}, faults: map[string]time.Time{}}
}

// Decision logs d if it is news. The line's "unlogged" counts those left out
// since the line before.
func (rep *Reporter) Decision(r *weir.Request, d *weir.Decision) {
	if rep == nil || d.Outcome == weir.Allowed {
		return
	}
	unlogged, ok := rep.admit(d)
	if !ok {
		return
	}
	message := "refused"
	if d.Outcome == weir.WouldRefuse {
		message = "would refuse"
	}
	const maxPath = 256
	rep.log.LogAttrs(context.Background(), slog.LevelInfo, message,
		slog.String("outcome", d.Outcome.String()),
		slog.String("by", d.By.String()),
		slog.String("category", d.Category),
		slog.String("budget", d.Budget),
		slog.String("limit", d.Limit.String()),
		slog.String("principal", d.Principal.String()),
		slog.Any("address", r.Address), // whom the edge counts, when the principal is someone else
		slog.String("method", r.Method),
		slog.String("path", r.Path[:min(len(r.Path), maxPath)]),
		slog.String("retry_after", d.RetryAfter.String()),
		slog.String("request_id", decisionlog.RequestID(r.Header)),
		slog.Int("unlogged", unlogged))
}

func (rep *Reporter) admit(d *weir.Decision) (unlogged int, ok bool) {
	rep.mu.Lock()
	defer rep.mu.Unlock()
	if now := d.Time(); now.Sub(rep.since).Abs() >= quietPeriod {
		rep.since = now
		clear(rep.logged[0])
		clear(rep.logged[1])
	}
	logged := rep.logged[0]
	if d.Outcome == weir.WouldRefuse {
		logged = rep.logged[1]
	}
	key := refusal{d.Principal, d.Category, d.Budget, d.By}
	if len(logged) >= linesPerPeriod || logged[key] {
		rep.unlogged++
		return 0, false
	}
	logged[key] = true
	unlogged, rep.unlogged = rep.unlogged, 0
	return unlogged, true
}

// ClientAddress returns the address that a request from peer is counted under, and
// warns if a peer that is not trusted claims another.
func (rep *Reporter) ClientAddress(p *weir.Policy, peer netip.Addr, h http.Header) netip.Addr {
	addr, ignored := clientaddr.Of(p, peer, h)
	if ignored {
		rep.Untrusted(peer, clientaddr.HeaderOf(p), "trusted_proxies")
	}
	return addr
}

// Untrusted warns, once, that peer sends a header which is not believed
// because the peer is missing from a field of the policy.
func (rep *Reporter) Untrusted(peer netip.Addr, header, field string) {
	if rep == nil {
		return
	}
	key := warning{peer, header}
	rep.warnMu.Lock()
	due := len(rep.warned) < maxWarnings && !rep.warned[key]
	if due {
		rep.warned[key] = true
	}
	rep.warnMu.Unlock()
	if due {
		rep.log.Warn("ignoring a header from an untrusted peer", "peer", peer.String(), "header", header,
			"fix", "if "+peer.String()+" is your proxy, add it to "+field)
	}
}

// Misconfigured warns of a fault in how peer asks for decisions, at most once
// in a quietPeriod. message must be one of a fixed few.
func (rep *Reporter) Misconfigured(peer netip.Addr, message, fix string) {
	if rep == nil {
		return
	}
	rep.warnMu.Lock()
	due := time.Since(rep.faults[message]) >= quietPeriod
	if due {
		rep.faults[message] = time.Now()
	}
	rep.warnMu.Unlock()
	if due {
		rep.log.Warn(message, "peer", peer.String(), "fix", fix)
	}
}
