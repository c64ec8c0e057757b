package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

const (
	maxOverrides = 200_000 // in force
	// A node compiles all its overrides to add one. Up to this many, it does so
	// before it acknowledges a change. With more it waits for its next look at
	// the database, or adding them one by one would take hours.
	maxAppliedAtOnce = 1000
)

// An Override is a [weir.Override] that the admin or an operator has made.
type Override struct {
	ID string
	weir.Override
	Reason, Actor string
	CreatedAt     time.Time

	createdIn int64
}

// overrideJSON is an Override as the API and the database have it, but for the
// values: each of those is a field of its own, as in a policy.
type overrideJSON struct {
	ID          string            `json:"id,omitempty"`
	Application string            `json:"application,omitempty"`
	Person      string            `json:"person,omitempty"`
	Address     netip.Prefix      `json:"address,omitzero"`
	Block       bool              `json:"block,omitempty"`
	Exempt      bool              `json:"exempt,omitempty"`
	Tier        string            `json:"tier,omitempty"`
	Limits      map[string]string `json:"limits,omitempty"`
	MonthStarts int               `json:"month_starts,omitempty"`
	Until       time.Time         `json:"until,omitzero"`
	Reason      string            `json:"reason,omitempty"`
	Actor       string            `json:"actor,omitempty"`
	CreatedAt   time.Time         `json:"created_at,omitzero"`
}

// MarshalJSON implements [json.Marshaler].
func (o Override) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(overrideJSON{o.ID, o.Application, o.Person, o.Address, o.Block, o.Exempt, o.Tier, o.Limits, o.MonthStarts, o.Until, o.Reason, o.Actor, o.CreatedAt})
	if err != nil || o.Values == (weir.Values{}) {
		return text, err
	}
	fields := map[string]any{}
	for name, value := range o.Values.All() {
		fields["value."+name] = value
	}
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// UnmarshalJSON undoes MarshalJSON.
func (o *Override) UnmarshalJSON(text []byte) error {
	var (
		j      overrideJSON
		fields map[string]any
		values []string
	)
	if err := cmp.Or(json.Unmarshal(text, &j), json.Unmarshal(text, &fields)); err != nil {
		return err
	}
	for field, value := range fields {
		if name, ok := strings.CutPrefix(field, "value."); ok {
			text, _ := value.(string)
			values = append(values, name, text)
		}
	}
	*o = Override{ID: j.ID, Reason: j.Reason, Actor: j.Actor, CreatedAt: j.CreatedAt, Override: weir.Override{
		Application: j.Application, Person: j.Person, Address: j.Address, Values: weir.NewValues(values...),
		Block: j.Block, Exempt: j.Exempt, Tier: j.Tier, Limits: j.Limits, MonthStarts: j.MonthStarts, Until: j.Until,
	}}
	return nil
}

// Whom describes whom an override names, such as "person=u1 address=10.0.0.0/8".
func Whom(o weir.Override) string {
	var words []string
	if key := (weir.Key{Application: o.Application, Person: o.Person, Values: o.Values}); key != (weir.Key{}) {
		words = append(words, key.String())
	}
	if o.Address.IsSingleIP() {
		words = append(words, "address="+o.Address.Addr().String())
	} else if o.Address.IsValid() {
		words = append(words, "address="+o.Address.String())
	}
	return Readable(strings.Join(words, " "))
}

// Effect describes what an override does, such as "block" or "tier pro".
func Effect(o weir.Override) string {
	var effects []string
	switch {
	case o.Block:
		return "block"
	case o.Exempt:
		return "exempt"
	case o.Tier != "":
		effects = append(effects, "tier "+o.Tier)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Limits)) {
		effects = append(effects, name+" "+o.Limits[name])
	}
	if o.MonthStarts != 0 {
		effects = append(effects, "months start on day "+strconv.Itoa(o.MonthStarts))
	}
	return strings.Join(effects, ", ")
}

// Describe puts a whole override on one line.
func Describe(o weir.Override) string {
	text := Whom(o) + ": " + Effect(o)
	if !o.Until.IsZero() {
		text += ", until " + o.Until.UTC().Format("2 Jan 2006 15:04 MST")
	}
	return text
}

// AddOverride stores an override that the caller has checked against the policy.
func (r *Registry) AddOverride(ctx context.Context, why Cause, in weir.Override) (Override, error) {
	err := cmp.Or(checkWord("application", in.Application), checkWord("person", in.Person))
	for name, text := range in.Values.All() {
		err = cmp.Or(err, checkWord("value."+name, text))
	}
	switch {
	case err != nil:
		return Override{}, err
	case !in.Until.IsZero() && in.Until.Before(time.Now()):
		return Override{}, Faultf(ErrInvalid, "until is in the past")
	case r.overrideCount.Load() >= maxOverrides:
		return Override{}, Faultf(ErrConflict, "there are %d overrides, which is the most: remove one", maxOverrides)
	}
	o := Override{ID: strings.ToLower(rand.Text()[:12]), Override: in, Reason: why.Reason, Actor: why.Actor}
	fields, err := json.Marshal(Override{Override: in})
	if err != nil {
		return Override{}, Faultf(ErrInvalid, "%v", err)
	}
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		o.CreatedAt = c.now
		if err := c.audit(ctx, "override.add", in.Application, o.ID+" "+Describe(in)); err != nil {
			return err
		}
		return c.Exec(ctx, `INSERT INTO weir_overrides (id, fields, search, reason, actor, created_in, created_at, ends_at, revision) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $6)`,
			o.ID, string(fields), strings.ToLower(Whom(in)), why.Reason, why.Actor, c.revision, database.Millis(c.now), database.Millis(in.Until))
	})
	return unless(err, o)
}

// RemoveOverride ends an override, and returns it.
func (r *Registry) RemoveOverride(ctx context.Context, why Cause, id string) (removed Override, err error) {
	if err := checkID("id", id); err != nil {
		return removed, err
	}
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		found, err := database.One(ctx, c, scanOverride, selectOverrides+inForce+` AND id = $2`, database.Millis(c.now), id)
		if found == nil {
			return cmp.Or(err, Faultf(ErrNotFound, "no override with that id is in force"))
		}
		removed = *found
		if err := c.audit(ctx, "override.remove", removed.Application, id+" "+Describe(removed.Override)); err != nil {
			return err
		}
		// A node whose clock is behind must not take it to be still in force.
		return c.Exec(ctx, `UPDATE weir_overrides SET ends_at = 1, revision = $1 WHERE id = $2`, c.revision, id)
	})
	return unless(err, removed)
}

const (
	overrideColumns = `fields, id, reason, actor, created_in, created_at, ends_at`
	selectOverrides = `SELECT ` + overrideColumns + ` FROM weir_overrides WHERE `
	inForce         = `(ends_at = 0 OR ends_at > $1)`
)

func scanOverride(scan database.Scan, o *Override) error {
	var (
		fields string
		stored Override
	)
	if err := scan(&fields, &o.ID, &o.Reason, &o.Actor, &o.createdIn, database.Time(&o.CreatedAt), database.Time(&o.Until)); err != nil {
		return err
	}
	err := json.Unmarshal([]byte(fields), &stored)
	stored.Until = o.Until
	o.Override = stored.Override
	return err
}

// Overrides lists those in force that have some text in whom they name, newest first.
func (r *Registry) Overrides(ctx context.Context, search string, p Paging) (database.Page[Override], error) {
	below, err := p.below()
	if err != nil {
		return database.Page[Override]{}, err
	}
	return list[Override]{
		columns: overrideColumns, table: `weir_overrides`, where: inForce + ` AND created_in < $2`, args: []any{time.Now().UnixMilli(), below}, order: `created_in DESC`,
		search: search, searchIn: `search`, scan: scanOverride, position: func(o Override) string { return strconv.FormatInt(o.createdIn, 10) },
	}.page(ctx, r.db, p)
}

// EndedOverrides returns up to so many of those that match, and that have run out or been removed since a time.
func (r *Registry) EndedOverrides(ctx context.Context, since time.Time, most int, match func(weir.Override) bool) (ended []weir.Override, err error) {
	const removedAt = `(SELECT at FROM weir_audit WHERE weir_audit.id = weir_overrides.revision)`
	err = r.db.Each(ctx, func(scan database.Scan) error {
		var o Override
		if err := scanOverride(scan, &o); err != nil {
			return err
		}
		if len(ended) < most && match(o.Override) {
			ended = append(ended, o.Override)
		}
		return nil
	}, selectOverrides+`ends_at BETWEEN $1 AND $2 OR ends_at = 1 AND `+removedAt+` >= $1 ORDER BY created_in DESC`, since.UnixMilli(), time.Now().UnixMilli())
	return ended, err
}

// FollowOverrides has apply called with the overrides in force, oldest first:
// now, and whenever they change.
func (r *Registry) FollowOverrides(apply func([]weir.Override)) {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	r.applyOverrides = apply
	r.publishOverridesLocked()
}

// ApplyOverrides hands over the changes that have been loaded, however many overrides there are.
func (r *Registry) ApplyOverrides() {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	r.publishOverridesLocked()
}

// loadOverridesLocked reads those that have changed since a revision, or all for -1.
func (r *Registry) loadOverridesLocked(ctx context.Context, since int64) error {
	where, arg := `revision > $1`, since
	if since < 0 {
		where, arg = inForce, time.Now().UnixMilli()
	}
	changed, err := database.All(ctx, r.db, scanOverride, selectOverrides+where, arg)
	if err != nil {
		return err
	}
	if since < 0 {
		r.overridesChanged = r.overridesChanged || len(r.overrides) > 0
		r.overrides = map[int64]weir.Override{}
	}
	for _, o := range changed {
		r.overrides[o.createdIn], r.overridesChanged = o.Override, true
	}
	r.overrideCount.Store(int64(len(r.overrides)))
	return nil
}

func (r *Registry) publishOverridesLocked() {
	if !r.overridesChanged || r.applyOverrides == nil {
		return
	}
	now := time.Now()
	maps.DeleteFunc(r.overrides, func(_ int64, o weir.Override) bool { return !o.Until.IsZero() && o.Until.Before(now) })
	var all []weir.Override
	for _, createdIn := range slices.Sorted(maps.Keys(r.overrides)) {
		all = append(all, r.overrides[createdIn])
	}
	r.overrideCount.Store(int64(len(all)))
	r.overridesChanged = false
	r.applyOverrides(all)
}
