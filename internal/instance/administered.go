package instance

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/notice"
)

// administered is an Instance as an [admin.Node].
type administered struct{ *Instance }

func (in administered) HasPolicy() bool { return in.node.HasPolicy() }

func (in administered) IsCurrent(file *config.File) bool { return in.node.IsCurrent(file) }

func (in administered) Policy() (*config.File, *weir.Limiter) {
	s := in.node.Snapshot()
	return s.File, s.Limiter
}

func (in administered) Status(keys int) admin.Status {
	s := admin.Status{
		Node: in.opts.Node.Name, Version: in.opts.Node.Version,
		Store: admin.Health{Kind: "memory", Available: true}, Database: admin.Health{Kind: "off"},
		PolicyLoadedAt: in.node.Snapshot().LoadedAt.UTC(), Resources: []admin.Resource{}, FailingReceivers: []notice.Status{},
	}
	if stats, shared := in.node.StoreStats(); shared {
		s.Store = admin.Health{Kind: "Redis", Available: stats.Available}
		s.Fallbacks, s.LastFallback, s.Backlog = stats.Failures, in.node.LastFallback().UTC(), in.node.Snapshot().Limiter.Stats().Backlog
	}
	if in.db != nil {
		s.Database = admin.Health{Kind: in.db.Kind(), Available: in.Registry.Available()}
		s.FailingReceivers = in.outbox.Statuses()
	}
	if err := in.node.ReloadFault(); err != nil {
		s.ReloadError = err.Error()
	}
	for _, r := range in.server.Resources(keys) {
		shown := admin.Resource{
			Name: r.Name, Breaker: string(r.Breaker), InFlight: r.InFlight, Shadow: r.Settings.Shadow,
			Places: r.Queue.Places, Auto: r.Settings.AutoInFlight, Queued: r.Queue.Waiting, Keys: r.Queue.Keys, Busiest: []admin.ResourceUse{},
		}
		for _, use := range r.Queue.Busiest {
			shown.Busiest = append(shown.Busiest, admin.ResourceUse{Key: use.Key, InFlight: use.Running, Queued: use.Waiting, Waited: use.Waited.Round(time.Millisecond).Seconds()})
		}
		s.Resources = append(s.Resources, shown)
	}
	return s
}
