package trace

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/spill"
)

const (
	// Past maxAgents, or a 32nd of the memory, further user agents are all called otherAgents.
	maxAgents      = 100_000
	maxAgentLength = 200
	otherAgents    = "(others)"
)

type builder struct {
	*Trace
	opts    Options
	trusted []netip.Prefix
	// byMethod is set when no route or key looks at the host or the path.
	byMethod bool

	addedCosts int
	perAddress []uint32 // by Name
	nodes      *table
	lastNode   uint32
	own        ownPath
	// recent has some IPv4 addresses, by their hash. It is several times quicker than the table.
	recent   [1 << 12]struct{ address, number uint32 }
	classIDs map[string]uint32
	class    []byte
	excluded excluded
}

func newBuilder(opts Options) *builder {
	space := spill.New(opts.Memory)
	b := &builder{
		Trace: &Trace{
			Space: space, events: space.NewSorter(), names: newTable(space, "the callers' names", "\x00"), agents: newTable(space, "the user agents", ""),
			values: []weir.Values{{}}, valuesNumbers: map[weir.Values]uint32{},
			parts: newKeyParts(opts.Policies), fields: opts.Logs.Fields,
		},
		opts:     opts,
		nodes:    newTable(space, "the nodes' names", ""),
		classIDs: map[string]uint32{},
		excluded: excluded{by: make([]int, len(opts.Filter.Exclusions))},
	}
	b.byIdentity, b.untrusted.ranges = opts.ByIdentity, map[netip.Prefix]bool{}
	if opts.Describe {
		b.Shapes = endpoints.NewShapes()
	}
	if len(opts.Policies) > 0 {
		b.trusted = opts.Policies[0].Policy().TrustedProxies
	}
	b.byMethod = len(opts.Policies) > 0 && !b.parts.host
	for _, l := range opts.Policies {
		for _, r := range l.Policy().Routes {
			b.byMethod = b.byMethod && strings.HasSuffix(" "+r.Match, " /**")
		}
	}
	return b
}

func (b *builder) err() error {
	if b.count > MaxRequests {
		return fmt.Errorf("the logs hold over %d requests, which is the most: give fewer days", MaxRequests)
	}
	return b.Space.Err()
}

func (b *builder) add(r *logs.Request) {
	address := b.clientAddress(r)
	switch {
	case !b.excluded.keeps(&b.opts.Filter, r, address):
		if !r.AddedCost {
			b.Excluded++
		}
		return
	case r.Application == "" && r.Person == "" && !address.IsValid() && !r.Decided:
		b.nameless++
		return
	case r.AddedCost:
		b.addedCosts++
	}

	// The fields are set where they lie, since copying a literal of this size is slow.
	var e Event
	e.Time, e.Seq, e.EdgeTime, e.EdgeSeq, e.EndSeq = r.Time, r.Seq, cmp.Or(r.EdgeTime, r.Time), r.EdgeSeq, r.EndSeq
	e.Status, e.Duration, e.HasDuration, e.Settled = r.Status, r.Duration, r.HasDuration, r.Settled
	e.Unseen, e.Unserved, e.AddedCost = r.Decided && !r.Begun, r.Unserved, r.AddedCost
	if b.opts.KeepPaths {
		b.own = ownPath{r.Method, r.Host, r.Path}
		e.own = &b.own
	}
	e.Target = b.target(r)
	if r.Application != "" || r.Person != "" || r.Tier != "" {
		e.Identity = b.Number(Name{Application: r.Application, Person: r.Person, Tier: r.Tier})
	}
	if address.IsValid() {
		e.Address = b.address(address)
		b.noteProxy(r, address)
	}
	if b.parts.valued != nil {
		e.Values = b.valuesNumber(b.parts.values(r))
	}
	if r.Node != "" {
		b.class = append(b.class[:0], r.Node...)
		e.Node = b.nodes.number(b.class)
	}
	if b.opts.Describe && !r.AddedCost {
		e.Shape, e.Agent = b.Shapes.Add(r.Method, r.Path, r.Status, Failed(r.Status), r.Duration), b.agent(r.UserAgent)
	}
	b.note(r)

	if b.count == 0 {
		b.From, b.To, b.lastNode = e.Time, e.Time, e.Node
	}
	b.From, b.To, b.count = min(b.From, e.Time), max(b.To, e.Time), b.count+1
	b.hasSeqs, b.edgeLead = b.hasSeqs || e.Seq != 0 || e.EndSeq != 0, max(b.edgeLead, e.Time-e.EdgeTime)
	b.hasEdgeOrder = b.hasEdgeOrder || e.EdgeSeq != 0 || e.EdgeTime != e.Time || e.Node != b.lastNode
	b.events.Add(e.Time, e.Seq, e.appendTo(b.events.Buffer()))
}

// address counts a request from a, and returns its number.
func (b *builder) address(a netip.Addr) uint32 {
	var number uint32
	if a.Is4() {
		four := a.As4()
		bits := binary.BigEndian.Uint32(four[:])
		known := &b.recent[bits*0x9e3779b1>>20]
		if known.address != bits || known.number == 0 {
			known.address, known.number = bits, b.Number(Name{Address: a})
		}
		number = known.number
	} else {
		number = b.Number(Name{Address: a})
	}
	if more := int(number) + 1 - len(b.perAddress); more > 0 {
		b.perAddress = append(b.perAddress, make([]uint32, more)...)
	}
	n := &b.perAddress[number]
	*n++
	if *n == 1 {
		b.addresses++
	}
	b.addressed++
	if int(*n) > b.busiestCount {
		b.busiest, b.busiestCount = a, int(*n)
	}
	return number
}

func (b *builder) agent(text string) uint32 {
	b.class = append(b.class[:0], text[:min(len(text), maxAgentLength)]...)
	if len(b.agents.places) >= min(maxAgents, b.Space.Memory()/32/maxAgentLength) {
		if _, _, known := b.agents.find(b.class); !known {
			b.class = append(b.class[:0], otherAgents...)
		}
	}
	return b.agents.number(b.class)
}

// target returns the number of r's target, or of one that is routed and counted alike.
func (b *builder) target(r *logs.Request) uint32 {
	// By method, few requests differ, so each is looked up and not routed. Looking
	// through the first few targets is quicker than hashing one.
	for id := 0; b.byMethod && id < min(len(b.targets), 8); id++ {
		if known := &b.targets[id]; known.method == r.Method && known.category == r.Category && known.cost == r.Cost && known.preflight == r.Preflight && known.badKey == r.BadKey {
			return uint32(id)
		}
	}
	to := target{r.Method, r.Host, r.Path, r.Category, r.Cost, r.Preflight, r.BadKey}
	if b.byMethod {
		to.host, to.path = "", ""
	}
	// A class is all that the policies can tell of a target.
	class, wholePath := b.class[:0], len(b.opts.Policies) == 0
	for i, l := range b.opts.Policies {
		if b.byMethod && to.category == "" {
			break
		}
		e, err := l.Explain(weir.Request{Method: to.method, Host: to.host, Path: to.path, Category: to.category})
		if err != nil {
			b.unknownCategories++
			routed := *r
			routed.Category = ""
			return b.target(&routed)
		}
		wholePath = wholePath || e.Ambiguous
		class = b.parts.paths[i].appendTo(binary.AppendVarint(class, int64(e.Route)), e.Route, to.path)
	}
	class = spill.Append(class, uint64(to.cost), flag(to.preflight, 1)|flag(to.badKey, 2))
	class = spill.AppendText(spill.AppendText(class, to.method), to.category)
	if wholePath || b.parts.host {
		class = spill.AppendText(class, to.host)
	}
	if wholePath {
		class = append(class, to.path...)
	}
	b.class = class
	id, known := b.classIDs[string(class)]
	if !known {
		id = b.keep(to)
		b.classIDs[string(class)] = id
	}
	return id
}

func (b *builder) keep(to target) uint32 {
	for _, s := range []*string{&to.method, &to.host, &to.path, &to.category} {
		*s = strings.Clone(*s)
	}
	b.targets = append(b.targets, to)
	b.Space.Reserve(200+len(b.class)+len(to.host)+len(to.path), "the paths that the policy tells apart")
	return uint32(len(b.targets) - 1)
}

// finish takes the error that ended the reading, if one did.
func (b *builder) finish(ctx context.Context, summary logs.Summary, err error) (*Trace, error) {
	b.Summary = summary
	if err == nil {
		err = b.check(ctx)
	}
	// A failure of the Space is no fault of the file that was being read.
	if err = cmp.Or(b.Space.Err(), err, ctx.Err()); err != nil {
		b.Close()
		return nil, err
	}
	return b.Trace, nil
}

// check completes the Trace, and looks for signs of a misreading.
func (b *builder) check(ctx context.Context) error {
	switch requests := b.count - b.addedCosts; {
	case requests == 0 && b.Excluded > 0:
		return b.excluded.nothingLeft(b.Excluded)
	case requests == 0 && b.nameless > 0:
		columns := ""
		if len(b.Summary.Layouts) > 0 {
			columns = ". The columns are: " + b.Summary.Layouts[0].Names
		}
		return fmt.Errorf("of the requests read (%d), none has an identity or a valid address, so their callers cannot be told apart: "+
			"name the field that holds the caller with --field person=NAME (or application=NAME, or address=NAME)%s", b.nameless, columns)
	case requests == 0:
		return errors.New("the logs hold no requests")
	}
	b.events.Finish()
	b.perAddress = nil
	b.dropLabels(ctx)
	b.Summary.Requests -= b.nameless + b.addedCosts + b.Excluded
	b.Summary.Skipped += b.nameless
	b.doubts = append(b.doubts, b.excluded.unused(&b.opts.Filter)...)
	b.doubtCrowd(ctx)
	b.doubtProxies()
	return b.checkRoutes()
}
