package logs

import (
	"regexp"
	"slices"
	"strings"
)

// isPolicy spots a policy among the logs, which would otherwise pass for a table.
func (s *source) isPolicy() bool {
	has := func(prefix string) bool {
		return slices.ContainsFunc(s.lines, func(line string) bool { return strings.HasPrefix(line, prefix) })
	}
	return has("version: ") && (has("categories:") || has("edge:"))
}

// errorLinePattern is how nginx and Apache start a line of their error logs.
var errorLinePattern = regexp.MustCompile(`^(\d{4}/\d\d/\d\d [\d:]{8}|\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\]) \[[\w:]+\] `)

func (s *source) isErrorLog() bool {
	return len(s.lines) > 0 && errorLinePattern.MatchString(s.lines[0])
}
