package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDepth is how deep columns are looked for.
const maxDepth = 12

const errNotObject foreignLine = "not a JSON object"

var jsonFormat = &format{
	dialect:   dialect{name: "jsonl", names: usualNames},
	fits:      func(text string, _ *settings) bool { return objectPattern.MatchString(text) },
	newParser: newJSONParser,
}

var (
	objectPattern = regexp.MustCompile(`^[\s\x1e\x{feff}]*\{\s*"[^"]*"\s*:`)
	// A document is an array of objects, or objects spread over lines.
	documentPattern = regexp.MustCompile(`^\s*(\[\s*(\{|\]?\s*$)|\{\s*\n\s*"|\{[^\n]*[\[{,]\s*\n[ \t]+["{])`)
	// nanPattern finds strings, so as to keep them, and what Python writes for a number that JSON cannot hold.
	nanPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)
)

// isValidJSON leaves long text to encoding/json, which unlike gjson limits its depth.
func isValidJSON(text string) bool {
	if len(text) < 10_000 {
		return gjson.Valid(text)
	}
	return json.Valid([]byte(text))
}

// A jsonReader finds records in JSON objects, and columns in those.
type jsonReader struct {
	*recordReader
	list string // the path of the list that holds each object's records, if any does
	name []byte // of the value being visited
}

func newJSONParser(src *source, records *recordReader) parser {
	r := &jsonReader{recordReader: records, list: findList(src)}
	objects := &objectCutter{read: r.readText, out: r.out}
	return parser{
		parse: func(l line) error {
			l.text = strings.TrimLeft(l.text, " \t\x1e\ufeff") // files joined by cat keep their marks
			switch {
			case l.text == "":
			case src.document:
				objects.write(l)
			case l.text[0] != '{' && !documentPattern.MatchString(l.text):
				return errNotObject
			case l.text[0] == '{' && isValidJSON(l.text):
				return r.readObject(l)
			default: // it has several objects, a comma after one, or a fault
				objects.write(l)
				objects.end()
			}
			return nil
		},
		end: objects.end,
	}
}

// readText reads what may be an object.
func (r *jsonReader) readText(l line) error {
	if !strings.HasPrefix(l.text, "{") {
		return errNotObject
	}
	valid := isValidJSON(l.text)
	if !valid { // gjson would pass over a bare NaN, and take the next key for its value
		l.text = nanPattern.ReplaceAllStringFunc(l.text, quoteNaN)
	}
	// It reads as much as there is of an object that is cut short.
	if !valid && !r.trial && !isValidJSON(l.text) {
		return fmt.Errorf("not valid JSON: %w", json.Unmarshal([]byte(l.text), new(struct{})))
	}
	return r.readObject(l)
}

func quoteNaN(token string) string {
	if token[0] == '"' {
		return token
	}
	return `"` + token + `"`
}

func (r *jsonReader) readObject(l line) error {
	object := gjson.Parse(l.text)
	if r.list == spanList {
		return r.readSpans(l, object)
	}
	read := func(record gjson.Result) error {
		r.begin(l)
		r.visit(record, 0)
		return r.end()
	}
	if r.list != "" {
		if list := object.Get(r.list); list.IsArray() {
			r.readEach(list, l, read)
			return nil
		}
	}
	return read(object)
}

// readEach reads a list of records that share a line, and reports each.
func (r *jsonReader) readEach(list gjson.Result, l line, read func(gjson.Result) error) {
	for _, item := range list.ForEach {
		l.text = item.Raw
		r.out.report(l, read(item))
	}
}

// visit sets every value under the current name. An object's values are named by their
// keys, with dots between. So are the pairs in a list, and its other objects by number.
func (r *jsonReader) visit(value gjson.Result, depth int) {
	if value.Type != gjson.JSON || value.Raw == "{}" || depth == maxDepth {
		r.leaf(value)
		return
	}
	name, array := len(r.name), value.IsArray()
	tags := array && bytes.HasSuffix(r.name, []byte("tags"))
	var list []string
	for key, child := range value.ForEach {
		label := key.Str
		if array {
			label, child = pairOf(child, tags)
		}
		if array && label == "" && child.Type != gjson.JSON {
			list = append(list, scalarText(child))
			continue
		} else if array && label == "" {
			label = strconv.Itoa(int(key.Num))
		}
		if name > 0 {
			r.name = append(r.name, '.')
		}
		r.name = append(r.name, label...)
		if len(r.name) <= maxName {
			r.visit(child, depth+1)
		}
		r.name = r.name[:name]
	}
	if list != nil { // the values of a header
		r.leaf(gjson.Result{Type: gjson.String, Str: strings.Join(list, ", ")})
	}
}

// pairOf returns the name and value of an item such as {"name": "Host", "value": "a"}, or
// of a tag such as "env:prod". Any other item is returned with no name.
func pairOf(item gjson.Result, isTag bool) (string, gjson.Result) {
	if name, text, ok := strings.Cut(item.Str, ":"); ok && isTag {
		return name, gjson.Result{Type: gjson.String, Str: text}
	}
	var name string
	var value gjson.Result
	for key, member := range item.ForEach {
		switch key.Str {
		case "key", "name", "field":
			name = member.Str
		case "value":
			value = member
		default:
			return "", item
		}
	}
	if value.IsObject() { // OTLP names each value's type: {"stringValue": "a"}
		value = value.Get("*Value")
	}
	if value.IsObject() {
		value = value.Get("values.#.*Value")
	}
	if name == "" || !value.Exists() {
		return "", item
	}
	return name, value
}

func (r *jsonReader) leaf(value gjson.Result) {
	b := r.bindings[string(r.name)] // which does not copy the name, as bind's argument would
	if b == nil {
		b = r.bind(string(r.name))
	}
	if value.Type == gjson.Number {
		b.decimal = '.'
	}
	if value.Type != gjson.JSON {
		r.set(b, scalarText(value))
	}
}

// scalarText keeps a number's own digits, so that a large id stays exact.
func scalarText(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.String()
}
