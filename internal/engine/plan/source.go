package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The bounds of a budget's sources.
const (
	maxSources     = 8
	MaxSourceDepth = 16  // names in a path
	MaxSourceName  = 128 // bytes in one
)

// A Source is where an answer has a request's real cost: a header, a path into JSON, or
// wherever a language model has its tokens.
type Source struct {
	LLM    bool
	Header string
	// Path has the name of a member, or the index in an array, for each level.
	Path []string
}

var sourceHeaderSyntax = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// ParseSource reads "llm", "header.NAME" or "json.PATH". An index is written a.0 or a[0].
func ParseSource(text string) (Source, error) {
	switch kind, rest, _ := strings.Cut(strings.TrimSpace(text), "."); strings.ToLower(kind) {
	case "llm":
		if rest == "" {
			return Source{LLM: true}, nil
		}
	case "header":
		if !sourceHeaderSyntax.MatchString(rest) {
			return Source{}, fmt.Errorf("%.80q names no header: write one such as header.X-Cost", text)
		}
		return Source{Header: rest}, nil
	case "json":
		path := strings.Split(strings.NewReplacer(".[", ".", "[", ".", "]", "").Replace("."+rest), ".")[1:]
		if len(path) > MaxSourceDepth || slices.ContainsFunc(path, func(name string) bool {
			return name == "" || len(name) > MaxSourceName || strings.ContainsAny(name, "$*+ ")
		}) {
			return Source{}, fmt.Errorf("%.80q is not a path: join up to %d names by dots, as in json.usage.total_tokens, and make a list of several to add them up", text, MaxSourceDepth)
		}
		return Source{Path: path}, nil
	}
	return Source{}, fmt.Errorf("%.80q is not a place in an answer: write llm for a language model's tokens, or header.NAME or json.PATH, as in json.meta.cost", text)
}
