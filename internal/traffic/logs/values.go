package logs

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// trimValue removes what cannot be seen from around a value: spaces of every
// kind, and marks such as the zero-width space that come with pasted text.
func trimValue(v string) string {
	if v == "" || v[0] > ' ' && v[0] < utf8.RuneSelf && v[len(v)-1] > ' ' && v[len(v)-1] < utf8.RuneSelf {
		return v
	}
	v = strings.TrimFunc(v, func(r rune) bool { return unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf) })
	if !utf8.ValidString(v) { // the no-break space of Windows-1252
		v = strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(v, "\xa0"), "\xa0"))
	}
	return v
}

// isNull reports whether a value is some program's way of writing none.
func isNull(v string) bool {
	switch v {
	case "", "-", "null", "NULL", `\N`, "NaN", "nan", "N/A", "n/a", "#N/A", "None", "undefined", "<nil>", "(null)", "<NA>":
		return true
	}
	return false
}

var roundedIDPattern = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

// tidyID undoes how a data frame writes 1007 once the column has a gap: 1007.0.
func tidyID(id string, out *output) string {
	if strings.Contains(id, "E+") && roundedIDPattern.MatchString(id) {
		out.note("Some ids look like 1.23457E+17: a spreadsheet rounded them, so different callers may count as one. Export them again as text.")
	}
	if whole, ok := strings.CutSuffix(id, ".0"); ok && isDigits(whole) {
		return whole
	}
	return id
}

// setStatus also takes "404 Not Found".
func (r *recordReader) setStatus(req *Request) {
	code := r.value[colStatus]
	if len(code) > len("404") {
		code, _ = cutWord(code)
	}
	status, ok := wholeNumber(code)
	req.Status = status
	if !ok {
		r.noteUnread(colStatus)
	}
}

// noteUnread says that a value was left out, unless it is a server's -1 for none.
func (r *recordReader) noteUnread(col column) {
	if !strings.HasPrefix(r.value[col], "-") {
		r.out.note(fmt.Sprintf("Some values in the column %s are no %s, and were left out.", quoteName(r.from[col].name), fieldNames[col]))
	}
}

// keyRank tells an application that was found in a column named api_key.
var keyRank = usualVocabulary[fold("api_key")].rank

// setCaller sets the identity and the addresses.
func (r *recordReader) setCaller(req *Request) {
	v := &r.value
	req.Application, req.Person = v[colApplication], v[colPerson]
	if r.schema.style == typed {
		req.Application, req.Person = tidyID(req.Application, r.out), tidyID(req.Person, r.out)
	}
	if req.Application != "" && r.from[colApplication].rank%rankNested >= keyRank {
		// What may be a credential is kept out of reports and decision logs.
		r.out.note("API keys are shown as the start of their SHA-256. If the api_key column holds no secret, give --field application=api_key.")
		sum := sha256.Sum256([]byte(req.Application))
		req.Application = "key-" + hex.EncodeToString(sum[:8])
	}
	if v[colRemoteUser] != "" && !r.opts.given.has(colPerson) && v[colRemoteUser] != req.Application {
		r.out.note("The log has user names, which the server may not have verified. To count by them, add --field person=remote_user.")
	}
	setPeer(req, v[colAddress], v[colForwardedFor])
	if req.Address.IsUnspecified() && r.schema.style != verbatim {
		req.Address, r.from[colAddress] = netip.Addr{}, nil // a store puts 0.0.0.0 in place of an address that it hides
	} else if r.schema.style == typed && v[colAddress] != "" && !req.Address.IsValid() && req.Person == "" && req.Application == "" {
		r.out.note("Some addresses are not IP addresses. If that column names the caller, give it as --field person=NAME.")
	}
	if v[colForwardedFor] != "" {
		r.from[colAddress] = cmp.Or(r.from[colAddress], r.from[colForwardedFor])
	}
}

const separatorAdvice = "If 1.200 means 1200, export it with no separator."

// maxParts is the most values, headers and real costs that one request may have.
const maxParts = 256

var errTooManyParts = fmt.Errorf("it has over %d values, headers and settled costs", maxParts)

// setParts sets the values, headers and real costs.
func (r *recordReader) setParts(req *Request) error {
	if len(r.parts) == 0 {
		return nil
	}
	if len(r.parts) > maxParts {
		return errTooManyParts
	}
	slices.SortStableFunc(r.parts, func(a, b part) int { return cmp.Or(cmp.Compare(a.from.part, b.from.part), a.from.rank-b.from.rank) })
	r.parts = slices.CompactFunc(r.parts, func(a, b part) bool { return a.from.part == b.from.part })
	for _, p := range r.parts {
		budget, isCost := strings.CutPrefix(p.from.part, SettledField)
		if !isCost {
			if r.schema.style == typed {
				p.value = tidyID(p.value, r.out)
			}
			req.Parts = append(req.Parts, Part{p.from.part, p.value, p.from.hashed})
			continue
		}
		switch cost, ok := r.number(p.value, p.from); {
		case r.schema.style == verbatim && p.from.rank >= rankUsual && !isDigits(p.value):
			return errors.New("a settled cost is not a whole number")
		case ok && (cost <= 1e12 || r.schema.style == verbatim && cost < math.MaxInt64):
			req.Settled = append(req.Settled, Settlement{budget, int64(math.Ceil(cost))}) // rounded up, as by the gateway
		default:
			r.out.note("Some values of " + Printable(p.from.part) + " are not numbers from 0 to 10^12. Those requests keep their reserve. " + separatorAdvice)
		}
	}
	return nil
}

// setCost takes a whole number. Any other may be money, and the request is no less real,
// unless the column is known to be meant.
func (r *recordReader) setCost(req *Request, meant bool) error {
	n, ok := r.number(r.value[colCost], r.from[colCost])
	switch {
	case ok && n == math.Trunc(n) && n <= math.MaxInt32:
		req.Cost = int(n)
	case meant:
		return fmt.Errorf("the cost %.40q is not a whole number", r.value[colCost])
	default:
		r.out.note(fmt.Sprintf("Some costs are not whole numbers, and were left out. Whole ones count against the limit: "+
			"if the column %s means something else, give --field cost=-. "+separatorAdvice, quoteName(r.from[colCost].name)))
	}
	return nil
}
