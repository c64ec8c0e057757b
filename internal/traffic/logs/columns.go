package logs

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir/internal/table"
)

// A column is a meaning that a CSV column, JSON key, span attribute or part of
// a line can have.
type column uint8

const (
	colTime column = iota
	colDate
	colMethod
	colHost
	colPath
	colRequest // "GET /x", with or without a protocol
	colStatus
	colAddress
	colForwardedFor
	colApplication
	colPerson
	colTier
	colCategory
	colCost
	colService
	colQuery
	colDuration
	colUserAgent
	colRequestID
	colMessage // may be a line of another log

	// The rest are not in fieldNames.
	colPart          // a value, a header or a real cost: see meaning.part
	colEndTime       // the request's time, where that marks its end
	colFinish        // its end, beside a time that marks its start
	colRemoteUser    // a name that the server may not have verified
	colKind          // of record: Caddy's logger, a span's kind
	colType          // of a span of Datadog's
	colFailure       // what a log store answered in place of records
	colCluster       // where Envoy sent the request
	colUpstreamLocal // the address that Envoy sent it from
	colSeq
	colEdgeTime
	colEdgeSeq
	colEndSeq
	colBegun
	colUnserved
	colAddedCost
	colNode
	colPreflight
	colBadKey
	colEnvoyRules
	colCategoryGiven
	colCostGiven
	colTierAssigned

	columnCount
)

// A columnSet has a bit for each column.
type columnSet uint64

func (s columnSet) has(col column) bool { return s&(1<<col) != 0 }

const (
	timeColumns   columnSet = 1<<colTime | 1<<colDate | 1<<colEndTime
	callerColumns columnSet = 1<<colPerson | 1<<colApplication | 1<<colAddress | 1<<colForwardedFor | 1<<colSeq
	targetColumns columnSet = 1<<colMethod | 1<<colPath | 1<<colRequest
	// requestColumns are those that only the record of a request would have.
	requestColumns = callerColumns | targetColumns | 1<<colTier | 1<<colCategory
)

// count returns how many of the kinds s has a column of.
func (s columnSet) count(kinds ...columnSet) int {
	return len(slices.DeleteFunc(kinds, func(kind columnSet) bool { return s&kind == 0 }))
}

// spellings lists the names of each column, best first. A duration's name may
// end in the unit of its bare numbers, as in "request_time:s".
type spellings map[column]string

// with returns a copy of s in which other replaces the names of some columns.
func (s spellings) with(other spellings) spellings {
	merged := maps.Clone(s)
	maps.Copy(merged, other)
	return merged
}

// unitSuffixes end the name of a column of bare numbers, as in duration_ms.
var unitSuffixes = map[string]string{
	"ms": "ms", "millis": "ms", "milliseconds": "ms", "us": "us", "micros": "us", "microseconds": "us",
	"ns": "ns", "nanos": "ns", "nanoseconds": "ns", "s": "s", "sec": "s", "secs": "s", "seconds": "s",
}

// withUnits returns the spellings of some durations' names with each suffix.
func withUnits(names string) (spelled string) {
	for name := range strings.FieldsSeq(names + " request_time") {
		for _, suffix := range slices.Sorted(maps.Keys(unitSuffixes)) {
			spelled += name + "_" + suffix + ":" + unitSuffixes[suffix] + " "
		}
	}
	return spelled
}

// unitOfName returns the unit that ends a name such as upstream_ms or upstreamMs, or 0.
func unitOfName(name string) time.Duration {
	name = strings.TrimRight(name, ")] ")
	afterMark := strings.LastIndexFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }) + 1
	lastCapital := max(0, strings.LastIndexFunc(strings.TrimSuffix(name, "S"), unicode.IsUpper))
	unit, _ := time.ParseDuration("1" + cmp.Or(unitSuffixes[fold(name[afterMark:])], unitSuffixes[fold(name[lastCapital:])]))
	return unit
}

// A meaning is what a name stands for. Of two for one column, the lower rank wins.
type meaning struct {
	column column
	rank   int
	unit   time.Duration // of a duration's bare numbers, or 0 if it is unknown
	// fractional is set if the unit is seconds by custom alone, and the column has shown no
	// fraction. Seconds are written with one, so a whole number may be in any unit.
	fractional bool
	part       string // for colPart, as in "value.org"
	hashed     bool   // the part is a decision log's hash of a secret
	*binding
}

const (
	rankTyped     = 1 // --field gives the name as the log spells it
	rankRespelled = 2 // or spells it otherwise
	rankUsual     = 3 // the first of a column's spellings
	rankStep      = maxDepth + 1
	rankNested    = 1000 * rankStep // added for a name in an object that is no usual group
)

// A vocabulary maps folded names to their meanings.
type vocabulary map[string]meaning

func newVocabulary(names spellings) vocabulary {
	v := vocabulary{}
	for _, col := range slices.Sorted(maps.Keys(names)) {
		for i, spelling := range strings.Fields(names[col]) {
			name, unit, _ := strings.Cut(spelling, ":")
			m := meaning{column: col, rank: rankUsual + i*rankStep}
			m.unit, _ = time.ParseDuration("1" + unit)
			v[fold(name)] = m
		}
	}
	return v
}

var usualVocabulary = newVocabulary(usualNames)

// find looks a name up whole, and then without each group in front of it, so that
// attributes.usr.id is found as usr.id. The less that is dropped, the better.
func (v vocabulary) find(name string) (meaning, bool) {
	for dropped, key := range keysOf(name) {
		if m, ok := v[key]; ok {
			m.rank += dropped
			return m, true
		}
	}
	return meaning{}, false
}

// columns returns the column of a name, as a set that is empty if it has none.
func (v vocabulary) columns(name string) columnSet {
	if m, ok := v.find(name); ok {
		return 1 << m.column
	}
	return 0
}

// keysOf returns a name folded, and then folded without each of groupNames in front.
func keysOf(name string) []string {
	keys := []string{fold(name)}
	for len(keys) < maxDepth {
		group, rest, nested := strings.Cut(name, ".")
		if !nested || !slices.Contains(groupNames, fold(group)) {
			break
		}
		name = rest
		keys = append(keys, fold(name))
	}
	return keys
}

// fold drops letter case and punctuation, so that "User ID", userId, @user.id
// and a nested user.id are one name.
var fold = table.Fold
