// Package logs reads requests from access logs, traces and their exports.
package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	maxLine     = 16 << 20 // bytes; a longer line is skipped
	headSize    = 256 << 10
	maxJunk     = 1 << 20 // searched for a line that shows the format
	batchSize   = 2048
	maxBroken   = 5
	maxNotes    = 20
	maxServices = 200
)

// Options say how to read logs. The zero value recognises each file's format.
type Options struct {
	Format    string            // one of Formats, or "" to recognise it
	LogFormat string            // nginx's log_format string
	Fields    map[string]string // where a field is found: "person" -> "usr.id"
	Service   string            // the hop to keep, of logs that hold several
	DateOrder string            // "", "dmy" or "mdy"
	Zone      *time.Location    // of times that have none; nil means UTC
	Stdin     io.Reader         // what the path "-" reads

	// Progress is told how many bytes of the inputs, as stored, have been
	// read. total is 0 when it is unknown. Calls do not overlap the sink's.
	Progress func(done, total int64)
}

// Formats lists the values of Options.Format.
func Formats() []string {
	var names []string
	for _, f := range allFormats() {
		if !slices.Contains(names, f.name) {
			names = append(names, f.name)
		}
	}
	return names
}

func allFormats() []format { return slices.Concat(textFormats, structuredFormats) }

// Read passes the requests in the files and folders at paths to sink, in input
// order and on the caller's goroutine. The batch is reused after sink returns.
func Read(ctx context.Context, paths []string, opts Options, sink func(batch []Request) error) (Summary, error) {
	opts.Zone = cmp.Or(opts.Zone, time.UTC)
	opts.Format = strings.ToLower(opts.Format)
	candidates, err := candidateFormats(&opts)
	if err != nil {
		return Summary{}, err
	}
	inputs, size, err := listInputs(paths)
	if err != nil {
		return Summary{}, err
	}
	r := &reader{opts: &opts, sink: sink, candidates: candidates, size: size}
	for _, path := range inputs {
		if err := r.readFile(ctx, path); err != nil {
			return r.summary, fmt.Errorf("%s: %w", printable(displayName(path)), err)
		}
	}
	r.summary.Notes = r.all.notes
	err = r.finish()
	return r.summary, err
}

// candidateFormats returns the formats that the options leave open.
func candidateFormats(opts *Options) ([]format, error) {
	if opts.LogFormat != "" {
		if opts.Format != "" {
			return nil, errors.New("give --format or --log-format, not both")
		}
		f, err := nginxFormat(opts)
		return []format{f}, err
	}
	if opts.Format == "" {
		return allFormats(), nil
	}
	named := slices.DeleteFunc(allFormats(), func(f format) bool { return f.name != opts.Format })
	if len(named) == 0 {
		return nil, fmt.Errorf("--format %q is not one of %s", opts.Format, strings.Join(Formats(), ", "))
	}
	return named, nil
}

// A reader is the state of one call of Read.
type reader struct {
	opts       *Options
	sink       func([]Request) error
	candidates []format
	size       int64
	done       byteCount

	summary Summary
	all     output // the notes and services of every file
	idle    error  // about the first file whose records were sound, but no requests

	errorLog string // the first that was left out
}

func (r *reader) readFile(ctx context.Context, path string) error {
	in, err := openInput(ctx, path, r.opts.Stdin, &r.done)
	if err != nil {
		return err
	}
	defer in.close()
	src, err := in.peek(displayName(path), r.opts)
	if err != nil {
		return err
	}
	before := r.summary
	err = r.readText(ctx, in, src)
	// Servers keep their error logs beside their access logs. A container's
	// output holds both, and so is only left out if it has no request.
	if err != nil && ctx.Err() == nil && r.summary.Requests == before.Requests && src.isErrorLog() {
		r.summary = before
		r.all.note("The server's error logs were left out.")
		r.errorLog = cmp.Or(r.errorLog, src.path)
		return nil
	}
	return err
}

// readText reads an open file, of which src is the start.
func (r *reader) readText(ctx context.Context, in *input, src *source) (err error) {
	r.summary.Files = append(r.summary.Files, File{Path: src.path})
	if len(src.lines) == 0 && len(src.head) < headSize {
		return nil
	}
	if src.isPolicy() {
		return errors.New("this is a policy, not a log: give it with --policy, and keep it out of a folder of logs")
	}
	f, ok := r.choose(src)
	junk, top := &output{}, src
	for tries := 0; !ok && tries < maxJunk/headSize && len(src.head) == headSize; tries++ {
		if err := in.skipHead(junk); err != nil {
			return err
		}
		if src, err = in.peek(src.path, r.opts); err != nil {
			return err
		}
		f, ok = r.choose(src)
	}
	if !ok {
		return fmt.Errorf("no usable request: the format is not one that weir recognises. Name it with --format (%s), or describe it with --log-format.%s",
			strings.Join(Formats(), ", "), top.beginning())
	}
	file := &r.summary.Files[len(r.summary.Files)-1]
	file.Format = f.name

	var lines, ignored int
	var first *Broken
	deliver := func(out *output) error {
		defer out.reset()
		for _, b := range out.broken {
			b.Path, b.Line = src.path, b.Line+lines
			first = cmp.Or(first, &b)
			if len(r.summary.Broken) < maxBroken {
				r.summary.Broken = append(r.summary.Broken, b)
			}
		}
		lines += out.lineCount
		ignored += out.ignored
		if err := cmp.Or(out.err, ctx.Err()); err != nil {
			return err
		}
		return r.collect(file, out)
	}
	if err := deliver(junk); err != nil {
		return err
	}
	if f.stream != nil {
		out := &output{opts: r.opts, deliver: deliver}
		if err = f.stream(src, in.text, out); err == nil {
			err = deliver(out)
		}
	} else {
		err = parseLines(f, src, in.text, deliver)
	}
	if err != nil || file.Requests > 0 {
		return err
	}

	err = noRequest(src, file, ignored, first)
	if file.Skipped > 0 && ignored == 0 {
		return err
	}
	// Headers alone, or other services' spans, are normal in one file of many.
	if r.idle == nil {
		r.idle = fmt.Errorf("%s: %w", printable(src.path), err)
	}
	return nil
}

func (r *reader) choose(src *source) (format, bool) {
	for _, f := range r.candidates {
		if f.recognise != nil && f.recognise(src) {
			return f, true
		}
	}
	return r.candidates[0], r.opts.Format != "" || r.opts.LogFormat != ""
}

func (r *reader) collect(file *File, out *output) error {
	file.Requests += len(out.requests)
	file.Skipped += out.skipped
	r.summary.Requests += len(out.requests)
	r.summary.Skipped += out.skipped
	r.summary.Ignored += out.ignored
	for _, note := range out.notes {
		r.all.note(note)
	}
	for name, n := range out.services {
		r.all.countService(name, n)
	}
	if r.opts.Progress != nil {
		r.opts.Progress(r.done.Load(), r.size)
	}
	if len(out.requests) == 0 {
		return nil
	}
	return r.sink(out.requests)
}

// finish reports what is wrong with the inputs as a whole.
func (r *reader) finish() error {
	services, want := r.all.services, r.opts.Service
	var list []string
	for _, name := range slices.Sorted(maps.Keys(services)) {
		list = append(list, fmt.Sprintf("%s (%d)", printable(excerpt(name)), services[name]))
	}
	switch {
	case want == "" && len(services) > 1:
		return fmt.Errorf("the logs hold requests of several services, so one request may be counted at each hop. Pick one with --service: %s", strings.Join(list, ", "))
	case r.summary.Requests > 0:
		if r.idle != nil && want == "" {
			reason, _, _ := strings.Cut(r.idle.Error(), " It begins:")
			r.summary.Notes = append(r.summary.Notes, reason)
		}
		if want != "" && len(services) == 0 {
			r.summary.Notes = append(r.summary.Notes, "--service had no effect: these logs name no service.")
		}
		return nil
	case want != "" && len(services) > 0 && services[want] == 0:
		return fmt.Errorf("--service %q matches no request. The logs hold: %s", want, strings.Join(list, ", "))
	case r.idle != nil:
		return r.idle
	case r.errorLog != "":
		return fmt.Errorf("%s: no usable request: this is the server's error log, so give its access log", printable(r.errorLog))
	case len(r.summary.Files) == 1:
		return fmt.Errorf("%s: no usable request: it is empty", printable(r.summary.Files[0].Path))
	}
	return fmt.Errorf("no usable request: all %d files are empty", len(r.summary.Files))
}

func noRequest(src *source, file *File, ignored int, first *Broken) error {
	message := fmt.Sprintf("no usable request when read as %s (broken lines: %d, other records: %d).", file.Format, file.Skipped, ignored)
	if src.hint != "" {
		message += " " + src.hint
	}
	if first != nil {
		message += fmt.Sprintf(" Line %d: %s.", first.Line, printable(first.Reason))
	}
	return errors.New(message + src.beginning())
}

// beginning shows the first lines of the file, for an error.
func (s *source) beginning() string {
	text := " It begins:"
	for _, line := range s.lines[:min(3, len(s.lines))] {
		text += "\n  " + printable(excerpt(line))
	}
	return text
}
