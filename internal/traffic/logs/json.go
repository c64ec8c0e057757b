package logs

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDepth is how deep columns are looked for, and maxNesting how deep a
// record may be at all: validating it takes stack for each level.
const (
	maxDepth   = 12
	maxNesting = 10_000
)

var (
	errNotObject  = errors.New("not a JSON object")
	errTooNested  = errors.New("the JSON is nested over 10,000 levels deep")
	errLongObject = errors.New("the JSON object is over 16 MiB")

	// A document is an array of objects, or objects spread over lines.
	documentPattern = regexp.MustCompile(`^\s*(\[\s*(\{|\]\s*$)|\{\s*\n\s*"|\{[^\n]*[\[{,]\s*\n[ \t]+["{])`)
)

// A jsonReader finds columns in JSON objects.
type jsonReader struct {
	*recordReader
	name, folded []byte // of the value being visited
	found        []meaning
	wrapped      bool // the records have been in an array inside an object
}

// isWrapper reports whether a folded key only groups others, so that
// attributes.usr.id is found as usr.id.
func isWrapper(key []byte) bool {
	switch string(key) {
	case "attributes", "custom", "fields", "source", "jsonpayload", "properties", "context", "extra", "data",
		"request", "req", "headers":
		return true
	}
	return false
}

// load makes an object the current record.
func (r *jsonReader) load(object gjson.Result) {
	r.record = record{}
	r.visitRoot("", object)
}

func (r *jsonReader) visitRoot(name string, value gjson.Result) {
	r.name, r.folded = append(r.name[:0], name...), appendFolded(r.folded[:0], name)
	r.visit(value, 0, 0)
}

// visit offers every value under the current name, whose first short bytes,
// once folded, are wrappers.
func (r *jsonReader) visit(value gjson.Result, short, depth int) {
	if value.Type != gjson.JSON {
		r.leaf(scalarText(value), short)
		return
	}
	if depth == maxDepth {
		return
	}
	if isWrapper(r.folded[short:]) {
		short = len(r.folded)
	}
	name, folded, array, tags := len(r.name), len(r.folded), value.IsArray(), string(r.folded[short:]) == "tags"
	var list []string
	value.ForEach(func(key, child gjson.Result) bool {
		label := key.Str
		if array {
			label = strconv.Itoa(int(key.Num))
			if tag, text, ok := strings.Cut(child.Str, ":"); ok && tags {
				label, child.Str = tag, text
			} else if child.Type != gjson.JSON {
				list = append(list, scalarText(child))
			}
		}
		if name > 0 {
			r.name = append(r.name, '.')
		}
		// A name this long is no column's, and costs its length for each value below it.
		if len(label) <= 256 && (!array || tags || child.Type == gjson.JSON) {
			r.name, r.folded = append(r.name, label...), appendFolded(r.folded, label)
			r.visit(child, short, depth+1)
		}
		r.name, r.folded = r.name[:name], r.folded[:folded]
		return true
	})
	if list != nil { // the values of a header
		r.leaf(strings.Join(list, ", "), short)
	}
}

func (r *jsonReader) leaf(text string, short int) {
	r.found = r.meanings(r.found[:0], r.name, r.folded, r.folded[short:])
	for _, m := range r.found {
		r.offer(m, text)
	}
}

// scalarText keeps a number's own digits, so that a large id stays exact.
func scalarText(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.String()
}

func parseObject(text string) (gjson.Result, error) {
	text = strings.TrimLeft(text, " \t\x1e\ufeff") // files joined by cat keep their marks
	switch {
	case !strings.HasPrefix(text, "{"):
		return gjson.Result{}, errNotObject
	case tooNested(text):
		return gjson.Result{}, errTooNested
	case !gjson.Valid(text):
		// gjson does not say what is wrong.
		return gjson.Result{}, fmt.Errorf("not valid JSON: %w", cmp.Or(json.Unmarshal([]byte(text), new(struct{})), errNotObject))
	}
	return gjson.Parse(text), nil
}

// joinedObjects returns the objects of a line that holds several, or one with a
// comma after it, as a list. If any is broken, the list does not exist.
func joinedObjects(line string) gjson.Result {
	var objects []string
	err := eachObject(strings.NewReader(line), func(_ int, text string) error {
		objects = append(objects, text)
		_, err := parseObject(text)
		return err
	})
	if err != nil || objects == nil {
		return gjson.Result{}
	}
	return gjson.Parse("[" + strings.Join(objects, ",") + "]")
}

func tooNested(text string) bool {
	if len(text) < maxNesting {
		return false
	}
	var n nesting
	for i := range len(text) {
		if n.step(text[i]); n.depth > maxNesting {
			return true
		}
	}
	return false
}

// nesting follows JSON's brackets a byte at a time.
type nesting struct {
	depth           int
	quoted, escaped bool
}

func (n *nesting) step(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case n.quoted:
		n.escaped, n.quoted = c == '\\', c != '"' && c != '\n'
	case c == '"':
		n.quoted = true
	case c == '{', c == '[':
		n.depth++
	case c == '}', c == ']':
		n.depth--
	}
}

// eachObject cuts a document into its outermost objects, and holds one at a
// time. It also passes on what lies between them, and an unfinished last one,
// which will not parse. An object over maxLine comes as "".
func eachObject(r io.Reader, yield func(line int, text string) error) error {
	in := bufio.NewReader(r)
	var (
		n           nesting
		text        []byte
		line, start = 1, 0
	)
	end := func() error {
		object, at := "", start
		if len(text) <= maxLine {
			object = string(text)
		}
		text, start = text[:0], 0
		return yield(at, object)
	}
	for {
		c, err := in.ReadByte()
		if errors.Is(err, io.EOF) {
			if start == 0 {
				return nil
			}
			return end()
		} else if err != nil {
			return err
		}
		if c == '\n' {
			line++
		}
		if start == 0 {
			if strings.IndexByte("[], \t\r\n", c) >= 0 {
				continue
			}
			start, n = line, nesting{}
		}
		if len(text) <= maxLine {
			text = append(text, c)
		}
		n.step(c)
		if n.depth <= 0 && (text[0] == '{' || c == '\n' || c == ',' && !n.quoted) {
			if err := end(); err != nil {
				return err
			}
		}
	}
}

// sampleObjects returns the first objects of a file. The last may be cut short.
func sampleObjects(src *source) []gjson.Result {
	const most = 50
	var objects []gjson.Result
	add := func(_ int, text string) error {
		if text = strings.TrimLeft(text, " \t\x1e"); strings.HasPrefix(text, "{") && strings.Contains(text, `":`) || strings.HasPrefix(text, `{"`) {
			objects = append(objects, gjson.Parse(text))
		}
		if len(objects) == most {
			return io.EOF
		}
		return nil
	}
	if documentPattern.MatchString(src.head) {
		_ = eachObject(strings.NewReader(src.head), add) // only add can fail, to stop
		return objects
	}
	lines := src.lines[:min(most, len(src.lines))]
	for _, line := range lines {
		_ = add(0, line) // lines is short enough
	}
	if len(objects)*10 < len(lines) { // a stray object, such as in a cell of a table
		return nil
	}
	return objects
}
