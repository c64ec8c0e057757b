//go:build !unix

package direct

import "net/http"

// supported is false where an idle connection cannot be checked without waiting.
const supported = false

func (*conn) sendIfQuiet(*http.Request) error { return errStale }
