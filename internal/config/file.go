// Package config reads the whole policy file: the limiter's policy and the
// sections that only the gateway uses.
package config

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/plan"
)

// A File is a checked policy file. The gateway's sections have their defaults
// filled in. It holds the names of secrets, never their values.
type File struct {
	Policy    weir.Policy
	Identity  []Source
	Resources map[string]Resource
	// QueueKeyers are those of the resources whose queues have a Per.
	QueueKeyers     map[string]*plan.Keyer
	Verification    *Verification
	Notify          []Notify
	CheckFrom       []netip.Prefix
	ForwardIdentity ForwardIdentity
	// Envoy is what is served beside the policy, or nil. It comes from files of its own.
	Envoy *envoyconf.Config
	// Budgets are the policy's, with their defaults worked out.
	Budgets []weir.BudgetInfo

	// Learns is set for the policy of "weir serve --learn", which only parts reads from writes.
	Learns bool

	// Path and Source are the file's name and its text, or zero for a policy that has no file. Do not modify Source.
	Path   string
	Source []byte

	outline *yamldoc.Value // the document, for the lines of its fields
}

// compile checks the policy, and lists its budgets.
func (f *File) compile() error {
	l, err := weir.New(weir.Options{Policy: f.Policy, MaxPrincipals: 1})
	if err != nil {
		return err
	}
	f.Budgets = l.Budgets()
	f.Policy.Overrides = l.Policy().Overrides // the same, in less room
	return f.compileQueues()
}

// Shown returns the policy's budgets, and then Envoy's domains and rules.
func (f *File) Shown() []weir.BudgetInfo { return slices.Concat(f.Budgets, f.Envoy.Budgets()) }

// Budget returns the category or named budget of that name, or else the edge
// for "edge", or nil.
func (f *File) Budget(name string) *weir.BudgetInfo {
	for i := range slices.Backward(f.Budgets) {
		if f.Budgets[i].Name == name {
			return &f.Budgets[i]
		}
	}
	return nil
}

// Edge returns the edge, or nil.
func (f *File) Edge() *weir.BudgetInfo {
	if len(f.Budgets) == 0 || f.Budgets[0].Kind != weir.EdgeBudget {
		return nil
	}
	return &f.Budgets[0]
}

// Zone returns the policy's time zone.
func (f *File) Zone() *time.Location {
	zone, _ := time.LoadLocation(f.Policy.Timezone) // the engine reports one that is not known
	return cmp.Or(zone, time.UTC)
}

// IdentityRequired reports whether a category's requests need an identity, and whether the policy says.
// The category is empty for those that have none.
func (f *File) IdentityRequired(category string) (required, said bool) {
	setting := cmp.Or(f.Policy.Categories[category].IdentityRequired, f.Policy.IdentityRequired)
	return setting != nil && *setting, setting != nil
}

// Tiers returns those that any budget, trial or queue lists, in order.
func (f *File) Tiers() (all []string) {
	for _, b := range f.Budgets {
		all = slices.AppendSeq(slices.AppendSeq(all, maps.Keys(b.Tiers)), maps.Keys(b.Trial.Tiers))
	}
	for _, r := range f.Resources {
		all = slices.AppendSeq(all, maps.Keys(r.Queue.Weights))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// ValueNames returns those that any identity source, budget or override has, in order.
func (f *File) ValueNames() []string {
	names := f.ValuesInUse(f.Policy.Overrides)
	for _, s := range f.Identity {
		for name := range s.Names().Values.All() {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// ValuesInUse returns the names of the values that budgets and queues are counted per, or that some overrides have.
func (f *File) ValuesInUse(overrides []weir.Override) map[string]bool {
	var parts []string
	for _, b := range f.Budgets {
		parts = append(parts, b.Per...)
	}
	for _, r := range f.Resources {
		parts = append(parts, r.Queue.Per...)
	}
	names := map[string]bool{}
	for _, part := range parts {
		if name, isValue := strings.CutPrefix(part, "value."); isValue {
			names[name] = true
		}
	}
	for _, o := range overrides {
		for name := range o.Values.All() {
			names[name] = true
		}
	}
	return names
}

// FieldOf returns the path to a budget's part of the file.
func FieldOf(b *weir.BudgetInfo) []string {
	switch b.Kind {
	case weir.EdgeBudget:
		return []string{"edge"}
	case weir.CategoryBudget:
		return []string{"categories", b.Name}
	default:
		return []string{"budgets", b.Name}
	}
}

// Equal reports whether two files say the same, however they are laid out.
func (f *File) Equal(other *File) bool {
	a, b := *f, *other
	a.Source, a.outline, a.Budgets, a.QueueKeyers = nil, nil, nil, nil
	b.Source, b.outline, b.Budgets, b.QueueKeyers = nil, nil, nil, nil
	return reflect.DeepEqual(a, b)
}

// AsText is Source, with a file written out for a policy that is one limit.
func (f *File) AsText() []byte {
	if f.Source != nil || f.Learns {
		return f.Source
	}
	only, text := f.Policy.Categories["default"], "version: 1\n"
	if f.Policy.Algorithm != "" {
		text += "algorithm: " + string(f.Policy.Algorithm) + "\n"
	}
	text += "categories:\n  default:\n    limit: " + strconv.Quote(only.Limit) + "\n"
	if only.Wait > 0 {
		text += "    wait: " + only.Wait.String() + "\n"
	}
	return []byte(text)
}

// Outline returns the document, which is empty for a policy that has no file.
func (f *File) Outline() *yamldoc.Value { return cmp.Or(f.outline, new(yamldoc.Value)) }

// GatewaySections names the sections in the file that are no part of Policy.
func (f *File) GatewaySections() (names []string) {
	for _, name := range []string{"identity", "resources", "verification", "forward_identity", "notify", "check_from"} {
		if v := f.Outline().At(name); len(v.Children) > 0 || v.Text != "" {
			names = append(names, name)
		}
	}
	return names
}

// BehindGateway reports whether a gateway in front names the callers in a
// header, and is no trusted proxy: all that it relays then has its address.
func (f *File) BehindGateway() bool {
	return slices.ContainsFunc(f.Identity, func(s Source) bool {
		return s.Header != nil && !slices.ContainsFunc(s.Header.From, func(from netip.Prefix) bool {
			return slices.ContainsFunc(f.Policy.TrustedProxies, from.Overlaps)
		})
	})
}

// Line returns the line of a field, or of the nearest one around it if the file
// leaves it out. It is 0 for a policy that has no file.
func (f *File) Line(field ...string) int { return f.Outline().At(field...).Line }

// A Source is one way to learn whom a request is from. Exactly one field is set.
type Source struct {
	Header        *Header
	JWT           *JWT
	Introspection *Introspection
	APIKey        *APIKey
}

// Names returns where the source finds each part of an identity.
func (s Source) Names() Names {
	switch {
	case s.Header != nil:
		return s.Header.Names
	case s.JWT != nil:
		return s.JWT.Names
	case s.Introspection != nil:
		return s.Introspection.Names
	}
	return Names{}
}

// Names says where a source finds each part of an identity: in which header,
// or in which claim. An empty name means that the source does not give that part.
// Several claims to try in turn are joined by [ClaimSeparator].
type Names struct {
	Application, Person, Tier string
	// Values has the header or claim for each value, by the value's name.
	Values weir.Values
}

// ClaimSeparator joins a list of claims into one string, so that Names can be compared.
const ClaimSeparator = "\x00"

// Header takes the identity from headers that a gateway in front has set.
type Header struct {
	Names
	From []netip.Prefix
}

// JWT takes the identity from a verified bearer token. Exactly one of
// JWKSURL, PublicKeyFile and SecretEnv is set.
type JWT struct {
	Names
	JWKSURL       string
	PublicKeyFile string // resolved against the policy file's folder
	SecretEnv     string
	// Algorithm pins the signature's algorithm. When it is empty the key's
	// type does: a secret means HS256.
	Algorithm string
	Issuer    string
	Audience  string
}

// Introspection asks an RFC 7662 endpoint about an opaque bearer token.
type Introspection struct {
	Names
	URL             string
	ClientID        string
	ClientSecretEnv string
	Timeout         time.Duration
	Cache           time.Duration
}

// APIKey takes the application from a key that the registry issued.
type APIKey struct {
	Header string // X-API-Key by default
}

// ForwardIdentity names the headers, in canonical form, in which the gateway
// tells the upstream whom it verified. Either may be empty.
type ForwardIdentity struct{ Application, Person string }

// A Resource is something behind the API that the gateway guards.
type Resource struct {
	Timeout     time.Duration // zero for none
	Breaker     *Breaker
	MaxInFlight int // zero for no cap, or if it is auto
	// AutoInFlight has the gateway find the cap.
	AutoInFlight bool
	Queue        Queue
	Upstream     Upstream // zero for the gateway's own
	// UpstreamHost sends the upstream its own Host, in place of the caller's.
	UpstreamHost bool
	// HeadersEnv names the variable that has each header to send it, such as a credential.
	HeadersEnv map[string]string
	// Shadow has the guards count and log what they would do, and do nothing.
	// The policy's own mode has no bearing on it.
	Shadow bool
}

// HasGuards reports whether r can refuse a request, or cut one off.
func (r Resource) HasGuards() bool { return r.Timeout > 0 || r.Breaker != nil || r.LimitsInFlight() }

// LimitsInFlight reports whether r has a max_in_flight.
func (r Resource) LimitsInFlight() bool { return r.MaxInFlight > 0 || r.AutoInFlight }

// A Queue says how requests wait for a resource's places. It is zero for one that has no max_in_flight.
type Queue struct {
	Wait    time.Duration
	Per     []string       // nil for the principal
	Weights map[string]int // by tier
}

// String writes q as a policy would.
func (q Queue) String() string {
	text := "{wait: " + q.Wait.String()
	if q.Per != nil {
		text += ", per: [" + strings.Join(q.Per, ", ") + "]"
	}
	var weights []string
	for _, tier := range slices.Sorted(maps.Keys(q.Weights)) {
		weights = append(weights, tier+": "+strconv.Itoa(q.Weights[tier]))
	}
	if weights != nil {
		text += ", weights: {" + strings.Join(weights, ", ") + "}"
	}
	return text + "}"
}

// A Breaker says when to stop sending requests to a resource, and for how long.
type Breaker struct {
	Failures      int
	Cooldown      time.Duration
	MinPrincipals int
}

// Verification says what an approved application gets, and how its owner may ask.
type Verification struct {
	Tier string
	Via  []string
}
