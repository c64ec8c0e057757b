package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	stdinPath     = "-"
	maxZstdWindow = 128 << 20 // what zstd itself accepts by default
)

func displayName(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

// listInputs expands folders and drops repeats. size is 0 if it is unknown.
func listInputs(paths []string) (inputs []string, size int64, err error) {
	sized := true
	type likeness struct{ size, modified int64 }
	seen := map[likeness][]fs.FileInfo{}
	var visit func(path string, named bool) error
	visit = func(path string, named bool) error {
		info, err := os.Stat(path)
		if err != nil {
			return fmt.Errorf("%s: cannot read the log: %w", Printable(path), errors.Unwrap(err))
		}
		key := likeness{info.Size(), info.ModTime().UnixNano()}
		if slices.ContainsFunc(seen[key], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			return nil
		}
		seen[key] = append(seen[key], info)
		switch {
		case info.Mode().IsRegular():
			inputs, size = append(inputs, path), size+info.Size()
		case info.IsDir():
			entries, err := os.ReadDir(path)
			if err != nil {
				return err
			}
			for _, entry := range entries {
				if strings.HasPrefix(entry.Name(), ".") {
					continue
				}
				if err := visit(filepath.Join(path, entry.Name()), false); err != nil {
					return err
				}
			}
		case named: // a pipe, as from a shell's <(...)
			inputs, sized = append(inputs, path), false
		}
		return nil
	}
	for _, path := range paths {
		if path != stdinPath {
			if err := visit(path, true); err != nil {
				return nil, 0, err
			}
		} else if !slices.Contains(inputs, path) {
			inputs, sized = append(inputs, path), false
		}
	}
	if len(inputs) == 0 {
		return nil, 0, fmt.Errorf("no files in %s", strings.Join(paths, ", "))
	}
	if !sized {
		size = 0
	}
	return inputs, size, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// openInput returns a file's text, and adds the bytes that it reads to done.
func openInput(ctx context.Context, path string, stdin io.Reader, done *atomic.Int64) (text io.Reader, closeInput func(), err error) {
	raw := io.NopCloser(stdin)
	if path != stdinPath {
		raw, err = os.Open(path)
	} else if stdin == nil {
		err = errors.New("not available")
	}
	if err != nil {
		return nil, nil, err
	}
	closeInput = func() { _ = raw.Close() } // it was only read
	plain, err := decompress(bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := raw.Read(p)
		done.Add(int64(n))
		return n, err
	}), 64<<10))
	if err != nil {
		closeInput()
		return nil, nil, err
	}
	return transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), closeInput, nil
}

func decompress(stored *bufio.Reader) (io.Reader, error) {
	magic, err := stored.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var plain io.Reader
	var kind string
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		kind = "gzip"
		plain, err = gzip.NewReader(stored)
	case string(magic) == "\x28\xb5\x2f\xfd", string(magic) == "\x50\x2a\x4d\x18": // pzstd starts with a skippable frame
		kind = "zstd"
		plain, err = zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	case string(magic) == "PK\x03\x04", string(magic) == "\xd0\xcf\x11\xe0": // .xlsx and .ods are zip files; the second is .xls
		return nil, errors.New("this is a workbook or a zip archive: save the sheet as CSV, or unpack the archive")
	default:
		return stored, nil
	}
	explain := func(err error) error {
		switch {
		case err == nil, errors.Is(err, io.EOF), errors.Is(err, context.Canceled):
			return err
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the %s archive is truncated: copy it again, or leave it out", kind)
		}
		return fmt.Errorf("the %s archive cannot be read: %w", kind, err)
	}
	if err != nil {
		return nil, explain(err)
	}
	return readerFunc(func(p []byte) (int, error) {
		n, err := plain.Read(p)
		return n, explain(err)
	}), nil
}
