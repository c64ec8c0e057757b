package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	_ "time/tzdata" // --timezone works on a machine with no zone files

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

// logFlags say which logs to read and how. Commands embed them.
type logFlags struct {
	Logs []string `arg:"" optional:"" name:"log" help:"Log files or folders, plain, gzip or zstd, in any order; - is standard input."`

	Format    string   `group:"Reading logs" placeholder:"NAME" help:"The logs' format, if it is not recognised: ${formats}."`
	LogFormat string   `group:"Reading logs" placeholder:"LAYOUT" help:"The layout of a line, as nginx's log_format string."`
	Field     []string `group:"Reading logs" placeholder:"NAME=COLUMN" sep:"none" help:"Which column or JSON field holds the person, application, address, time, path and so on, as in person=usr.id; person=- turns one off. May be repeated."`
	Service   string   `group:"Reading logs" placeholder:"NAME" help:"Which service to read, when the logs hold several."`
	DateOrder string   `group:"Reading logs" placeholder:"dmy|mdy" help:"Whether 03/04/2026 starts with the day or the month."`
	Timezone  string   `group:"Reading logs" placeholder:"ZONE" help:"The zone of times that name none, such as Europe/Berlin or +02:00 (default: UTC)."`
	Memory    byteSize `group:"Reading logs" placeholder:"1GiB" help:"The most memory to use. Requests that do not fit go to the temporary folder (default: 1GiB)."`

	Exclude []string `group:"Choosing requests" placeholder:"NAME=PATTERN" sep:"none" help:"Leave out requests by person, application, address, path, method, host, status or user_agent, as in path=/health or status=4xx. May be repeated."`
	Since   string   `group:"Choosing requests" placeholder:"TIME" help:"Leave out requests before this date or time, such as 2026-03-02 or 2026-03-02T08:00."`
	Until   string   `group:"Choosing requests" placeholder:"TIME" help:"Leave out requests from this time on, or after the end of this date."`

	ownLogs bool // weir made them, so how it read them needs no telling
}

// load reads the logs, and sets the options that the flags give. It tells standard error how
// they were understood, and of broken lines and the readers' notes. The trace's
// warnings are the caller's.
func (f *logFlags) load(ctx context.Context, env *Env, opts trace.Options) (*trace.Trace, error) {
	if len(f.Logs) == 0 {
		return nil, usageError(errors.New("name the logs to read: files, folders, or - for standard input"))
	}
	var err error
	if opts.Logs, err = f.options(); err != nil {
		return nil, usageError(err)
	}
	if opts.Filter, err = f.filter(opts.Logs.Zone); err != nil {
		return nil, usageError(err)
	}
	opts.Logs.Stdin, opts.Memory = env.Stdin, f.Memory.bytes()
	bar := progressBar{w: env.Stderr, start: time.Now()}
	if isTerminal(env.Stderr) {
		opts.Logs.Progress = bar.show
	}
	t, err := trace.Load(ctx, f.Logs, opts)
	bar.clear()
	if err != nil {
		return nil, err
	}
	if !f.ownLogs {
		printLayouts(env.Stderr, &t.Summary)
	}
	if s := &t.Summary; s.Skipped > 0 {
		fmt.Fprintf(env.Stderr, "warning: skipped %s\n", english.Plural(s.Skipped, "line that is broken or names no caller", "lines that are broken or name no caller"))
		for _, b := range s.Broken {
			fmt.Fprintln(env.Stderr, " ", b.String())
		}
	}
	for _, note := range t.Summary.Notes {
		fmt.Fprintln(env.Stderr, "note:", note)
	}
	return t, nil
}

// printLayouts shows what was taken for what, so that a misreading can be seen.
func printLayouts(w io.Writer, s *logs.Summary) {
	const most = 10
	for _, l := range s.Layouts[:min(most, len(s.Layouts))] {
		fmt.Fprintf(w, "read: %s: %s\n  %s\n", l.Source(), english.Plural(l.Requests, "request", ""), l.Fields())
	}
	if more := len(s.Layouts) - most; more > 0 {
		fmt.Fprintf(w, "read: %s\n", english.Plural(more, "more layout", ""))
	}
	fmt.Fprint(w, "  Change a column with --field NAME=COLUMN, or turn it off with --field NAME=-.")
	if s.Ignored > 0 {
		fmt.Fprintf(w, " Left out: %s.", english.Plural(s.Ignored, "record that is no request", "records that are no requests"))
	}
	fmt.Fprintln(w)
}

func (f *logFlags) options() (logs.Options, error) {
	o := logs.Options{Format: f.Format, LogFormat: f.LogFormat, Service: f.Service, DateOrder: strings.ToLower(f.DateOrder)}
	for _, field := range f.Field {
		name, column, _ := strings.Cut(field, "=")
		column = strings.TrimSpace(column)
		if name == "" || column == "" {
			return o, fmt.Errorf("--field %q: want NAME=COLUMN, such as person=usr.id, or NAME=- to turn a field off", field)
		}
		name, err := logs.FieldName(name)
		if err != nil {
			return o, err
		}
		if earlier, ok := o.Fields[name]; ok && earlier != column {
			return o, fmt.Errorf("--field gives %q both %q and %q: keep one", name, earlier, column)
		}
		if o.Fields == nil {
			o.Fields = map[string]string{}
		}
		o.Fields[name] = column
	}
	if err := o.Check(); err != nil {
		return o, err
	}
	var err error
	o.Zone, err = parseZone(f.Timezone)
	return o, err
}

func (f *logFlags) filter(zone *time.Location) (filter trace.Filter, err error) {
	for _, text := range f.Exclude {
		exclusion, err := trace.ParseExclusion(text)
		if err != nil {
			return filter, err
		}
		filter.Exclusions = append(filter.Exclusions, exclusion)
	}
	filter.Since, filter.Until, err = trace.ParseRange(f.Since, f.Until, zone)
	return filter, err
}

func parseZone(name string) (*time.Location, error) {
	if t, err := time.Parse("Z07:00", name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("--timezone %q is not known: write a name such as Europe/Berlin, or an offset such as +02:00", name)
	}
	return zone, nil
}

// A progressBar appears once a read has gone on long enough to wonder about.
type progressBar struct {
	w     io.Writer
	start time.Time
	bar   *progressbar.ProgressBar
}

func (p *progressBar) show(done, total int64) {
	if p.bar == nil {
		if time.Since(p.start) < 500*time.Millisecond {
			return
		}
		if total <= 0 {
			total = -1 // a spinner, for a pipe
		}
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.w),
			progressbar.OptionSetDescription("Reading"),
			progressbar.OptionSetPredictTime(false), // it would be wrong, after the late start
			progressbar.OptionSetWidth(30),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionClearOnFinish(),
		)
	}
	_ = p.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
