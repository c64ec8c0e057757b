package logs

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/table"
)

var w3cFormat = &format{
	dialect: dialect{name: "w3c", style: logged, names: spellings{
		colDate: "date", colEndTime: "time", colDuration: "time-taken:s", colMethod: "cs-method", colStatus: "sc-status",
		colPath: "cs-uri-stem cs-uri", colQuery: "cs-uri-query", colUserAgent: "cs(User-Agent) cs-user-agent",
		colHost:    "x-host-header cs-host", // CloudFront's cs(Host) is the distribution
		colAddress: "c-ip", colForwardedFor: "x-forwarded-for cs(X-Forwarded-For)",
	}},
	newParser: newW3CParser,
}

func isW3CHeader(text string) bool {
	return strings.HasPrefix(text, "#Fields:") && slices.Contains(strings.Fields(strings.ToLower(text)), "time")
}

// newW3CParser reads rows by the latest #Fields line. A row with no date has that of #Date.
func newW3CParser(_ *source, r *recordReader) parser {
	r.times.zone = time.UTC // whatever --timezone says
	var (
		names  []string
		header []*binding
		day    string
	)
	return parser{parse: func(l line) error {
		if fields, ok := strings.CutPrefix(l.text, "#Fields:"); ok {
			names, header = strings.Fields(fields), nil
		} else if date, ok := strings.CutPrefix(l.text, "#Date:"); ok {
			day, _ = cutWord(strings.TrimSpace(date))
		}
		if l.text[0] == '#' {
			return nil
		} else if names == nil {
			return foreignLine("no #Fields line comes before it")
		}
		values := splitW3C(l.text, names)
		if len(values) != len(names) {
			return errors.New("it does not have the columns that #Fields names")
		}
		if header == nil {
			header = r.bindHeader(append(names, "#Date"), l)
		}
		return r.readRow(header, append(values, day), l)
	}}
}

// doubledEscapes are in CloudFront's older logs.
var doubledEscapes = strings.NewReplacer("%2520", "%20", "%2522", "%22", "%255C", "%5C", `\x20`, "%20")

// splitW3C reads IIS's rows, which have + for a space, or CloudFront's, which have tabs and percent escapes.
func splitW3C(text string, names []string) []string {
	separator := " "
	if strings.Contains(text, "\t") {
		separator = "\t"
	}
	// A server that puts values in quotes has no need to encode their spaces.
	var values []string
	if strings.Contains(text, `"`) {
		values = table.Split(text, separator[0])
	}
	encoded := len(values) != len(names) || !strings.Contains(separator+text, separator+`"`)
	if encoded {
		values = strings.SplitN(text, separator, len(names)+1)
	}
	for i, v := range values[:min(len(values), len(names))] {
		switch {
		case strings.EqualFold(names[i], "time-taken") && isDigits(v):
			values[i] += "ms" // as IIS writes it. Seconds have a fraction
		case !encoded || v == "" || strings.EqualFold(names[i], "cs-uri-query"):
		case separator == " " && v[0] != '/': // a path's + may be itself
			values[i] = strings.ReplaceAll(v, "+", " ")
		case separator == "\t" && strings.ContainsAny(v, `%\`):
			values[i] = doubledEscapes.Replace(v)
			if plain, err := url.PathUnescape(values[i]); err == nil && v[0] != '/' { // a path keeps its escapes
				values[i] = plain
			}
		}
	}
	return values
}
