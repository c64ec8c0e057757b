package node

import (
	"time"

	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/redisstore"
)

// backlogPatience is how long a node that stops gives Redis to take its backlog.
const backlogPatience = 3 * time.Second

func (n *Node) openStores() *stores.Stores {
	opts := stores.Options{Principals: n.opts.MaxPrincipals, Now: n.opts.Now, OnAsk: func(took time.Duration, err error) {
		n.metrics.storeTime.Observe(took.Seconds())
		if err != nil {
			n.lastFallback.Store(time.Now().UnixMilli())
		}
	}}
	if n.opts.Store == nil {
		return stores.Open(nil, opts)
	}
	return stores.Open(n.opts.Store, opts)
}

// Stores returns where the node counts, under every policy.
func (n *Node) Stores() *stores.Stores { return n.stores }

// StoreStats returns the shared store's health, and whether there is one.
// Memory is always available.
func (n *Node) StoreStats() (stats redisstore.Stats, shared bool) {
	if n.opts.Store == nil {
		return redisstore.Stats{Available: true}, false
	}
	return n.opts.Store.Stats(), true
}

// LastFallback returns when the shared store last failed a decision, or the zero time.
func (n *Node) LastFallback() time.Time {
	if at := n.lastFallback.Load(); at != 0 {
		return time.UnixMilli(at)
	}
	return time.Time{}
}

func (n *Node) awaitBacklog() {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		keys, _ := n.stores.Backlog()
		if keys == 0 {
			return
		}
		if stats, _ := n.StoreStats(); !stats.Available || time.Since(began) > backlogPatience {
			n.log.Warn("stopping before Redis has been told what was spent without it", "keys", keys)
			return
		}
	}
}
