package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
)

// maxSize leaves room for a few hundred thousand overrides.
const maxSize = 16 << 20

func tooLarge(path string) error {
	return &yamldoc.Error{File: path, Err: errors.New("the file is over 16 MiB, the most that a policy may be: check that it is the right file")}
}

// A decoder reads the sections of a policy.
type decoder struct {
	*yamldoc.Decoder
	zone *time.Location // the policy's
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
	data, err := yamldoc.ReadFile(path, maxSize)
	if err != nil {
		return nil, &yamldoc.Error{File: path, Err: fmt.Errorf("cannot read the policy: %w", err)}
	}
	if len(data) > maxSize {
		return nil, tooLarge(path)
	}
	return data, nil
}

// Parse checks the policy in data. It reads no secret and no other file: path
// names the policy in errors and anchors the relative paths in it.
// The error joins one [*Error] for each fault, in the order of their lines.
func Parse(path string, data []byte) (*File, error) {
	if len(data) > maxSize {
		return nil, tooLarge(path)
	}
	d := &decoder{Decoder: &yamldoc.Decoder{Path: path}}
	d.ExplainUnknown = explainUnknown
	d.IfEmpty = `the policy is empty: it needs "version: 1" and its limits, and "weir init" writes one to start from`
	d.IfNotFields = `this is not a policy: one is made of fields such as "version: 1", and "weir init" writes one to start from`
	root := d.Document(data)
	if root == nil || !d.version(root) {
		return nil, d.Err()
	}
	f := d.file(root)
	d.validate(root, f)
	if err := d.Err(); err != nil {
		return nil, err
	}
	// These can be long, and only the lines of their entries are wanted later.
	for _, tier := range root.At("assign").Children {
		tier.Children = nil
	}
	for _, override := range root.At("overrides").Children {
		override.Children, override.ByName = nil, nil
	}
	f.Source, f.outline = data, root
	return f, nil
}

// Empty returns the policy that limits nothing.
func Empty() *File { return &File{CheckFrom: loopback()} }

// ForLearning returns the File of a policy that only measures.
func ForLearning(p weir.Policy) (*File, error) {
	f := Empty()
	f.Policy, f.Learns = p, true
	f.Policy.Mode = weir.Shadow
	return f, f.compile()
}

// FromLimit returns the policy that enforces limit on every request, by
// address. An empty algorithm means the default.
func FromLimit(limit string, algorithm weir.Algorithm, wait time.Duration) (*File, error) {
	f := Empty()
	f.Policy.Categories = map[string]weir.Category{"default": {Limit: limit, Wait: wait}}
	if algorithm != "" {
		var err error
		if f.Policy.Algorithm, err = yamldoc.Choose(string(algorithm), algorithms); err != nil {
			return nil, fmt.Errorf("algorithm: %w", err)
		}
	}
	if err := f.compile(); err != nil {
		// There is no file, so the field's path would only mislead.
		if e, ok := errors.AsType[*weir.PolicyError](err); ok {
			err = e.Err
		}
		return nil, err
	}
	return f, nil
}
