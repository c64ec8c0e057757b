package check

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
)

// nginx's auth_request understands no refusal but 401 and 403, and discards
// the body. So /check/nginx refuses with a 403 that has the real answer packed
// in refusalHeader, and nginx's error page hands that to /check/nginx/refusal
// to unpack. Any node can do so, and it charges nothing.
const refusalHeader = "Weir-Refusal"

// A packed answer is an [http.ResponseWriter] that keeps what is written. Nodes
// of different versions exchange it, so it may only gain fields.
type packed struct {
	Status  int         `json:"status"`
	Headers http.Header `json:"headers"`
	// Body is empty for the policy's own, which may not fit in a header.
	Body string `json:"body,omitempty"`
}

func (p *packed) Header() http.Header    { return p.Headers }
func (p *packed) WriteHeader(status int) { p.Status = status }

func (p *packed) Write(b []byte) (int, error) {
	p.Body += string(b)
	return len(b), nil
}

func (c call) checkNginx(w http.ResponseWriter, r *http.Request) {
	req, ok := c.forwarded(w, r)
	if !ok {
		return
	}
	p := packed{Headers: http.Header{}}
	c.answer(&p, r, req)
	maps.Copy(w.Header(), p.Headers)
	if p.Status == http.StatusOK {
		return
	}
	if p.Body == c.snapshot.File.Policy.Refusal.Body {
		p.Body = ""
	}
	text, _ := json.Marshal(p) // strings and an int always encode
	w.Header().Set(refusalHeader, base64.RawURLEncoding.EncodeToString(text))
	// No body: nginx would not read it, and so could not reuse the connection.
	w.WriteHeader(http.StatusForbidden)
}

func (c call) nginxRefusal(w http.ResponseWriter, r *http.Request) {
	var p packed
	text, err := base64.RawURLEncoding.DecodeString(r.Header.Get(refusalHeader))
	if err != nil || json.Unmarshal(text, &p) != nil || p.Status < 400 || p.Status > 599 {
		c.warn("nginx does not hand back the refusal", "have it send the "+refusalHeader+" header that /check/nginx answered with")
		fail(w, r, http.StatusInternalServerError, "The proxy must send the rate limiter the "+refusalHeader+" header that it was given.")
		return
	}
	if p.Body == "" {
		p.Body = c.snapshot.File.Policy.Refusal.Body
	}
	maps.Copy(w.Header(), p.Headers)
	w.WriteHeader(p.Status)
	_, _ = io.WriteString(w, p.Body) // a caller that has gone needs no answer
}
