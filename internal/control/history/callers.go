package history

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

const (
	// A caller is kept for a day, or for a week after a refusal, but no longer than the history.
	keepCallers, keepRefused = day, 7 * day
	// maxCallers are kept: those that would be kept longest.
	maxCallers = 50_000
	// maxSearchWords bounds the length of a query.
	maxSearchWords = 8
)

// A Caller is a recent principal, with what only its requests can tell.
type Caller struct {
	Principal weir.Principal
	Details   // of its latest request
	// Seen can be a minute before the latest request.
	Seen    time.Time
	Refusal *LastRefusal // nil if there was none
}

// Details are what a request had besides its principal. The tier is the one
// in its credentials, and not one from the registry or the policy.
type Details struct {
	Address netip.Addr
	Values  weir.Values
	Tier    string
}

// Key returns the principal together with its values.
func (c Caller) Key() weir.Key {
	key := KeyOf(c.Principal)
	key.Values = c.Values
	return key
}

// A LastRefusal is the latest that a Caller got.
type LastRefusal struct {
	At time.Time
	// By is a [weir.Cause]. Budget is the named budget that refused, with its Key,
	// or else the request's category.
	By, Budget string
	Key        weir.Key
	// Limit is the one of the budget's that refused. It is zero if none did.
	Limit weir.Limit
	// The rest is the refused request's, which may differ from the caller's latest.
	Cost int
	Details
}

func (h *History) writeCallers(ctx context.Context, tx *database.Tx, callers []Caller) error {
	var rows [][]any
	for _, c := range callers {
		words := []string{c.Principal.Application, c.Principal.Person}
		if c.Address.IsValid() {
			words = append(words, c.Address.String())
		}
		for name, text := range c.Values.All() {
			words = append(words, name+"="+text)
		}
		refusal, refusedAt, keepTo := "", time.Time{}, c.Seen.Add(min(keepCallers, h.keep))
		if r := c.Refusal; r != nil {
			fields := url.Values{"by": {r.By}, "budget": {r.Budget}, "cost": {strconv.Itoa(r.Cost)}, "request": {r.stored()}}
			if r.Limit != (weir.Limit{}) {
				fields.Set("limit", r.Limit.String())
			}
			refusal, refusedAt = database.KeyQuery(r.Key)+"&"+fields.Encode(), r.At
			keepTo = r.At.Add(min(keepRefused, h.keep))
		}
		rows = append(rows, []any{
			database.KeyQuery(KeyOf(c.Principal)), searchText(words...), c.stored(),
			database.Millis(c.Seen), refusal, database.Millis(refusedAt), database.Millis(keepTo),
		})
	}
	slices.SortFunc(rows, func(a, b []any) int { return strings.Compare(a[0].(string), b[0].(string)) })

	// Nodes write in any order, so each column takes the value that goes with the later time.
	var set []string
	for _, pair := range [][2]string{
		{"search", "seen_at"}, {"request", "seen_at"}, {"seen_at", "seen_at"}, {"refusal", "refused_at"}, {"refused_at", "refused_at"}, {"keep_to", "keep_to"},
	} {
		set = append(set, fmt.Sprintf(`%[1]s = CASE WHEN excluded.%[2]s >= weir_callers.%[2]s THEN excluded.%[1]s ELSE weir_callers.%[1]s END`, pair[0], pair[1]))
	}
	return tx.Insert(ctx, `weir_callers (principal, search, request, seen_at, refusal, refused_at, keep_to)`, rows,
		`ON CONFLICT (principal) DO UPDATE SET `+strings.Join(set, ", "))
}

func (d Details) stored() string {
	return database.KeyQuery(weir.Key{Address: d.Address, Values: d.Values}) + "&tier=" + url.QueryEscape(d.Tier)
}

func readDetails(stored string) Details {
	fields, _ := url.ParseQuery(stored) // Details.stored wrote it
	key := database.ParseKey(stored)
	return Details{key.Address, key.Values, fields.Get("tier")}
}

// searchText starts with a bar, since folding would trim an empty first word.
func searchText(words ...string) string { return database.Fold("|" + strings.Join(words, "|") + "|") }

func (h *History) trimCallers(ctx context.Context, now time.Time) error {
	return h.db.Exec(ctx, `DELETE FROM weir_callers WHERE keep_to < $1 OR keep_to <= (SELECT keep_to FROM weir_callers ORDER BY keep_to DESC LIMIT 1 OFFSET $2)`,
		now.UnixMilli(), maxCallers)
}

const selectCallers = `SELECT principal, request, seen_at, refusal, refused_at FROM weir_callers WHERE `

func scanCaller(scan database.Scan, c *Caller) error {
	var (
		principal, request, refusal string
		refusedAt                   time.Time
	)
	err := scan(&principal, &request, database.Time(&c.Seen), &refusal, database.Time(&refusedAt))
	who := database.ParseKey(principal)
	c.Principal = weir.Principal{Application: who.Application, Person: who.Person, Address: who.Address}
	c.Details = readDetails(request)
	if !refusedAt.IsZero() {
		// An older weir stores no cost, limit or request with a refusal.
		fields, _ := url.ParseQuery(refusal) // writeCallers wrote it
		r := &LastRefusal{At: refusedAt, By: fields.Get("by"), Budget: fields.Get("budget"), Key: database.ParseKey(refusal)}
		r.Cost, _ = strconv.Atoi(fields.Get("cost"))
		if limits, _ := weir.ParseLimits(fields.Get("limit")); len(limits) == 1 {
			r.Limit = limits[0]
		}
		r.Details = readDetails(cmp.Or(fields.Get("request"), request))
		c.Refusal = r
	}
	return err
}

// Caller returns what is known of a principal, or nil if it is not a recent one.
func (h *History) Caller(ctx context.Context, who weir.Principal) (*Caller, error) {
	return database.One(ctx, h.db, scanCaller, selectCallers+`principal = $1`, database.KeyQuery(KeyOf(who)))
}

// unprinted takes off a word what pages print around a name, as in person="Ann Lee".
func unprinted(word string) string {
	return strings.Trim(strings.Replace(partName.ReplaceAllString(word, ""), `="`, "=", 1), `"`)
}

var partName = regexp.MustCompile(`^(?:application=|person=|address=|value\.)`)

// Callers returns a page of those that have every word of text in their names,
// address or values, or that are of one of applications.
// The latest to be refused come first. With no text, it finds all.
func (h *History) Callers(ctx context.Context, text string, applications []string, page, size int) (database.Page[Caller], error) {
	var args []any
	like := func(text string) string {
		args = append(args, database.LikePattern(text))
		return fmt.Sprintf(`search LIKE $%d ESCAPE '!'`, len(args))
	}
	where := `1 = 1`
	for word := range strings.FieldsSeq(text) {
		if word != "/" && len(args) < maxSearchWords { // pages write a pair with a slash
			where += ` AND ` + like(unprinted(word))
		}
	}
	for _, id := range applications {
		where += ` OR ` + like(searchText(id))
	}
	return database.Numbered(ctx, h.db, scanCaller, page, size, selectCallers+where, `refused_at DESC, seen_at DESC, principal`, args...)
}
