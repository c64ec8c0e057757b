package logs

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A schema says what the columns of one file mean. It is settled by the start of
// the file, so that every line is read by the same rules.
type schema struct {
	dialect
	opts       *settings
	vocabulary vocabulary
	sample     sample
	// objects are the nested ones that hold the request, such as "httpRequest.".
	objects  []string
	misnamed []string // columns that were passed over
	notes    []string // about those

	semicolons bool // it is a table of the kind that goes with a decimal comma
	sidecar    bool // Envoy logged inbound requests, so its outbound ones are the service's own calls
	isExport   bool // the records are there to carry messages that are requests
}

// A sample has the values that the start of a file gives each column, but for empty
// ones. A column is there under each of its keysOf.
type sample map[string][]string

// has reports whether the file has each of some marks, or each of those after an "or". A
// mark is a column, or !column for its absence, or column=pattern for one of its values, or
// a choice of these with | between. The patterns time and address are of most values.
func (s sample) has(marks string) bool {
	found := func(mark string) bool {
		name, pattern, _ := strings.Cut(mark, "=")
		values, exists := s[fold(name)]
		switch pattern {
		case "":
			return exists != strings.HasPrefix(mark, "!")
		case "time":
			return s.most(name, isStamp)
		case "address":
			return s.most(name, isHops)
		}
		return slices.ContainsFunc(values, func(v string) bool {
			matches, _ := path.Match(pattern, v)
			return matches
		})
	}
	return slices.ContainsFunc(strings.Split(marks, " or "), func(set string) bool {
		return all(strings.Fields(set), func(choice string) bool { return slices.ContainsFunc(strings.Split(choice, "|"), found) })
	})
}

// most reports whether over half of a column's values pass a test.
func (s sample) most(name string, test func(string) bool) bool {
	return 2*count(s[fold(name)], test) > len(s[fold(name)])
}

func count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

func all[T any](items []T, test func(T) bool) bool { return count(items, test) == len(items) }

// newSchema reads the start of a file once, to see its columns. forced is the name
// of a dialect to take whatever they show, or "".
func newSchema(src *source, f *format, forced string) *schema {
	s := &schema{dialect: f.dialect, opts: src.opts, sample: sample{}, semicolons: f.isTable && src.header.Separator == ';'}
	r := newRecordReader(s, &output{})
	r.surveying = true
	src.try(f.newParser(src, r), r)
	names := r.names()
	for _, name := range names {
		for _, key := range keysOf(name) {
			s.sample[key] = append(s.sample[key], r.bindings[name].values...)
		}
	}
	if f.rename != nil {
		s.names = s.names.with(f.rename(s.sample))
	}
	if f.style == typed {
		s.chooseDialect(names, f, forced)
	}
	s.vocabulary = newVocabulary(s.names)
	if s.style == typed {
		s.findObjects(names)
		s.dropMisnomers(names)
	}
	s.sidecar = slices.ContainsFunc(s.sample[fold("upstream_cluster")], isInbound)
	return s
}

func (s *schema) chooseDialect(names []string, f *format, forced string) {
	fits := func(d dialect) bool {
		allowed := func(name string) bool {
			key, _, _ := strings.Cut(name, ".")
			return d.only == "" || slices.Contains(strings.Fields(d.only), key)
		}
		return s.sample.has(d.marks) && all(names, allowed)
	}
	i := slices.IndexFunc(dialects, func(d dialect) bool {
		return f.name == "jsonl" && d.name != "" && d.name == cmp.Or(forced, d.name) && fits(d)
	})
	if i < 0 && forced != "" {
		i = slices.IndexFunc(dialects, func(d dialect) bool { return d.name == forced })
	}
	if i >= 0 {
		s.dialect = dialects[i]
		return
	}
	for _, d := range dialects {
		if d.name != "" || !strings.Contains(cmp.Or(d.in, f.name), f.name) || !fits(d) {
			continue
		}
		s.names = s.names.with(d.names)
		s.sampled, s.hops = s.sampled || d.sampled, s.hops || d.hops
		if d.accept != nil {
			s.accept = d.accept
		}
	}
}

// findObjects finds those that have two of a caller, a method and a path. Any other may
// well describe something else, as kubernetes.host and db.user do.
func (s *schema) findObjects(names []string) {
	inside := map[string]columnSet{}
	for _, name := range names {
		for i := range min(len(name), maxName) {
			if name[i] != '.' {
				continue
			}
			object := name[:i+1]
			inside[object] |= s.vocabulary.columns(name[i+1:])
			if inside[object].count(callerColumns, 1<<colMethod|1<<colRequest, 1<<colPath|1<<colRequest) >= 2 && !otherRequestPattern.MatchString(object) {
				s.objects = addOnce(s.objects, object, maxDepth)
			}
		}
	}
}

// otherRequestPattern is the name of an object that may look like the caller's request, and is not.
var otherRequestPattern = regexp.MustCompile(`(?i)upstream|backend|outgoing|outbound|config|err|\b(db|database|file|server|target|destination|\d+)\.`)

// usual returns what a name means if no --field is about it.
func (s *schema) usual(name string) (meaning, bool) {
	if m, ok := s.decisionPart(name); ok {
		return m, true
	}
	m, ok := s.vocabulary.find(name)
	for _, object := range s.objects {
		if inner, nested := strings.CutPrefix(name, object); nested && !ok {
			m, ok = s.vocabulary.find(inner)
			m.rank += rankNested
		}
	}
	return m, ok && !slices.Contains(s.misnamed, name)
}

var logFilePattern = regexp.MustCompile(`(?i)\.log([._-][\d._-]+)?(\.gz|\.zst)?$|(access|error)[_-]log[\d._-]*$|^/var/(log|lib/docker)/|^[a-z]:[/\\]`)

// misnomers find a column that has a usual name and holds something else. It
// is passed over if that is true of every value.
var misnomers = map[column]struct {
	holds string
	test  func(value string) bool
}{
	colPath: {"the name of a log file", logFilePattern.MatchString},
	colMethod: {"no HTTP method", func(v string) bool {
		first, _ := cutWord(v)
		return v != strings.ToUpper(v) && !isHTTPMethod(strings.ToUpper(first))
	}},
}

func (s *schema) dropMisnomers(names []string) {
	for _, name := range names {
		m, _ := s.usual(name)
		values := s.sample[fold(name)]
		if wrong, ok := misnomers[m.column]; ok && !s.opts.given.has(m.column) && values != nil && all(values, wrong.test) {
			s.misnamed = append(s.misnamed, name)
			s.notes = append(s.notes, fmt.Sprintf("The column %s was passed over, since it holds %s. To use it, give --field %s=%[1]s.",
				quoteName(name), wrong.holds, fieldNames[m.column]))
		}
	}
}
