package logs

import (
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"
)

const w3cHeader = "#Fields:"

var w3cUsual = []usualColumns{
	{"method", []string{"cs-method"}},
	{"path", []string{"cs-uri", "cs-uri-stem"}},
	{"host", []string{"cs(host)", "cs-host", "x-host-header"}}, // CloudFront's cs(Host) is the distribution
	{"status", []string{"sc-status"}},
	{"forwarded_for", []string{"cs(x-forwarded-for)", "x-forwarded-for"}},
	{"address", []string{"c-ip"}},
}

var (
	errNoW3CHeader = errors.New("no #Fields line comes before it")
	errW3CWidth    = errors.New("it does not have the columns that #Fields names")
)

func recogniseW3C(src *source) bool {
	return slices.ContainsFunc(src.lines, func(line string) bool {
		return strings.HasPrefix(line, w3cHeader) && slices.Contains(strings.Fields(strings.ToLower(line)), "time")
	})
}

func readW3C(src *source, r io.Reader, out *output) error {
	return parseInOrder(r, (&w3cParser{fields: src.opts.Fields}).parse, out)
}

// A w3cParser reads rows by the latest #Fields line.
type w3cParser struct {
	fields map[string]string

	columns           []string
	bindings          bindings
	date, time, taken int    // columns, or -1
	day               string // from #Date, for rows with no date
	cloudFront        bool
	values            []string
}

func (p *w3cParser) directive(line string) (err error) {
	if date, ok := strings.CutPrefix(line, "#Date:"); ok {
		p.day, _ = cutWord(strings.TrimSpace(date))
	}
	names, ok := strings.CutPrefix(line, w3cHeader)
	if !ok {
		return nil
	}
	p.columns = strings.Fields(strings.ToLower(names))
	p.date, p.time, p.taken = slices.Index(p.columns, "date"), slices.Index(p.columns, "time"), slices.Index(p.columns, "time-taken")
	p.cloudFront = slices.ContainsFunc(p.columns, func(c string) bool { return strings.HasPrefix(c, "x-edge-") })
	p.bindings, err = bind(p.columns, w3cUsual, p.fields)
	return err
}

func (p *w3cParser) parse(line string, out *output) error {
	if line[0] == '#' {
		if err := p.directive(line); err != nil {
			out.fail(err)
		}
		return nil
	}
	if p.columns == nil {
		return errNoW3CHeader
	}
	separator, decode := " ", decodeIIS
	if strings.Contains(line, "\t") {
		separator, decode = "\t", decodeCloudFront
	}
	if strings.Count(line, separator)+1 != len(p.columns) {
		return errW3CWidth
	}
	p.values = slices.AppendSeq(p.values[:0], strings.SplitSeq(line, separator))
	if p.time < 0 {
		return errLineTime
	}
	day, clock := p.day, p.values[p.time]
	if p.date >= 0 {
		day = p.values[p.date]
	}
	t, err := time.Parse(time.DateTime, day+" "+clock) // always UTC
	if err != nil {
		return errLineTime
	}
	r := out.next(Request{Time: t.UnixMilli(), WholeSecond: !strings.Contains(clock, ".")})
	if p.taken >= 0 {
		taken := p.values[p.taken]
		took, _ := secondsAsMillis(taken)
		if !p.cloudFront && !strings.Contains(taken, ".") {
			took /= 1000 // IIS writes milliseconds
		}
		r.Time -= took
	}
	p.bindings.apply(r, p.values, decode)
	return nil
}

// decodeIIS turns + into a space, except in a path, where it may be itself.
func decodeIIS(v string) string {
	if v[0] == '/' {
		return v
	}
	return strings.ReplaceAll(v, "+", " ")
}

var doubledEscapes = strings.NewReplacer("%2520", "%20", "%2522", "%22", "%255C", "%5C", `\x20`, "%20")

// decodeCloudFront undoes percent escapes, except that a path keeps its own.
func decodeCloudFront(v string) string {
	if !strings.ContainsAny(v, `%\`) {
		return v
	}
	v = doubledEscapes.Replace(v)
	if plain, err := url.PathUnescape(v); err == nil && v[0] != '/' {
		return plain
	}
	return v
}
