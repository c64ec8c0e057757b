package meter

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An OpenAI-style stream has no usage unless its request asks for it.

// AskForUsage returns a request's body so that it does, and reports whether that changed it.
// It rejects one that a server could read in another way than weir does, with an error that
// follows the words "the body".
func AskForUsage(body []byte) (_ []byte, changed bool, err error) {
	// gjson's parser checks nothing, and finds where each value is.
	if !isValidJSON(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return nil, false, errors.New("is not a JSON object")
	}
	root := gjson.ParseBytes(body)
	stream, err := member(root, "stream")
	if err != nil {
		return nil, false, err
	}
	if stream.Type != gjson.True {
		if stream.Type != gjson.False && stream.Type != gjson.Null {
			err = errors.New("has a stream that is neither true nor false")
		}
		return body, false, err
	}
	options, err := member(root, "stream_options")
	if err != nil {
		return nil, false, err
	}
	const asking = `"include_usage":true`
	replace := func(at, length int, text string) ([]byte, bool, error) {
		return slices.Concat(body[:at], []byte(text), body[at+length:]), true, nil
	}
	switch {
	case !options.Exists():
		return replace(stream.Index+len(stream.Raw), 0, `,"stream_options":{`+asking+`}`)
	case options.Type == gjson.Null:
		return replace(options.Index, len(options.Raw), `{`+asking+`}`)
	case !options.IsObject():
		return nil, false, errors.New("has stream_options that are not an object")
	}
	switch asks, err := member(options, "include_usage"); {
	case err != nil || asks.Type == gjson.True:
		return body, false, err
	case asks.Exists():
		return replace(asks.Index, len(asks.Raw), "true")
	case strings.TrimSpace(options.Raw[1:]) == "}":
		return replace(options.Index+1, 0, asking)
	default:
		return replace(options.Index+1, 0, asking+",")
	}
}

// maxDepth is the nesting that encoding/json allows.
const maxDepth = 10_000

// isValidJSON is json.Valid, several times faster on a prompt. gjson's check recurses
// without a bound, so it gets only what has too few brackets to be deep.
func isValidJSON(body []byte) bool {
	if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) > maxDepth {
		return json.Valid(body)
	}
	return gjson.ValidBytes(body)
}

// member returns the one of an object's that has a name. Servers differ on which of two
// they take, and some ignore case, underscores and hyphens.
func member(object gjson.Result, name string) (found gjson.Result, err error) {
	for key, value := range object.ForEach {
		if len(key.Str) > 2*len(name) || !strings.EqualFold(withoutDashes.Replace(key.Str), withoutDashes.Replace(name)) {
			continue
		}
		if key.Str != name || found.Exists() {
			return found, errors.New("has " + name + " twice, or in another spelling")
		}
		found = value
	}
	return found, nil
}

var withoutDashes = strings.NewReplacer("_", "", "-", "")

// maxUsageEvent is many times the size of an event that has only usage.
const maxUsageEvent = 16 << 10

// HideUsage takes out of a stream the event that AskForUsage has caused.
func HideUsage(res *http.Response) {
	if !strings.Contains(strings.ToLower(res.Header.Get("Content-Type")), "event-stream") || codingOf(res.Header) != "" {
		return
	}
	res.Header.Del("Content-Length")
	res.ContentLength, res.Body = -1, &usageFilter{ReadCloser: res.Body}
}

// A usageFilter passes each event on as soon as it has ended, or is seen to have a choice.
// No client acts on one any sooner.
type usageFilter struct {
	io.ReadCloser
	ready   bytes.Buffer
	event   []byte // what is held of the one that is being read
	passing bool   // it is not held
	// midLine is set if the line that is being read has any text, and afterCR if a CR was the last byte.
	midLine, afterCR bool
	dropped          bool // the previous event was
	err              error
}

func (f *usageFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 && f.err == nil {
		var n int
		n, f.err = f.ReadCloser.Read(p)
		f.filter(p[:n])
		if f.err != nil {
			f.endEvent()
		}
	}
	n, _ := f.ready.Read(p) // its only error is that it is empty
	if f.ready.Len() == 0 {
		return n, f.err
	}
	return n, nil
}

func (f *usageFilter) filter(p []byte) {
	for len(p) > 0 {
		n := max(lineLength(p), 1)
		piece, isBreak := p[:n], p[0] == '\r' || p[0] == '\n'
		restOfCRLF := f.afterCR && p[0] == '\n'
		p, f.afterCR = p[n:], p[0] == '\r'
		switch {
		case restOfCRLF && len(f.event) == 0 && !f.passing: // of the event that has just ended
			if !f.dropped {
				f.ready.Write(piece)
			}
			continue
		case f.passing:
			f.ready.Write(piece)
		default:
			f.event = append(f.event, piece...)
		}
		if isBreak && !restOfCRLF && !f.midLine {
			f.endEvent()
		}
		f.midLine = !isBreak
	}
	if len(f.event) > maxUsageEvent || hasChoice(f.event) {
		f.ready.Write(f.event)
		f.event, f.passing = f.event[:0], true
	}
}

func (f *usageFilter) endEvent() {
	f.dropped = len(f.event) <= maxUsageEvent && !hasChoice(f.event) && gjson.GetBytes(dataOf(f.event), "usage").IsObject()
	if !f.dropped {
		f.ready.Write(f.event)
	}
	f.event, f.passing = f.event[:0], false
}

// dataOf returns the JSON of an event, and whatever follows that.
func dataOf(event []byte) []byte {
	_, data, _ := bytes.Cut(event, []byte(dataField))
	return data
}

func hasChoice(event []byte) bool {
	return len(event) > 0 && gjson.GetBytes(dataOf(event), "choices.0").Exists()
}
