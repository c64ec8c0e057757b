package gateway

import (
	"io"
	"net/http"
	"time"
)

// smallAnswer fits in the server's buffer, so writing it cannot keep the
// upstream waiting.
const smallAnswer = 2048

// A download is an answer's body whose caller has a time to take each part. One
// who stops reading would otherwise hold an upstream connection, and a place in
// max_in_flight, for ever.
type download struct {
	io.ReadCloser
	caller   *http.ResponseController
	patience time.Duration
}

func (x *exchange) watchDownload(res *http.Response) {
	if res.ContentLength < 0 || res.ContentLength > smallAnswer {
		res.Body = &download{res.Body, http.NewResponseController(x.w), x.stallTimeout}
	}
}

// Read stops the clock while the upstream is waited for, so a quiet stream lasts.
// Setting a deadline fails only once the caller has gone.
func (d *download) Read(p []byte) (int, error) {
	_ = d.caller.SetWriteDeadline(time.Time{})
	n, err := d.ReadCloser.Read(p)
	_ = d.caller.SetWriteDeadline(time.Now().Add(d.patience))
	return n, err
}
