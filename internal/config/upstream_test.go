package config

import (
	"strings"
	"testing"
)

func TestParseUpstreamErrors(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:3000": "http://", "127.0.0.1:3000": "http://", "ftp://a": "http://", "http://": "http://",
		"http://u:hunter2@a": "password", "http://a/v1": "after the host", "http://a?b": "after the host",
	} {
		if _, err := ParseUpstream(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error about %s", url, err, want)
		}
	}
}
