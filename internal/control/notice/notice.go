// Package notice tells receivers of what needs attention, by webhooks.
//
//	events.go ── Outbox.add ── weir_notices ── send.go
//	             in memory     in 1 s          until it is taken, for a day
//
// A notice has a name that says what it is about, and the table takes each name once. So
// nodes that see the same thing send one notice between them. No request waits for any of this.
package notice

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/periodic"
)

const (
	every = time.Second
	// perMinute notices of a type go to a receiver. The rest of that minute's become one summary.
	perMinute = 20
	// maxPending wait for the database, and maxSeen names are remembered so as not to ask it.
	maxPending, maxSeen = 2000, 100_000
	// addLock is "note" in ASCII.
	addLock = 0x6e6f7465
)

// The states of a row.
const (
	waiting, sent, givenUp, summed = "waiting", "sent", "given up", "summed"
)

// A notice is the body of a webhook.
type notice struct {
	Type string         `json:"type"`
	Time time.Time      `json:"timestamp"`
	Text string         `json:"text"`
	Data map[string]any `json:"data"`

	name  string    // with Type, what it is about
	until time.Time // when that can no longer recur
	to    []string  // the receivers' names
}

// An Outbox is safe for concurrent use. Call SetReceivers, and Run.
type Outbox struct {
	db  *database.DB
	log *slog.Logger

	receivers atomic.Pointer[[]config.Receiver]
	statuses  atomic.Pointer[[]Status]

	// senders has a goroutine for each receiver that has something due, so that a slow one holds up no other.
	senders   sync.WaitGroup
	busy      sync.Map // of those receivers' names
	expiredAt time.Time

	mu      sync.Mutex
	seen    map[[16]byte]bool
	pending []*notice
	// unlisted counts those for which pending had no room.
	unlisted map[stream]int
}

// A stream is one receiver's notices of one type.
type stream struct{ receiver, kind string }

// New returns an Outbox with no receivers.
func New(db *database.DB, log *slog.Logger) *Outbox {
	o := &Outbox{db: db, log: log, seen: map[[16]byte]bool{}, unlisted: map[stream]int{}}
	o.SetReceivers(nil)
	o.statuses.Store(&[]Status{})
	return o
}

// SetReceivers takes those of each policy that comes into force.
func (o *Outbox) SetReceivers(all []config.Receiver) {
	o.receivers.Store(&all)
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.seen) // a new one has seen none of them
}

func (o *Outbox) wants(kind string) bool {
	return slices.ContainsFunc(*o.receivers.Load(), func(r config.Receiver) bool { return slices.Contains(r.Events, kind) })
}

// slackText keeps callers' names from becoming links or mentions.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// add queues a notice, unless this node has one of that name. Only then is describe called.
// tier is nil if the notice is about no caller.
func (o *Outbox) add(kind, name string, tier *string, until time.Time, describe func() (text string, data map[string]any)) {
	var to []string
	for _, r := range *o.receivers.Load() {
		if slices.Contains(r.Events, kind) && (r.Tiers == nil || tier == nil || slices.Contains(r.Tiers, *tier)) {
			to = append(to, r.URLEnv)
		}
	}
	if to == nil {
		return
	}
	digest := sha256.Sum256([]byte(kind + " " + name))
	short := [16]byte(digest[:])
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen[short] {
		return
	}
	if len(o.seen) == maxSeen {
		clear(o.seen)
	}
	o.seen[short] = true
	if len(o.pending) == maxPending {
		for _, receiver := range to {
			o.unlisted[stream{receiver, kind}]++
		}
		return
	}
	text, data := describe()
	now := time.Now().UTC().Truncate(time.Millisecond)
	o.pending = append(o.pending, &notice{kind, now, slackText.Replace(text), data, fmt.Sprintf("%x", short), until, to})
}

// Run stores and sends notices until ctx ends, and then stores what is left.
func (o *Outbox) Run(ctx context.Context) {
	defer o.senders.Wait()
	periodic.Run(ctx, every, func(ctx context.Context) error {
		if err := o.store(ctx, time.Now()); err != nil {
			return err
		}
		return o.round(ctx, time.Now())
	}, o.log, "notices wait for the database")
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := o.store(last, time.Now()); err != nil {
		o.log.Warn("some notices were not stored, and are lost", "error", err)
	}
}

// store moves the pending notices to the database.
func (o *Outbox) store(ctx context.Context, now time.Time) error {
	o.mu.Lock()
	pending, unlisted := slices.Clone(o.pending), o.unlisted
	o.unlisted = map[stream]int{}
	o.mu.Unlock()
	if len(pending)+len(unlisted) == 0 {
		return nil
	}
	err := o.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error { return insert(ctx, tx, pending, unlisted, now) })
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.pending = slices.Delete(o.pending, 0, len(pending))
		return nil
	}
	for s, n := range unlisted {
		o.unlisted[s] += n
	}
	return err
}

const insertRow = `INSERT INTO weir_notices (receiver, name, type, id, at, keep_to, state, body, more, due, attempts, error)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, '') ON CONFLICT (receiver, name) DO `

func insert(ctx context.Context, tx *database.Tx, notices []*notice, unlisted map[stream]int, now time.Time) error {
	if err := tx.Lock(ctx, addLock); err != nil {
		return err
	}
	minute, leastKept := now.Truncate(time.Minute), now.Add(2*retryFor)
	inMinute, more := map[stream]int{}, maps.Clone(unlisted)
	for _, n := range notices {
		body, _ := json.Marshal(n) // it has nothing that fails to encode
		for _, receiver := range n.to {
			s := stream{receiver, n.Type}
			count, known := inMinute[s]
			if !known {
				err := tx.Each(ctx, database.Into(&count), `SELECT COUNT(*) FROM weir_notices WHERE receiver = $1 AND type = $2 AND at >= $3`, receiver, n.Type, minute.UnixMilli())
				if err != nil {
					return err
				}
			}
			state, text, keepTo := waiting, string(body), max(n.until.UnixMilli(), leastKept.UnixMilli())
			if count >= perMinute {
				state, text, keepTo = summed, "", n.until.UnixMilli()
			}
			added := 0
			err := tx.Each(ctx, database.Into(&added), insertRow+`NOTHING RETURNING 1`, receiver, n.name, n.Type, newID(), now.UnixMilli(), keepTo, state, text, 0, now.UnixMilli())
			if err != nil {
				return err
			}
			inMinute[s] = count + added
			if state == summed && added > 0 {
				more[s] += added
			}
		}
	}
	for s, n := range more {
		err := tx.Exec(ctx, insertRow+`UPDATE SET more = weir_notices.more + excluded.more`, s.receiver, fmt.Sprint(s.kind, " ", minute.Unix()), s.kind,
			newID(), minute.UnixMilli(), leastKept.UnixMilli(), waiting, "", n, minute.Add(time.Minute+5*every).UnixMilli())
		if err != nil {
			return err
		}
	}
	return nil
}

func newID() string { return "msg_" + rand.Text() }

// summary returns the body that stands for the notices of a minute that were too many.
func summary(kind string, minute time.Time, more int) []byte {
	text := fmt.Sprintf("%d more notices of %s came in the minute from %s UTC. The dashboard shows whom they were about.", more, kind, minute.Format("15:04"))
	body, _ := json.Marshal(notice{Type: kind, Time: minute, Text: text, Data: map[string]any{"more": more}}) // it has nothing that fails to encode
	return body
}
