package answer

import "strings"

// ExposeHeaders lists the headers that pages on other origins may read.
const ExposeHeaders = "Access-Control-Expose-Headers"

// Expose returns the one line that replaces the header's lines, and also lists
// names, which are joined by ", ".
func Expose(lines []string, names string) string {
	if len(lines) == 0 {
		return names
	}
	// A "*" stays, but is not enough: it means nothing with credentials.
	merged := strings.Join(lines, ", ")
	for name := range strings.SplitSeq(names, ", ") {
		if !listed(merged, name) {
			merged += ", " + name
		}
	}
	return strings.TrimPrefix(merged, ", ")
}

func listed(list, name string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if strings.EqualFold(strings.TrimSpace(item), name) {
			return true
		}
	}
	return false
}
