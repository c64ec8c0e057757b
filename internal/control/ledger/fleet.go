package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/periodic"
)

// Nodes that share a Redis are one fleet, and each of their databases has only what its own
// nodes have served. So each node notes in Redis the days on which it has served a budget, and
// with which database. A node that finds another's there keeps that day as a gap in its own.

const (
	notesList = "ledgers"
	// noteLasts gives a node that was down a week to see a note.
	noteLasts = 8 * 24 * time.Hour
	// noDatabase stands for the id of a node's database, if it has none.
	noDatabase = "none"
)

// A fleet is one node's part in that.
type fleet struct {
	// served has each budgetDay that is to be noted, with when it last grew. It is noted again if Redis loses it.
	served sync.Map
	// gaps has each budgetDay that the database is known to have as one.
	gaps sync.Map
}

type budgetDay struct{ budget, day string }

func (f *fleet) noteServed(budget string, began time.Time) {
	f.served.Store(budgetDay{budget, began.Format(time.DateOnly)}, time.Now())
}

// exchange notes what this node has served, unless its database's is there already, and
// returns what other databases have, with the name of a node for each.
func (f *fleet) exchange(ctx context.Context, node Node, id string) (others map[budgetDay]string, err error) {
	notes, err := node.Stores().Note(ctx, notesList, nil)
	if err != nil {
		return nil, err
	}
	own, others := map[budgetDay]bool{}, map[budgetDay]string{}
	for note := range notes {
		words := strings.Split(note, " ")
		if len(words) != 4 {
			continue
		}
		if of := (budgetDay{words[1], words[2]}); words[0] == id {
			own[of] = true
		} else {
			others[of], _ = url.QueryUnescape(words[3]) // it is escaped below
		}
	}
	missing := map[string]int64{}
	for key, at := range f.served.Range {
		if of := key.(budgetDay); time.Since(at.(time.Time)) > noteLasts/2 {
			f.served.CompareAndDelete(of, at)
		} else if !own[of] {
			missing[strings.Join([]string{id, of.budget, of.day, url.QueryEscape(node.Name())}, " ")] = noteLasts.Milliseconds()
		}
	}
	if len(missing) > 0 {
		_, err = node.Stores().Note(ctx, notesList, missing)
	}
	return others, err
}

// compareDatabases tells the fleet of this node's, and keeps the gaps that others leave in it.
// While Redis or the database is away there is nothing to learn, and their own errors are logged.
func (l *Ledger) compareDatabases(ctx context.Context) error {
	id := l.id.Load()
	if id == nil || !l.node.Stores().Shared() || !HasMetered(l.node.Limiter()) {
		return nil
	}
	others, _ := l.fleet.exchange(ctx, l.node, *id)
	for of, node := range others {
		if _, known := l.fleet.gaps.Load(of); known {
			continue
		}
		err := l.DB.Exec(ctx, `INSERT INTO weir_ledger_gaps (budget, day, node) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, of.budget, of.day, fmt.Sprintf("%.64q", node))
		if err != nil {
			return err
		}
		l.Logger.Warn("a node shares this Redis but not this database, so each has part of the ledger: exports fail, and quotas are not restored",
			"node", node, "budget", of.budget, "day", of.day, "fix", "give every node the same postgres:// --database, or each API its own --redis-prefix")
		l.fleet.gaps.Store(of, true)
	}
	return nil
}

// A PartialError says that the database has only part of what was served.
type PartialError struct{ budget, day, node string }

func (e *PartialError) Error() string {
	return fmt.Sprintf("this database has only part of the ledger: on %s the node %s served %q with the same Redis and another database, or none", e.day, e.node, e.budget)
}

// CheckWhole returns a [*PartialError] if part of a span's ledger is known to be elsewhere.
func (l *Ledger) CheckWhole(ctx context.Context, budget string, span Span) error {
	return l.DB.Each(ctx, func(scan database.Scan) error {
		partial := &PartialError{budget: budget}
		if err := scan(&partial.day, &partial.node); err != nil {
			return err
		}
		return partial
	}, `SELECT day, node FROM weir_ledger_gaps WHERE budget = $1 AND day BETWEEN $2 AND $3 ORDER BY day DESC LIMIT 1`, budget, span.Since, span.Until)
}

// CatchUp comes before an export. It adds what this node still has, and learns of other databases.
func (l *Ledger) CatchUp(ctx context.Context) error {
	if err := l.Flush(ctx); err != nil {
		return err
	}
	return l.compareDatabases(ctx)
}

// learnID reads the database's id, and gives it one if it has none.
func (l *Ledger) learnID(ctx context.Context) error {
	if l.id.Load() != nil {
		return nil
	}
	var id string
	err := l.DB.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		return tx.Each(ctx, database.Into(&id), `INSERT INTO weir_ledger_id (one, id) VALUES (1, $1) ON CONFLICT (one) DO UPDATE SET one = 1 RETURNING id`, rand.Text()[:12])
	})
	if err == nil {
		l.id.Store(&id)
	}
	return err
}

// databaseNames returns a digest of the database's address, and its id if that is known yet.
func (l *Ledger) databaseNames() []string {
	if id := l.id.Load(); id != nil {
		return []string{l.DB.AddressDigest(), *id}
	}
	return []string{l.DB.AddressDigest()}
}

// An Absence stands in for the Ledger of a node that has no database. It only tells
// the fleet what is being left out. The zero Absence is ready to use.
type Absence struct{ fleet fleet }

// Record takes note of a request that no ledger will have.
func (a *Absence) Record(r *weir.Record) {
	for _, served := range r.Ledger {
		a.fleet.noteServed(served.Budget, r.Time)
	}
}

// Run tells the fleet until ctx ends.
func (a *Absence) Run(ctx context.Context, node Node) {
	for range periodic.Ticks(ctx, addEvery) {
		if HasMetered(node.Limiter()) {
			_, _ = a.fleet.exchange(ctx, node, noDatabase) // the next one may succeed
		}
	}
}
