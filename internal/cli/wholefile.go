package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A wholeFile is an output that is written completely or not at all.
type wholeFile struct {
	flag, path string
	// replaceable judges the file that is there already.
	replaceable func(old io.Reader) bool
}

// target is the path behind any links, so that writing leaves a link in place.
func (f wholeFile) target() string {
	if path, err := filepath.EvalSymlinks(f.path); err == nil {
		return path
	}
	return f.path
}

// is reports whether path names this file, which need not exist yet.
func (f wholeFile) is(path string) bool {
	if f.path == "" || path == "" {
		return false
	}
	same := func(a, b string) bool {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	return same(f.path, path) || filepath.Base(f.path) == filepath.Base(path) && same(filepath.Dir(f.path), filepath.Dir(path))
}

// isInput reports whether path is a file that is one of inputs, under any name. Those
// are files, folders whose files all count, or - for standard input.
func isInput(path string, inputs []string, stdin io.Reader) bool {
	own, err := os.Stat(path)
	if err != nil || !own.Mode().IsRegular() {
		return false
	}
	found := false
	note := func(info fs.FileInfo, err error) { found = found || err == nil && os.SameFile(own, info) }
	for _, input := range inputs {
		if file, ok := stdin.(*os.File); ok && input == "-" {
			note(file.Stat())
		} else if input != "" {
			note(os.Stat(input))
			// What cannot be listed is reported when the logs are read.
			_ = filepath.WalkDir(input+string(filepath.Separator), func(path string, _ fs.DirEntry, _ error) error {
				note(os.Stat(path))
				return nil
			})
		}
	}
	return found
}

// check reports what would make write fail, and changes nothing.
func (f wholeFile) check() error {
	temp, err := f.begin()
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

func (f wholeFile) write(data []byte) error {
	temp, err := f.begin()
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), f.target())
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s %s: %w", f.flag, f.path, err), os.Remove(temp.Name()))
	}
	return nil
}

// begin creates the file that will take the target's place, and its permissions.
func (f wholeFile) begin() (*os.File, error) {
	old, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("%s: %w", f.flag, err)
	case !old.Mode().IsRegular():
		return nil, fmt.Errorf("%s %s is a folder or a device: give the name of a file", f.flag, f.path)
	default:
		file, err := os.Open(f.path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.flag, err)
		}
		defer file.Close()
		if !f.replaceable(file) {
			return nil, fmt.Errorf("%s already exists: give %s another name, or add --force to replace it", f.path, f.flag)
		}
	}

	name := filepath.Join(filepath.Dir(f.target()), ".weir-"+rand.Text())
	temp, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("%s %s cannot be written: %w", f.flag, f.path, errors.Unwrap(err))
	}
	if old != nil {
		if err := temp.Chmod(old.Mode().Perm()); err != nil {
			return nil, errors.Join(err, temp.Close(), os.Remove(name))
		}
	}
	return temp, nil
}
