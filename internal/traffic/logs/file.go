package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxStray is the size up to which a file with no request is passed over. A
// larger one is more likely a log that weir cannot read.
const maxStray = 64 << 10

// A fileReader is the state of reading one file.
type fileReader struct {
	*reader
	path     string
	found    Summary // of this file alone
	sequence sequence
}

// An unusable error says that a file was read, and that weir found no request
// in it. Unlike a failure to read, it is harmless if the file is no log.
type unusable struct {
	error
	columns columnSet // those that it has
	sound   bool      // its lines are in a known format, and are about other things
}

func (r *reader) readFile(ctx context.Context, path string) error {
	text, closeInput, err := openInput(ctx, path, r.opts.Stdin, &r.done)
	if err != nil {
		return err
	}
	defer closeInput()
	chunks, err := newChunker(text, r.buffer)
	if err != nil {
		return err
	}
	f := &fileReader{reader: r, path: displayName(path), sequence: sequence{dates: dateOrder{memory: r.opts.Memory}, clock: clock{zone: r.opts.Zone}, merger: merger{byID: map[string]*Request{}}}}
	f.found.Files = []File{{Path: f.path}}
	defer r.summary.add(&f.found)
	name, head := Printable(f.path), chunks.head
	if original, err := r.copies.original(ctx, path, head); err != nil || strings.TrimSpace(head) == "" && len(head) < headSize {
		return err
	} else if original != "" {
		r.summary.note(fmt.Sprintf("%s was left out, since it is a copy of %s.", name, Printable(displayName(original))))
		return nil
	}

	top := newSource(r.opts, slices.Collect(eachLine(head[:min(len(head), chunkSize)], 1)))
	err = f.read(ctx, chunks, top)
	empty, isUnusable := errors.AsType[unusable](err)
	essentials := empty.columns.count(timeColumns, callerColumns, targetColumns)
	switch {
	case err == nil:
		r.copies.add(path, head)
		return nil
	case !isUnusable || f.found.Requests > 0 || len(top.lines) == 0:
		return err
	// Servers keep their error logs beside their access logs. A container's
	// output holds both, and so is only left out if it has no request.
	case errorLinePattern.MatchString(top.lines[0].text):
		f.found = Summary{Notes: []string{"The server's error logs were left out."}}
		err = errors.New("no usable request: this is the server's error log, so give its access log")
	// Headers alone, or other services' spans, are normal in one file of many.
	case empty.sound:
		if reason, _, _ := strings.Cut(err.Error(), " It begins:"); r.noRequest == nil && r.opts.Service == "" {
			f.found.note(name + ": " + reason)
		}
	// A folder of logs gathers strays: a mark left by rotation, a checksum, a note.
	case len(head) <= maxStray && top.requests == nil && (essentials == 0 || essentials == 1 && len(top.lines) <= 3):
		f.found = Summary{Files: []File{{Path: f.path}}}
		f.found.note(fmt.Sprintf("%s was left out, since it holds no request. It begins: %s", name, Printable(excerpt(top.lines[0].text))))
	default:
		return err
	}
	r.noRequest = cmp.Or(r.noRequest, fmt.Errorf("%s: %w", name, err))
	return nil
}

// beginning shows the first lines of the file, for an error.
func (s *source) beginning() string {
	text := " It begins:"
	for _, line := range s.first(3) {
		text += "\n  " + Printable(excerpt(line))
	}
	return text
}

// chooseReading looks further into a file that starts with junk. top is its start.
func chooseReading(head string, top *source) (*reading, error) {
	has := func(prefix string) bool {
		return top.anyLine(func(text string) bool { return strings.HasPrefix(text, prefix) })
	}
	if has("version: ") && (has("categories:") || has("edge:")) {
		return nil, errors.New("this is a policy, not a log: give it with --policy, and keep it out of a folder of logs")
	}
	how := detect(top)
	if how == nil && len(head) > chunkSize {
		how = detect(newSource(top.opts, slices.Collect(eachLine(head, 1))))
	}
	if how == nil {
		how = guess(top)
	}
	if how == nil {
		return nil, unusable{error: fmt.Errorf("no usable request: the format is not one that weir recognises. Name it with --format (%s), or describe it with --log-format.%s",
			strings.Join(Formats(), ", "), top.beginning())}
	}
	return how, how.check()
}

// read reads an open file, of which top is the start.
func (f *fileReader) read(ctx context.Context, chunks *chunker, top *source) error {
	how, err := chooseReading(chunks.head, top)
	if err != nil {
		return err
	}
	found := &f.found
	f.overlaps.startPart(f.path)
	if err := parseAll(chunks, how, func(out *output) error { return f.deliver(ctx, out) }); err != nil {
		return err
	}
	held, err := f.sequence.end(f.path, found)
	if err := cmp.Or(err, f.send(held), how.checkColumns()); err != nil {
		if found.hops && f.opts.Service == "" && len(found.services) > 1 {
			return fmt.Errorf("%w\nIt also holds several services. Pick one with --service: %s", err, found.listServices())
		}
		return err
	}
	found.Files[0].Format, found.Layouts = how.name, how.layouts(f.path)
	if found.Requests > 0 {
		return nil
	}
	message := fmt.Sprintf("no usable request when read as %s (broken lines: %d, other records: %d).", how.name, found.Skipped, found.Ignored)
	if how.hint != "" && (found.Skipped+found.Ignored == 0 || !how.format.isTable) {
		message += " " + how.hint
	}
	if len(found.Broken) > 0 {
		message += fmt.Sprintf(" Line %d: %s.", found.Broken[0].Line, Printable(found.Broken[0].Reason))
	}
	return unusable{error: errors.New(message + top.beginning()), columns: columnsOf(how.bindings()), sound: found.Skipped == 0 || found.Ignored > 0}
}

// deliver takes the output of each chunk in turn.
func (f *fileReader) deliver(ctx context.Context, out *output) error {
	defer out.reset()
	for i := range out.Broken {
		out.Broken[i].Path = f.path
	}
	f.found.add(&out.Summary)
	if f.opts.Progress != nil {
		f.opts.Progress(f.done.Load(), f.size)
	}
	settled, err := f.sequence.settle(out)
	if err := cmp.Or(ctx.Err(), out.err, err); err != nil {
		return err
	}
	return f.send(settled)
}

// send passes requests to the sink, each as often as its line was written.
func (f *fileReader) send(requests []Request) error {
	for len(requests) > 0 {
		n := 1
		for requests[0].copies == 0 && n < len(requests) && requests[n].copies == 0 {
			n++
		}
		batch, times := requests[:n], 1+requests[0].copies
		batch[0].copies = 0
		for range times {
			f.found.Requests += n
			f.overlaps.add(batch)
			if err := f.sink(batch); err != nil {
				return err
			}
		}
		requests = requests[n:]
	}
	return nil
}
