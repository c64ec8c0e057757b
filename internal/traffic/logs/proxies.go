package logs

import (
	"errors"
	"strings"
)

const maxWords = 32 // of an Envoy or ALB line; later ones are not read

// words is a line cut at spaces that are outside quotes.
type words struct {
	n      int
	text   [maxWords]string // without the quotes
	quoted [maxWords]bool
}

// split takes a quote as closing only before a space, as Envoy escapes none.
func (w *words) split(line string) {
	*w = words{}
	for ; line != "" && w.n < maxWords; w.n++ {
		if line[0] != '"' {
			w.text[w.n], line = cutWord(line)
			continue
		}
		value, rest, found := strings.Cut(line[1:], `" `)
		if !found {
			value = strings.TrimSuffix(value, `"`)
		}
		w.text[w.n], w.quoted[w.n], line = value, true, rest
	}
}

var (
	envoyColumns = []string{"x-forwarded-for", "user-agent", "x-request-id", "authority", "upstream_host"}
	errNotEnvoy  = errors.New("not in Envoy's default format")
)

func newEnvoyParser(b bindings) lineParser {
	var w words
	return func(line string, out *output) error {
		if line[0] != '[' {
			return errNotEnvoy
		}
		w.split(line)
		// envoyColumns are the first quoted words in a row. Istio's come later than Envoy's.
		const plainStart = 8
		at, run := plainStart, 0
		for ; at < w.n && run < len(envoyColumns); at++ {
			if run++; !w.quoted[at] {
				run = 0
			}
		}
		if run < len(envoyColumns) || !w.quoted[1] {
			return errNotEnvoy
		}
		values := w.text[at-run : at]

		var r Request
		if err := setRFC3339(&r, strings.Trim(w.text[0], "[]")); err != nil {
			return err
		}
		if r.Status = digitsValue(w.text[2]); r.Status < 0 {
			return errLineStatus
		}
		if w.text[1] == "- - -" { // a TCP connection
			out.ignore()
			return nil
		}
		setRequestLine(&r, w.text[1])
		if hasValue(values[3]) {
			r.Host = values[3]
		}
		if at-run > plainStart && at+3 < w.n {
			r.Address = peerAddress(w.text[at+3])
		}
		if forwarded := values[0]; hasValue(forwarded) {
			if r.Address.IsValid() {
				r.ForwardedFor = forwarded
			} else {
				setPeer(&r, forwarded) // Envoy at the edge appends its peer
			}
		}
		b.apply(out.next(r), values, verbatim)
		return nil
	}
}

var (
	albColumns = strings.Fields(`type time elb client target request_processing_time target_processing_time
		response_processing_time elb_status_code target_status_code received_bytes sent_bytes request user_agent
		ssl_cipher ssl_protocol target_group_arn trace_id domain_name chosen_cert_arn matched_rule_priority request_creation_time`)
	errNotALB = errors.New("not in the format of an Application Load Balancer")
)

func newALBParser(b bindings) lineParser {
	const end, client, durations, status, request, created = 1, 3, 5, 8, 12, 21
	var w words
	return func(line string, out *output) error {
		switch kind, _ := cutWord(line); kind {
		case "http", "https", "h2", "grpcs", "ws", "wss":
		default:
			return errNotALB
		}
		if w.split(line); !w.quoted[request] {
			return errNotALB
		}
		var r Request
		if setRFC3339(&r, w.text[created]) != nil {
			if err := setRFC3339(&r, w.text[end]); err != nil {
				return err
			}
			for _, s := range w.text[durations:status] {
				took, _ := secondsAsMillis(s) // -1 means unknown
				r.Time -= took
			}
		}
		// An IPv6 client may have no brackets, so the port goes first.
		if i := strings.LastIndexByte(w.text[client], ':'); i >= 0 {
			setPeer(&r, strings.Trim(w.text[client][:i], "[]"))
		}
		r.Status = max(0, digitsValue(w.text[status]))
		setRequestLine(&r, w.text[request])
		r.Host = strings.TrimSuffix(strings.TrimSuffix(r.Host, ":80"), ":443")
		b.apply(out.next(r), w.text[:], verbatim)
		return nil
	}
}
