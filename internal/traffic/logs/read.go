// Package logs reads requests from access logs, traces and their exports.
//
// Each line goes through these steps:
//
//  1. Envelopes take off what a collector put around it (envelopes.go).
//  2. The format's parser cuts it into named values (format.go).
//  3. One table of names says what each means (names.go), and a recordReader
//     makes a Request of them (records.go).
//  4. The file's sequence settles what depends on other lines (sequence.go).
//
// The start of each file decides its envelopes and format (detect.go), and its
// row of that table (schema.go).
package logs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const maxLine = 16 << 20 // bytes; a longer line is skipped

// Options say how to read logs. The zero value recognises each file's format.
type Options struct {
	Format    string            // one of Formats, or "" to recognise it
	LogFormat string            // nginx's log_format string
	Fields    map[string]string // where a field is found: "person" -> "usr.id", or NoColumn
	Service   string            // the hop to keep, of logs that hold several
	DateOrder string            // "", "dmy" or "mdy"
	Zone      *time.Location    // of times that have none; nil means UTC
	Memory    int               // bytes, for requests whose dates are still in doubt; 0 means 1 GiB
	Stdin     io.Reader         // what the path "-" reads

	// Progress is told how many bytes of the inputs, as stored, have been
	// read. total is 0 when it is unknown. Calls do not overlap the sink's.
	Progress func(done, total int64)
}

// settings are Options, checked and made ready for use.
type settings struct {
	Options
	fieldMap
	named *format // by Format or LogFormat, if either is set
}

func newSettings(opts Options) (*settings, error) {
	opts.Zone = cmp.Or(opts.Zone, time.UTC)
	opts.Memory = cmp.Or(opts.Memory, 1<<30)
	opts.Format = strings.ToLower(opts.Format)
	fields, err := parseFields(opts.Fields)
	if err != nil {
		return nil, err
	}
	s := &settings{Options: opts, fieldMap: fields}
	switch {
	case !slices.Contains([]string{"", "dmy", "mdy"}, opts.DateOrder):
		return nil, fmt.Errorf("--date-order %q is not dmy or mdy", opts.DateOrder)
	case opts.LogFormat != "" && opts.Format != "":
		return nil, errors.New("give --format or --log-format, not both")
	case opts.LogFormat != "":
		if s.named, err = describedFormat(s); err != nil {
			return nil, fmt.Errorf("--log-format: %w", err)
		}
	case opts.Format != "" && !slices.Contains(Formats(), opts.Format):
		return nil, fmt.Errorf("--format %q is not one of %s", opts.Format, strings.Join(Formats(), ", "))
	case opts.Format != "":
		s.named = jsonFormat // of which the rest are dialects
		if i := slices.IndexFunc(formats, func(f *format) bool { return f.name == opts.Format }); i >= 0 {
			s.named = formats[i]
		}
	}
	return s, nil
}

// Check returns the error that Read would for the options, whatever the logs.
func (o Options) Check() error {
	_, err := newSettings(o)
	return err
}

// Read passes the requests in the files and folders at paths to sink, in input
// order and on the caller's goroutine. The batch is reused after sink returns.
// The memory that Read needs does not grow with the number of requests.
func Read(ctx context.Context, paths []string, opts Options, sink func(batch []Request) error) (Summary, error) {
	s, err := newSettings(opts)
	if err != nil {
		return Summary{}, err
	}
	inputs, size, err := listInputs(paths)
	if err != nil {
		return Summary{}, err
	}
	r := &reader{opts: s, sink: sink, size: size, buffer: bufio.NewReaderSize(nil, headSize)}
	for _, path := range inputs {
		if err := r.readFile(ctx, path); err != nil {
			return r.summary, fmt.Errorf("%s: %w", Printable(displayName(path)), err)
		}
	}
	err = r.finish()
	return r.summary, err
}

// A reader is the state of one call of Read.
type reader struct {
	opts *settings
	sink func([]Request) error
	size int64
	done atomic.Int64

	buffer *bufio.Reader

	summary  Summary
	copies   copies
	overlaps overlaps

	// noRequest is about the first file that had no request and was passed
	// over. It is the run's error if no other file has one.
	noRequest error
}

// finish reports what is wrong with the inputs as a whole.
func (r *reader) finish() error {
	want, services := r.opts.Service, r.summary.listServices()
	switch {
	case want == "" && len(r.summary.services) > 1 && r.summary.hops:
		return fmt.Errorf("the logs hold requests of several services, so one request may be counted at each hop. Pick one with --service: %s", services)
	case r.summary.Requests > 0:
		if want == "" && len(r.summary.services) > 1 {
			r.summary.warn("Several services logged requests. If one passes requests on to another, they count twice: pick one with --service, of " + services + ".")
		}
		if want != "" && len(r.summary.services) == 0 {
			r.summary.note("--service had no effect: these logs name no service.")
		}
		r.overlaps.report(&r.summary)
		return nil
	case want != "" && len(r.summary.services) > 0 && r.summary.services[want] == 0:
		return fmt.Errorf("--service %q matches no request. The logs hold: %s", want, services)
	case r.noRequest != nil:
		return r.noRequest
	case len(r.summary.Files) == 1:
		return fmt.Errorf("%s: no usable request: it is empty", Printable(r.summary.Files[0].Path))
	}
	return fmt.Errorf("no usable request: all %d files are empty", len(r.summary.Files))
}
