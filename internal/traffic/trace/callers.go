package trace

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/traffic/logs"
)

const (
	// manyAddresses is how many make it unlikely that a name is one caller's,
	// when it is the only name in its column or a word for nobody.
	manyAddresses = 5
	// crowdOfAddresses is how many earn any other name a warning, if they are
	// also a fifth of all addresses.
	crowdOfAddresses = 20
)

// labelColumns are the usual names of a caller's column that as often name the
// server, or the account that it runs as. They are in lower case, without punctuation.
var labelColumns = []string{"app", "appid", "application", "applicationid", "user", "usr", "username", "usrname", "uid", "principal", "accountid"}

// wordsForNobody are what applications log for a caller who has not signed in.
var wordsForNobody = []string{"anonymous", "anonymoususer", "anon", "guest", "unknown", "none", "unauthenticated", "nobody", "0", "-1"}

// part returns the application or the person, as --field calls them.
func (n *Name) part(field string) *string {
	if field == "application" {
		return &n.Application
	}
	return &n.Person
}

// guessedColumn returns the column that weir chose for a field by its name. It
// returns "" if there is none, or if the user or a decision log vouches for it.
func (b *builder) guessedColumn(field string) (column string) {
	for i := range b.Summary.Layouts {
		if l := &b.Summary.Layouts[i]; l.Column(field) != "" {
			if l.IsDecisionLog() || b.opts.Logs.Fields[field] != "" {
				return ""
			}
			column = l.Column(field)
		}
	}
	return column
}

func isLabelColumn(column string) bool {
	last := strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "", "'", "", "@", "").Replace(column))
	return slices.Contains(labelColumns, strings.ReplaceAll(last, ".", "")) || slices.Contains(labelColumns, last[strings.LastIndexByte(last, '.')+1:])
}

// dropLabels counts requests by address where their only identity is a label
// that many addresses share, and says so.
func (b *builder) dropLabels(ctx context.Context) {
	t, known := b.Trace, uint32(b.Names())
	var (
		without       []uint32
		notes, unused []string
	)
	for _, field := range []string{"application", "person"} {
		column := b.guessedColumn(field)
		if column == "" {
			continue
		}
		only, alone := "", isLabelColumn(column)
		for i := uint32(0); i < known && alone; i++ {
			if name := *new(t.Name(i)).part(field); name != "" {
				only, alone = name, only == "" || only == name
			}
		}
		dropped := ""
		var id Name
		for i := range known {
			id = t.Name(i)
			if *id.part(field) == "" || !alone && !slices.ContainsFunc(wordsForNobody, func(w string) bool { return strings.EqualFold(w, *id.part(field)) }) {
				continue
			}
			for j := uint32(len(without)); j < known; j++ {
				without = append(without, j)
			}
			id = t.Name(without[i])
			dropped, *id.part(field) = *id.part(field), ""
			without[i] = t.Number(id)
		}
		if dropped != "" {
			notes = append(notes, fmt.Sprintf("The column %s says %.40q for many addresses, so that was not taken for a caller. "+
				"Requests that name nobody else were counted by address. To count by it, give --field %s=%[1]s.", column, dropped, field))
		}
		if alone {
			unused = append(unused, field)
		}
	}
	if notes == nil {
		return
	}
	networks := map[netip.Addr]bool{}
	for e := range t.Events(ctx) {
		if e.Address != 0 && t.namesNobody(e.Identity, without) {
			networks[network(t.Name(e.Address).Address)] = true
			if len(networks) == manyAddresses {
				break
			}
		}
	}
	if len(networks) < manyAddresses {
		return
	}
	before := t.count
	t.withoutLabels, t.count, t.some.application, t.some.person = without, 0, false, false
	for e := range t.Events(ctx) {
		t.count++
		if t.count == 1 {
			t.From = e.Time
		}
		id := t.Name(e.Identity)
		t.To, t.some.application, t.some.person = e.Time, t.some.application || id.Application != "", t.some.person || id.Person != ""
	}
	t.nameless += before - t.count
	t.Summary.Notes = append(t.Summary.Notes, notes...)
	for _, l := range t.Summary.Layouts {
		for _, field := range unused {
			delete(l.Columns, field)
		}
	}
}

// namesNobody reports whether an identity was nothing but a label.
func (t *Trace) namesNobody(identity uint32, without []uint32) bool {
	if without[identity] == identity {
		return false
	}
	id := t.Name(without[identity])
	return !id.Identified()
}

// dropLabel takes any label out of e's identity, and reports whether e still has a caller.
func (t *Trace) dropLabel(e *Event) bool {
	kept := e.Address != 0 || !t.namesNobody(e.Identity, t.withoutLabels)
	e.Identity = t.withoutLabels[e.Identity]
	return kept
}

// network stands for all the addresses that one IPv6 client may go through.
func network(a netip.Addr) netip.Addr {
	p, _ := a.Prefix(min(64, a.BitLen()))
	return p.Addr()
}

// doubtCrowd warns of the principal that the most addresses began with, if that
// is many. It may be a real application with many servers, so nothing is changed.
func (b *builder) doubtCrowd(ctx context.Context) {
	t := b.Trace
	if !t.Identified() || t.addresses < crowdOfAddresses || b.guessedColumn("person")+b.guessedColumn("application") == "" {
		return
	}
	seen, addresses := make([]bool, t.Names()), make([]int32, t.Names())
	most := uint32(0)
	for e := range t.Events(ctx) {
		if e.Address == 0 || e.Identity == 0 || seen[e.Address] {
			continue
		}
		if id := t.Name(e.Identity); id.Identified() {
			seen[e.Address] = true
			addresses[e.Identity]++
			if addresses[e.Identity] > addresses[most] {
				most = e.Identity
			}
		}
	}
	n, id := int(addresses[most]), new(t.Name(most))
	if n < crowdOfAddresses || 5*n <= t.addresses && t.addresses+1 < crowdOfAddresses*(t.Names()-t.addresses) {
		return
	}
	for _, field := range []string{"person", "application"} {
		if name := *id.part(field); name != "" {
			if column := b.guessedColumn(field); column != "" {
				t.doubts = append(t.doubts, fmt.Sprintf("The %s %.40q has %d or more addresses, which all count as one caller. If the column %s names the server, "+
					"give --field %[1]s=%[5]s to count by address. If it names the caller, give --field %[1]s=%[4]s.", field, name, n, column, logs.NoColumn))
			}
			return
		}
	}
}
