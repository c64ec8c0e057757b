//go:build unix

package ledger

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/testenv/dbtest"
)

// The trigger stands in for the timeout of a slow database: it fails a transaction at its 301st row.
func TestADatabaseTooSlowForAWholeBatchGetsSmallerOnes(t *testing.T) {
	t.Parallel()
	const keys = 1000
	w := &world{t: t, db: dbtest.Open(t, filepath.Join(t.TempDir(), "weir.db")), folder: t.TempDir(), policy: monthly("5/month")}
	for _, statement := range []string{
		`CREATE TABLE batch AS SELECT 0 AS size`,
		`CREATE TRIGGER begun BEFORE INSERT ON weir_ledger_files BEGIN UPDATE batch SET size = 0; END`,
		`CREATE TRIGGER slow BEFORE INSERT ON weir_ledger BEGIN
			UPDATE batch SET size = size + 1;
			SELECT RAISE(ABORT, 'too slow') FROM batch WHERE size > 300;
		END`,
	} {
		w.check(w.db.Exec(ctx, statement))
	}
	n := w.start()
	for i := range keys {
		n.spend(strconv.Itoa(i), 1)
	}
	failures := 0
	for failures < 20 && n.Flush(ctx) != nil {
		failures++
	}
	if used := dbtest.Int(t, w.db, `SELECT COALESCE(SUM(used), 0) FROM weir_ledger`); failures == 0 || used != keys {
		t.Errorf("after %d failures the database has %d of %d", failures, used, keys)
	}
}
