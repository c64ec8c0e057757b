package logs

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// nginxTimes are the variables that may hold the time, best first. Those after
// nginx's own are for describing other servers' lines.
const nginxTimes = `msec time_iso8601 time_local time timestamp datetime ts`

var nginxNames = spellings{
	colEndTime: nginxTimes, colDate: "date", colDuration: "request_time:s " + withUnits("duration") + "duration",
	colRequest: "request", colMethod: "request_method", colPath: "request_uri uri document_uri", colQuery: "args query_string",
	colHost: "host http_host server_name", colStatus: "status", colUserAgent: "http_user_agent", colRemoteUser: "remote_user",
	colAddress: "remote_addr realip_remote_addr", colForwardedFor: "http_x_forwarded_for proxy_add_x_forwarded_for",
}

var (
	nginxDirective = regexp.MustCompile(`^(log_format\s+)?(?:[\w.-]+\s+)?(?:escape=(\w+)\s+)?['"]`)
	nginxPiece     = regexp.MustCompile(`^(?s:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?:\s|#.*)*`)
	nginxEscapes   = strings.NewReplacer(`\t`, "\t", `\"`, `"`, `\'`, `'`, `\\`, `\`)
)

// unquoteLogFormat takes the string bare, or as it stands in nginx.conf.
func unquoteLogFormat(s string) (text, escape string) {
	s = strings.TrimSpace(s)
	m := nginxDirective.FindStringSubmatch(s)
	if m == nil {
		return nginxEscapes.Replace(s), ""
	}
	// `"$a" "$b"` is more likely a bare string than two pieces with nothing between.
	pasted := m[1] != ""
	rest := s[len(m[0])-1:]
	for piece := nginxPiece.FindStringSubmatch(rest); piece != nil; piece = nginxPiece.FindStringSubmatch(rest) {
		pasted = pasted || rest[0] == '\'' || strings.Count(piece[2], "$") > 1
		text, rest = text+piece[1]+piece[2], rest[len(piece[0]):]
	}
	if ended := strings.HasPrefix(rest, ";"); ended || pasted && rest == "" {
		return nginxEscapes.Replace(text), m[2]
	}
	return nginxEscapes.Replace(s), ""
}

// queryPattern finds the query in $uri$is_args$args, which is read with the path.
var queryPattern = regexp.MustCompile(`([\w}])(?:\$\{?(?:is_args|args|query_string)\b\}?)+`)

// describedFormat is the one that --log-format gives.
func describedFormat(opts *settings) (*format, error) {
	text, escape := unquoteLogFormat(opts.LogFormat)
	text = queryPattern.ReplaceAllString(variablePattern.ReplaceAllStringFunc(strings.TrimRight(text, " "), strings.ToLower), "$1")
	f := &textFormat{escaped: escape != "none"}
	var names []string
	variables := f.compile(text, &names).variables
	// find returns the variable that --field names for a field, or else the first of some, or "".
	find := func(field, usual string) string {
		for name := range strings.FieldsSeq(cmp.Or(strings.TrimPrefix(opts.fields[field], NoColumn), usual)) {
			if i := slices.IndexFunc(names, func(v string) bool { return fold(v) == fold(name) }); i >= 0 {
				return names[i]
			}
		}
		return ""
	}
	// Only the variables that are chosen here count as the time and its date.
	clock, date := find("time", nginxTimes), find("date", "date")
	if clock == "" {
		clock, date = date, ""
	}
	if clock == "" {
		return nil, errors.New("it has no $time_local, $time_iso8601, $msec or $time, nor a variable that --field time= names. " +
			"Give nginx's log_format string, in single quotes so that the shell leaves each $ alone")
	}
	usual := newVocabulary(nginxNames)
	needed := func(v variable) bool {
		return usual.columns(v.name)&^(1<<colUserAgent|1<<colRemoteUser|1<<colQuery) != 0 || opts.namedAs(v.name) != 0
	}
	for i, next := range variables[1:] {
		if v := variables[i]; v.runsOn && (needed(v) || needed(next)) {
			return nil, fmt.Errorf("nothing separates $%s from $%s", v.name, next.name)
		}
	}
	tests := map[string]string{find("status", "status"): "status", find("duration", "request_time"): "number"}
	for _, field := range durationFields {
		tests[find(field, "")] = "number"
	}
	f.layouts = []string{variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		name := strings.Trim(variable, "${}")
		return "${" + strings.TrimSuffix(name+":"+tests[name], ":") + "}"
	})}
	f.dialect, f.time = dialect{name: "log-format", names: nginxNames.with(spellings{colEndTime: clock, colDate: date})}, clock
	return f.format(), nil
}
