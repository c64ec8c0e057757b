package policyfile

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
)

func TestGatewaySectionsAreNeverSilent(t *testing.T) {
	for name, body := range map[string]string{
		"identity":     "[{jwt: {secret_env: KEY, person: sub}}]",
		"resources":    "{default: {timeout: 1s}}",
		"verification": "{tier: verified}",
		"check_from":   "127.0.0.1",
	} {
		p, err := Parse("p.yaml", []byte("version: 1\nedge: {limit: 5/s}\n"+name+": "+body))
		if !errors.Is(err, ErrGatewaySections) || !strings.Contains(err.Error(), "p.yaml: "+name+":") || p.Edge.Limit != "5/s" {
			t.Errorf("%s: got the edge %q and %v", name, p.Edge.Limit, err)
		}
	}
}

// Accepting ErrGatewaySections must not accept a fault along with it.
func TestFaultsAreNotGatewaySections(t *testing.T) {
	_, err := Parse("p.yaml", []byte("version: 1\ncheck_from: 127.0.0.1\nmode: loud"))
	if err == nil || errors.Is(err, ErrGatewaySections) {
		t.Errorf("got %v", err)
	}
	if _, err := Load("none.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
