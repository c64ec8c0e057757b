package logs

import (
	"cmp"
	"regexp"
	"strings"

	"golang.org/x/text/width"
)

// setTarget finds the method, host, path and query in whichever column has them.
func (r *recordReader) setTarget(req *Request) {
	v := &r.value
	req.Method, req.Host, req.Query = v[colMethod], v[colHost], strings.TrimPrefix(v[colQuery], "?")
	if r.schema.style == verbatim {
		req.Path = v[colPath]
	} else {
		r.addTarget(req, colPath)
		r.addTarget(req, colRequest)
	}
	// One column may hold all four, so turning its own column off is not enough.
	if r.opts.off != 0 {
		for col, value := range map[column]*string{colMethod: &req.Method, colHost: &req.Host, colPath: &req.Path, colQuery: &req.Query} {
			if r.opts.off.has(col) {
				*value = ""
			}
		}
	}
	if r.schema.style == typed && !isHTTPMethod(req.Method) {
		req.Method = strings.ToUpper(width.Narrow.String(req.Method))
	}
}

// addTarget fills the request's gaps from a path, a URL, or either after a method.
func (r *recordReader) addTarget(req *Request, col column) {
	text, typed := r.value[col], r.schema.style == typed
	if text == "" {
		return
	}
	method, target := cutRequestLine(text, typed)
	if !typed && col == colRequest && method == "" { // the client sent no HTTP
		return
	}
	if req.Method == "" && method != "" {
		req.Method, r.from[colMethod] = method, r.from[col]
	}
	if typed {
		target, _, _ = strings.Cut(target, "#")
	}
	target, query := cutByte(target, '?')
	host, path := cutHost(target, req.Host)
	switch {
	case strings.HasPrefix(path, "/"):
	case !typed || path == "" || col == colRequest: // as a span's name
		return
	case path != "*":
		path = "/" + path
	}
	if req.Path == "" {
		req.Path, r.from[colPath] = path, r.from[col]
	}
	req.Host, req.Query = cmp.Or(req.Host, host), cmp.Or(req.Query, query)
}

// cutRequestLine takes the method and the protocol off a target, if it has them.
// anyCase allows "get".
func cutRequestLine(text string, anyCase bool) (method, target string) {
	i := 0
	for i < len(text) && (text[i] >= 'A' && text[i] <= 'Z' || i > 0 && (text[i] == '-' || text[i] == '_')) {
		i++
	}
	if anyCase && i < len(text) && text[i] != ' ' {
		if word, rest := cutWord(text); strings.Contains(rest, "/") && isHTTPMethod(strings.ToUpper(word)) {
			i = len(word)
		}
	}
	switch {
	case i == len(text) && isHTTPMethod(text):
		return text, ""
	case i == 0 || i == len(text) || text[i] != ' ':
		return "", text
	}
	method, target = text[:i], text[i+1:]
	if j := strings.LastIndexByte(target, ' '); j >= 0 && strings.HasPrefix(target[j:], " HTTP/") {
		target = target[:j]
	} else if anyCase && !isHTTPMethod(strings.ToUpper(method)) && !strings.HasPrefix(target, "/") {
		return "", text // as in SELECT 1
	}
	return method, target
}

var (
	hostPattern = regexp.MustCompile(`(?i)^((([\w-]+\.)+[a-z]{2,}|localhost|\d+(\.\d+){3}|\[[\da-f:.]+\])(:\d+)?|[\w-]+:\d+)$`)
	filePattern = regexp.MustCompile(`(?i)\.(php|aspx?|ashx|svc|jsp|cgi|html?|json|xml)$`)
)

// cutHost parts a URL, with or without its scheme. known is the request's host, if
// another column has it. What is no URL is returned as the path.
func cutHost(target, known string) (host, path string) {
	if target == "" || target[0] == '/' {
		return "", target
	}
	host, path, hasSlash := strings.Cut(target, "/")
	if strings.HasSuffix(host, ":") && strings.HasPrefix(path, "/") {
		host, path, _ = strings.Cut(path[1:], "/")
		host = host[strings.LastIndexByte(host, '@')+1:]
	} else if !strings.EqualFold(host, known) && (!hasSlash || !hostPattern.MatchString(host) || filePattern.MatchString(host)) {
		return "", target
	}
	return strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443"), "/" + path
}

func isHTTPMethod(s string) bool {
	switch s {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}
