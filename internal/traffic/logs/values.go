package logs

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// wholeNumber also reads 200.0, 200,00 and 2.00E+02, as data frames and
// spreadsheets write.
func wholeNumber(text string) (int, bool) {
	if strings.ContainsAny(text, "eE") {
		if f, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err == nil {
			text = strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	if i := strings.IndexAny(text, ".,"); i > 0 && len(text)-i <= 3 && strings.Trim(text[i+1:], "0") == "" {
		text = text[:i]
	}
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

var roundedIDPattern = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

func tidyID(id string, out *output) string {
	if strings.Contains(id, "E+") && roundedIDPattern.MatchString(id) {
		out.note("Some ids look like 1.23457E+17: a spreadsheet rounded them, so different callers may count as one. Export them again as text.")
	}
	// A data frame writes 1007 as 1007.0 once the column has a gap.
	if whole, ok := strings.CutSuffix(id, ".0"); ok && whole != "" && strings.Trim(whole, "0123456789") == "" {
		return whole
	}
	return id
}

// keyRank tells an application that was found in a column named api_key.
var keyRank = usualVocabulary[fold("api_key")].rank

// hideKey keeps what may be a credential out of reports and decision logs.
func hideKey(key string, out *output) string {
	out.note("API keys are shown as the start of their SHA-256. If the api_key column holds no secret, give --field application=api_key.")
	sum := sha256.Sum256([]byte(key))
	return "key-" + hex.EncodeToString(sum[:8])
}

// tidyTarget finds the method, host and path in whichever column has them.
func (r *recordReader) tidyTarget(req *Request) {
	for _, line := range []string{req.Path, r.value[colRequest]} {
		method, target, ok := strings.Cut(line, " ")
		if !ok || strings.Contains(method, "/") {
			method, target = "", line
		} else if i := strings.LastIndex(target, " HTTP/"); i >= 0 {
			target = target[:i]
		}
		if !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") {
			if isHTTPMethod(line) {
				req.Method = cmp.Or(req.Method, line)
			}
			continue
		}
		req.Method = cmp.Or(req.Method, method)
		if req.Path == "" || req.Path == line {
			req.Path = target
		}
	}
	req.Method = strings.ToUpper(req.Method)
	if i := strings.IndexAny(req.Path, "?#"); i >= 0 {
		req.Path = req.Path[:i]
	}
	if scheme, rest, ok := strings.Cut(req.Path, "://"); ok && !strings.Contains(scheme, "/") {
		host, path, _ := strings.Cut(rest, "/")
		req.Host, req.Path = cmp.Or(req.Host, host[strings.LastIndexByte(host, '@')+1:]), "/"+path
	}
	if req.Path != "" && req.Path[0] != '/' && req.Path != "*" {
		req.Path = "/" + req.Path
	}
}

func isHTTPMethod(s string) bool {
	switch s {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}

// setAddress takes the last of a list of addresses as the peer.
func (r *recordReader) setAddress(req *Request, out *output) {
	peer, forwarded := r.value[colAddress], r.value[colForwardedFor]
	if peer == "" {
		peer, forwarded = forwarded, ""
	}
	if i := strings.LastIndexByte(peer, ','); i >= 0 {
		peer, forwarded = strings.TrimSpace(peer[i+1:]), cmp.Or(forwarded, peer[:i])
	}
	if peer == "" {
		return
	}
	if strings.HasSuffix(peer, "]") {
		peer = strings.Trim(peer, "[]")
	}
	if req.Address = peerAddress(peer); !req.Address.IsValid() && req.Person == "" && req.Application == "" {
		if req.Person = peerName(peer); req.Person == "" {
			out.note("Some addresses are not IP addresses. If that column names the caller, give it as --field person=NAME.")
		}
	}
	if forwarded != "" && forwarded != req.Address.String() {
		req.ForwardedFor = forwarded
	}
}

// setDecision keeps what the caller chose, and drops what a policy worked out,
// since a replay may be under another policy.
func (r *recordReader) setDecision(req *Request, out *output) error {
	v := &r.value
	is := func(col column) bool { return strings.EqualFold(v[col], "true") }
	req.Node, req.Preflight, req.Decided = v[colNode], is(colPreflight), v[colSeq] != ""
	if !is(colTierAssigned) {
		req.Tier = v[colTier]
	}
	if is(colCategoryGiven) || req.Path == "" || r.mapped(colCategory) {
		req.Category = v[colCategory]
	}
	if meant := is(colCostGiven) || r.mapped(colCost); v[colCost] != "" && (meant || !req.Decided) {
		var ok bool
		if req.Cost, ok = wholeNumber(v[colCost]); !ok && meant {
			return fmt.Errorf("the cost %.40q is not a whole number", v[colCost])
		} else if !ok { // it may be money, and the request is no less real
			out.note("Some costs are not whole numbers, and were left out. Whole ones count against the limit: if the cost column means something else, rename it.")
		}
	}
	if req.Decided || v[colEdgeSeq] != "" {
		seq, err := strconv.ParseUint(cmp.Or(v[colSeq], "0"), 10, 32)
		edgeSeq, edgeErr := strconv.ParseUint(cmp.Or(v[colEdgeSeq], "0"), 10, 32)
		if err != nil || edgeErr != nil {
			return errors.New("seq or edge_seq is not a whole number")
		}
		req.Seq, req.EdgeSeq = uint32(seq), uint32(edgeSeq)
	}
	if v[colEdgeTime] != "" {
		s, err := parseStamp(v[colEdgeTime], r.opts.DateOrder, r.opts.Zone)
		if err != nil {
			return err
		}
		if at := s.at.UnixMilli(); at != req.Time {
			req.EdgeTime = at
		}
	}
	return nil
}
