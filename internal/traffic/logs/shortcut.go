package logs

import (
	"strings"
	"time"
)

// withShortCut reads the plainest combined lines without a record, in half the time. Most
// large logs are nothing else. FuzzShortCut holds it to the result of the long way.
func withShortCut(long parser, r *recordReader) parser {
	// The first line of each shape goes the long way, which notes the columns that it uses.
	var shown [8]bool
	out := r.out
	return parser{parse: func(l line) error {
		req := out.next()
		plain := l.export == nil && l.service == "" && l.copies == 0 && readPlainLine(l.text, req, &r.times)
		shape := min(len(req.UserAgent), 1) | min(len(req.ForwardedFor), 1)<<1
		if req.HasDuration {
			shape |= 4
		}
		if plain && shown[shape] {
			r.requests++
			return nil
		}
		out.requests = out.requests[:len(out.requests)-1]
		shown[shape] = shown[shape] || plain
		return long.parse(l)
	}}
}

// readPlainLine takes: address - - [time] "GET /path HTTP/1.1" 200 size "referer" "agent",
// with nothing escaped, and whatever was added to that.
func readPlainLine(text string, req *Request, times *timeParser) bool {
	const request = len(`- - [` + localLayout + `] "`)
	peer, rest := cutWord(text)
	if len(rest) < request || rest[:5] != "- - [" || rest[request-3:request] != `] "` || strings.IndexByte(rest, '\\') >= 0 {
		return false
	}
	stamp, err := times.parse(rest[5 : request-3])
	line, rest := cutByte(rest[request:], '"')
	if err != nil || stamp.local || stamp.noSeconds || stamp.ambiguous() || stamp.proves != "" || len(rest) < len(" 200 0") || rest[0] != ' ' || rest[4] != ' ' {
		return false
	}
	req.Time, req.WholeSecond, req.Status = stamp.at.UnixMilli(), stamp.wholeSecond, digitsValue(rest[1:4])
	req.Method, line = cutRequestLine(trimValue(line), false)
	req.Path, req.Query = cutByte(line, '?')
	size, rest := cutByte(rest[5:], '"')
	_, rest = cutByte(rest, '"')
	rest, hasAgent := strings.CutPrefix(rest, ` "`)
	agent, rest := cutByte(rest, '"')
	if agent != "-" {
		req.UserAgent = trimValue(agent)
	}
	var forwarded, took string
	if strings.HasPrefix(rest, " ") {
		forwarded, took = readAdded(rest[1:])
		req.Duration, _ = time.ParseDuration(strings.TrimSuffix(took, "s") + "s")
		req.HasDuration = took != ""
	}
	setPeer(req, peer, trimValue(forwarded))
	return req.Status >= 0 && req.Address.IsValid() && !req.Address.IsUnspecified() && !strings.HasSuffix(peer, ",") && req.Method != "" && strings.HasPrefix(req.Path, "/") &&
		(hasAgent && strings.HasSuffix(size, " ") || strings.HasSuffix(text, size) && isDigits(size))
}
