package logs

import (
	"errors"
	"strings"
	"time"
)

var combinedColumns = []string{"remote_addr", "remote_user", "http_referer", "http_user_agent", "http_x_forwarded_for"}

var errNotCombined = errors.New(`not in the form: address - user [time] "request" status`)

// A combinedParser reads the common and combined formats, whatever follows
// them. It allocates nothing for an ordinary line.
type combinedParser struct {
	bindings  bindings
	clock     localClock
	userKnown bool // the user is bound, or the note is given
}

func newCombinedParser(b bindings) lineParser {
	return (&combinedParser{bindings: b, userKnown: b.uses(1)}).parse
}

func (p *combinedParser) parse(line string, out *output) error {
	// The user can hold spaces and brackets, but no bare quote.
	end := strings.Index(line, `] "`)
	start := strings.LastIndexByte(line[:max(end, 0)], '[')
	if start < 1 || line[start-1] != ' ' {
		return errNotCombined
	}
	var r Request
	var ok bool
	if r.Time, ok = p.clock.parse(line[start+1 : end]); !ok {
		return errLineTime
	}
	r.WholeSecond = end-start-1 == len(localLayout)
	peer, user, ok := combinedClient(&r, line[:start-1])
	if !ok {
		return errNotCombined
	}

	rest := line[end+3:]
	end = closingQuote(rest)
	if end < 0 || len(rest) < end+3 || rest[end+1] != ' ' {
		return errLineStatus
	}
	setRequestLine(&r, rest[:end])
	r.Path = unescapeValue(r.Path)
	status, rest := cutWord(rest[end+2:])
	if r.Status = digitsValue(status); r.Status < 0 || len(status) != 3 {
		if status != "-" && status != "0" { // Traefik's, when no response was sent
			return errLineStatus
		}
		r.Status = 0
	}

	_, rest = cutWord(rest)
	referer, rest := cutQuoted(rest)
	agent, rest := cutQuoted(rest)
	// The format in nginx's own configuration file adds X-Forwarded-For.
	forwarded, _ := cutQuoted(rest)
	if hasValue(forwarded) && peerAddress(strings.TrimSpace(forwarded[strings.LastIndexByte(forwarded, ',')+1:])).IsValid() {
		r.ForwardedFor = forwarded
	}

	if user == `""` { // Apache's empty name
		user = ""
	}
	if !p.userKnown && hasValue(user) {
		p.userKnown = true
		out.note(remoteUserNote)
	}
	if added := out.next(r); p.bindings != nil {
		p.bindings.apply(added, []string{peer, user, referer, agent, forwarded}, unescapeValue)
	}
	return nil
}

// combinedClient reads what comes before the time: [virtual host] peer ident user.
func combinedClient(r *Request, s string) (peer, user string, ok bool) {
	peer, rest := cutWord(s)
	for strings.HasSuffix(peer, ",") && rest != "" { // X-Forwarded-For in place of the peer
		_, rest = cutWord(rest)
		peer = strings.TrimSuffix(s[:len(s)-len(rest)], " ")
	}
	ident, user := cutWord(rest)
	if ident != "-" && strings.Contains(user, " ") && peerAddress(ident).IsValid() && isHostLike(peer) {
		r.Host, peer = peer, ident
		ident, user = cutWord(user)
	}
	setPeer(r, peer)
	return peer, user, r.Address.IsValid() || ident == "-" && isHostLike(peer)
}

func cutWord(s string) (word, rest string) {
	for i := range len(s) {
		if s[i] == ' ' {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

// cutQuoted cuts off a quoted value, which may lack its last quote.
func cutQuoted(s string) (value, rest string) {
	if s == "" || s[0] != '"' {
		return "", ""
	}
	s = s[1:]
	end := closingQuote(s)
	if end < 0 {
		return s, ""
	}
	return s[:end], strings.TrimPrefix(s[end+1:], " ")
}

const localLayout = "02/Jan/2006:15:04:05 -0700"

// A localClock reads times in localLayout, and remembers the last day.
type localClock struct {
	day, zone string
	midnight  int64
}

func (c *localClock) parse(s string) (millis int64, ok bool) {
	if len(s) == len(localLayout) && s[14] == ':' && s[17] == ':' {
		h, m, sec := digitsValue(s[12:14]), digitsValue(s[15:17]), digitsValue(s[18:20])
		if h|m|sec < 0 || h > 23 || m > 59 || sec > 60 {
			return 0, false
		}
		if s[:12] != c.day || s[20:] != c.zone {
			t, err := time.Parse(localLayout, s[:12]+"00:00:00"+s[20:])
			if err != nil {
				return 0, false
			}
			c.day, c.zone, c.midnight = s[:12], s[20:], t.UnixMilli()
		}
		return c.midnight + int64(h*3600+m*60+sec)*1000, true
	}
	t, err := time.Parse(localLayout, s) // takes a fraction too
	return t.UnixMilli(), err == nil
}
