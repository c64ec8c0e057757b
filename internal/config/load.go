package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/weir/weir"
)

// maxSize leaves room for some hundred thousand entries under assign.
const maxSize = 4 << 20

func tooLarge(path string) error {
	return &Error{File: path, Err: errors.New("the file is over 4 MiB, the most that a policy may be: check that it is the right file")}
}

// Load reads and checks the policy file at path.
func Load(path string) (*File, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Read returns the bytes of the policy file at path, unless it is too large.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(data) > maxSize {
		return nil, tooLarge(path)
	}
	return data, nil
}

func unreadable(path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return &Error{File: path, Err: fmt.Errorf("cannot read the policy: %w", err)}
}

// Parse checks the policy in data. It reads no secret and no other file: path
// names the policy in errors and anchors the relative paths in it.
// The error joins one [*Error] for each fault, in the order of their lines.
func Parse(path string, data []byte) (*File, error) {
	if len(data) > maxSize {
		return nil, tooLarge(path)
	}
	d := &decoder{path: path}
	root := d.document(data)
	if root == nil || !d.version(root) {
		return nil, d.err()
	}
	f := d.file(root)
	d.validate(root, f)
	if err := d.err(); err != nil {
		return nil, err
	}
	f.outline = root.only("mode", "edge", "categories", "routes", "verification", "assign", "identity", "resources")
	return f, nil
}

// FromLimit returns the policy that enforces limit on every request, by
// address. An empty algorithm means the default.
func FromLimit(limit string, algorithm weir.Algorithm) (*File, error) {
	f := &File{CheckFrom: loopback()}
	f.Policy.Categories = map[string]weir.Category{"default": {Limit: limit}}
	if algorithm != "" {
		var err error
		if f.Policy.Algorithm, err = choose(string(algorithm), algorithms); err != nil {
			return nil, fmt.Errorf("algorithm: %w", err)
		}
	}
	if err := f.Policy.Validate(); err != nil {
		// There is no file, so the field's path would only mislead.
		if e, ok := errors.AsType[*weir.PolicyError](err); ok {
			err = e.Err
		}
		return nil, err
	}
	return f, nil
}
