package logs

import (
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// structuredFormats have named columns. The particular come before the general.
var structuredFormats = slices.Concat(
	otlpDialect.formats(), datadogDialect.formats(), caddyDialect.formats(), traefikDialect.formats(),
	decisionDialect.formats(), jsonDialect.formats(), tableFormats,
)

// A dialect is one program's way of writing requests as JSON.
type dialect struct {
	name       string
	vocabulary vocabulary
	hint       string // for a file with no request
	// wrote reports whether an object, which may be cut short, is in this dialect.
	wrote func(object gjson.Result) bool
	// read adds an object's requests to out. An error means a broken record.
	read func(r *jsonReader, object gjson.Result, out *output) error
}

// formats returns two ways to read the dialect. Lines are parsed in parallel if
// the first ones settle everything that would take the whole file to judge.
func (d dialect) formats() []format {
	recognise := func(src *source) bool { return slices.ContainsFunc(sampleObjects(src), d.wrote) }
	return []format{
		{name: d.name, stream: d.stream, recognise: func(src *source) bool { return recognise(src) && !d.settled(src) }},
		{name: d.name, lines: d.lines, recognise: recognise},
	}
}

func (d dialect) settled(src *source) bool {
	r, err := d.newReader(src)
	if err != nil || documentPattern.MatchString(src.head) {
		return false
	}
	out, parse := &output{opts: src.opts}, d.parser(r)
	for _, line := range src.lines[:min(20, len(src.lines))] {
		_ = parse(line, out) // broken lines are counted when the file is read
	}
	return out.err == nil && len(out.requests) > 0 && r.complete() && !r.swappable
}

func (d dialect) newReader(src *source) (*jsonReader, error) {
	r, err := newRecordReader(src.opts, d.vocabulary)
	return &jsonReader{recordReader: r}, err
}

func (d dialect) parser(r *jsonReader) lineParser {
	return func(line string, out *output) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		object, err := parseObject(line)
		if err == nil {
			return d.read(r, object, out)
		}
		if list := joinedObjects(line); list.Exists() {
			return readEach(list, out, func(object gjson.Result) error { return d.read(r, object, out) })
		}
		return err
	}
}

func (d dialect) lines(src *source) (func() lineParser, error) {
	_, err := d.newReader(src)
	return func() lineParser {
		r, _ := d.newReader(src) // the same options passed above
		return d.parser(r)
	}, err
}

func (d dialect) stream(src *source, text io.Reader, out *output) error {
	r, err := d.newReader(src)
	if err != nil {
		return err
	}
	src.hint = d.hint
	parse := d.parser(r)
	if documentPattern.MatchString(src.head) {
		err = eachObject(text, func(line int, object string) error {
			if object == "" {
				out.skip(line, errLongObject.Error(), "")
			} else if err := parse(object, out); err != nil {
				out.skip(line, err.Error(), strings.Join(strings.Fields(object[:min(len(object), 1000)]), " "))
			}
			return out.flush()
		})
	} else {
		err = parseInOrder(text, parse, out)
	}
	if err != nil {
		return err
	}
	return r.finish(out)
}

func hasAny(object gjson.Result, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return object.Get(path).Exists() })
}

func hasOnly(object gjson.Result, keys ...string) bool {
	only := true
	object.ForEach(func(key, _ gjson.Result) bool {
		only = slices.Contains(keys, key.Str)
		return only
	})
	return only
}

// readEach reads a list of records that share a line. A broken one is counted
// without costing the others.
func readEach(list gjson.Result, out *output, read func(gjson.Result) error) error {
	var first error
	list.ForEach(func(_, item gjson.Result) bool {
		if err := read(item); err != nil && first == nil {
			first = err
		} else if err != nil {
			out.skipped++
		}
		return true
	})
	return first
}

var jsonDialect = dialect{
	name:       "jsonl",
	vocabulary: usualVocabulary,
	wrote:      func(gjson.Result) bool { return true },
	read: func(r *jsonReader, object gjson.Result, out *output) error {
		// An export may wrap its records: {"count": 2, "rows": [{...}, {...}]}.
		if !r.hasTime() && !r.hasIdentity() || r.wrapped {
			if list := wrappedList(r, object); list.Exists() {
				r.wrapped = true
				return readEach(list, out, func(item gjson.Result) error { return readObject(r, item, out) })
			}
		}
		return readObject(r, object, out)
	},
}

// wrappedList returns an object's first array of objects that are requests.
func wrappedList(r *jsonReader, object gjson.Result) (list gjson.Result) {
	object.ForEach(func(_, value gjson.Result) bool {
		if first := value.Get("0"); value.IsArray() && first.IsObject() {
			trial, _ := newRecordReader(r.opts, r.vocabulary) // r has the same options
			if (&jsonReader{recordReader: trial}).load(first); trial.hasTime() && trial.named {
				list = value
			}
		}
		return !list.Exists()
	})
	return list
}

func readObject(r *jsonReader, object gjson.Result, out *output) error {
	r.load(object)
	if r.unpackMessage(); !r.named && r.value[colSeq] == "" {
		r.offered = true // if all records are like this one, say which column is missing
		out.ignore()
		return nil
	}
	return r.emit(out)
}

var decisionKeys = strings.Fields(`time method host path address application person tier category cost outcome by limit remaining
	retry_after trial edge_trial fallback node seq edge_time edge_seq preflight category_given cost_given tier_assigned`)

var decisionDialect = dialect{
	name: "weir",
	vocabulary: newVocabulary(usualNames, spellings{
		colSeq: "seq", colEdgeTime: "edge_time", colEdgeSeq: "edge_seq", colNode: "node", colPreflight: "preflight",
	}),
	wrote: func(object gjson.Result) bool {
		return hasAny(object, "time") && (hasAny(object, "outcome") && hasAny(object, "seq") ||
			hasOnly(object, decisionKeys...) && hasAny(object, "person", "application", "address", "seq"))
	},
	read: func(r *jsonReader, object gjson.Result, out *output) error {
		r.verbatim = hasAny(object, "seq")
		return readObject(r, object, out)
	},
}

var caddyDialect = dialect{
	name: "caddy",
	vocabulary: newVocabulary(spellings{
		colEndTime: "ts", colDuration: "duration", colKind: "logger", colStatus: "status", colPerson: "user_id",
		colMethod: "request.method", colHost: "request.host", colPath: "request.uri",
		colAddress: "request.client_ip request.remote_ip request.remote_addr", colForwardedFor: "request.headers.X-Forwarded-For",
	}),
	hint: "Caddy writes requests only for a site with the log directive.",
	wrote: func(object gjson.Result) bool {
		logger := object.Get("logger").Str
		return strings.HasPrefix(logger, "http.log.") || hasAny(object, "ts") &&
			(logger == "http.auto_https" || logger == "tls.cache.maintenance" || hasAny(object, "request.remote_ip") && hasAny(object, "resp_headers"))
	},
	read: func(r *jsonReader, object gjson.Result, out *output) error {
		r.load(object)
		if logger := r.value[colKind]; !strings.HasPrefix(logger, "http.log.access") && (logger != "" || r.value[colPath] == "") {
			out.ignore()
			return nil
		}
		return r.emit(out)
	},
}

var traefikDialect = dialect{
	name: "traefik",
	vocabulary: newVocabulary(spellings{
		colTime: "StartUTC StartLocal time", colMethod: "RequestMethod", colHost: "RequestHost RequestAddr", colPath: "RequestPath",
		colStatus: "DownstreamStatus OriginStatus", colPerson: "ClientUsername",
		colAddress: "ClientAddr", colForwardedFor: "ClientHost request_X-Forwarded-For",
	}),
	wrote: func(object gjson.Result) bool {
		return hasAny(object, "StartUTC", "StartLocal", "DownstreamStatus", "RouterName") &&
			hasAny(object, "RequestMethod", "RequestPath", "ClientAddr", "ClientHost")
	},
	read: readObject,
}
