// Package policyfile reads a YAML policy file as a [weir.Policy].
//
// Parsing is strict. An error has one line for each fault, with the file, the
// line, the field and the fix.
package policyfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// ErrGatewaySections means that a valid file has identity, resources, verification,
// forward_identity, notify or check_from, which only the gateway acts on. A program
// that overlooked identity would count every request by its address.
//
// The Policy returned with this error is complete. To share one file with the
// gateway, test for it with [errors.Is], go on, and tell the limiter whom each
// request is from.
var ErrGatewaySections = errors.New("only the weir gateway acts on these sections")

// Load reads and checks the policy file at path.
// See [ErrGatewaySections] for the one error that comes with a usable Policy.
func Load(path string) (weir.Policy, error) {
	data, err := config.Read(path)
	if err != nil {
		return weir.Policy{}, err
	}
	return Parse(path, data)
}

// Parse is [Load] for a policy already in memory, such as an embedded one.
// Errors call it name.
func Parse(name string, data []byte) (weir.Policy, error) {
	f, err := config.Parse(name, data)
	if err != nil {
		return weir.Policy{}, err
	}
	if sections := f.GatewaySections(); len(sections) > 0 {
		return f.Policy, fmt.Errorf("%s: %s: %w: remove them, or do their work in your program and accept policyfile.ErrGatewaySections",
			name, strings.Join(sections, ", "), ErrGatewaySections)
	}
	return f.Policy, nil
}
