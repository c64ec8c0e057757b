package plan

import (
	"errors"
	"slices"

	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/policy"
)

// A Keyer gives requests keys as a budget does, for something that is not one: a resource's queue.
type Keyer struct {
	plan      *Plan
	budget    *Budget
	readsPath bool
}

// NewKeyer returns the Keyer of some key parts under a policy. Its errors are as Compile's,
// with those of the parts at the given field.
func NewKeyer(p policy.Policy, per []string, at ...string) (*Keyer, error) {
	p.Overrides, p.Assign = nil, nil // which can be long, and have no bearing
	plan, err := Compile(p)
	if err != nil {
		return nil, err
	}
	c, b := &compiler{Plan: plan}, new(Budget)
	b.Per = per
	c.compileKey(at, b)
	readsPath := slices.ContainsFunc(b.key.others, func(part keyPart) bool { return part.Source == keypart.Path })
	return &Keyer{plan, b, readsPath}, errors.Join(c.faults...)
}

// Key returns a caller's, whose Plan and Route need not be set. It is false if a part
// that callers choose is missing, or one is too long.
func (k *Keyer) Key(c Caller) (policy.Key, bool) {
	c.Plan, c.Route = k.plan, -1
	if k.readsPath && len(k.plan.routes) > 0 {
		c.Route, _ = k.plan.table.Match(c.Method, c.Host, c.Path)
	}
	key, ok := c.Key(k.budget)
	if !ok {
		return policy.Key{}, false
	}
	return k.budget.ReadKey(key)
}
