//go:build !unix

package direct

import "net/http"

// Supported is false where an idle connection cannot be checked without waiting.
const Supported = false

func (*conn) sendIfQuiet(*http.Request) error { return errStale }
