package logs

import (
	"errors"
	"strings"
)

const decisionFormat = "weir"

// To read a new field of the decision log, add its key to decisionKeys. Then give
// it a column and a name in decisionNames, and use it in setDecision.
const decisionKeys = `time method host path address application person tier category cost outcome by limit remaining
	retry_after trial edge_trial fallback node seq edge_time edge_seq preflight category_given cost_given tier_assigned
	values hashes budget status duration_ms settled begun end_seq added_cost bad_key envoy_rules unserved waited`

var decisionNames = usualNames.with(spellings{
	colSeq: "seq", colEdgeTime: "edge_time", colEdgeSeq: "edge_seq", colNode: "node", colPreflight: "preflight",
	colEndSeq: "end_seq", colBegun: "begun", colAddedCost: "added_cost", colBadKey: "bad_key", colEnvoyRules: "envoy_rules",
	colUnserved: "unserved",
	// Each line is a request of its own, though all those of a trace have its id.
	colRequestID: "",
})

// decisionObjects are the fields whose keys the policy chose, and what goes before
// such a key in the name of its part.
var decisionObjects = map[string]string{"values": "value.", "hashes": "", "settled": SettledField}

// decisionPart returns the meaning of a name such as values.org in a decision log.
func (s *schema) decisionPart(name string) (meaning, bool) {
	object, key, _ := strings.Cut(name, ".")
	prefix, ok := decisionObjects[object]
	m := meaning{column: colPart, rank: rankUsual, part: prefix + key, hashed: object == "hashes"}
	return m, ok && key != "" && s.name == decisionFormat && s.opts.fields[m.part] == ""
}

// setDecision keeps what the caller chose, and drops what a policy worked out,
// since a replay may be under another policy.
func (r *recordReader) setDecision(req *Request) error {
	if r.filled>>colSeq == 0 && r.filled&(1<<colTier|1<<colCategory|1<<colCost) == 0 {
		return nil
	}
	v := &r.value
	is := func(col column) bool { return strings.EqualFold(v[col], "true") }
	req.Node, req.Preflight, req.Decided = v[colNode], is(colPreflight), v[colSeq] != ""
	req.Begun, req.Unserved, req.AddedCost, req.BadKey = is(colBegun), is(colUnserved), is(colAddedCost), is(colBadKey)
	if !is(colTierAssigned) {
		req.Tier = v[colTier]
	}
	if is(colCategoryGiven) || req.Path == "" || r.opts.given.has(colCategory) {
		req.Category = v[colCategory]
	}
	if meant := is(colCostGiven) || r.opts.given.has(colCost); v[colCost] != "" && (meant || !req.Decided) {
		if err := r.setCost(req, meant); err != nil {
			return err
		}
	}
	seq, seqOK := wholeNumber(v[colSeq])
	edgeSeq, edgeOK := wholeNumber(v[colEdgeSeq])
	endSeq, endOK := wholeNumber(v[colEndSeq])
	if !seqOK || !edgeOK || !endOK {
		return errors.New("seq, edge_seq or end_seq is not a whole number")
	}
	req.Seq, req.EdgeSeq, req.EndSeq = uint32(seq), uint32(edgeSeq), uint32(endSeq)
	if v[colEdgeTime] == "" {
		return nil
	}
	s, err := r.times.parse(v[colEdgeTime])
	if err == nil && s.at.UnixMilli() != req.Time {
		req.EdgeTime = s.at.UnixMilli()
	}
	return err
}
