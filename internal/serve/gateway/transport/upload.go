package transport

import (
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"
)

// lastWriteWait is how long an answer that has ended waits to hear that its
// request was sent whole, which it can overtake.
const lastWriteWait = 50 * time.Millisecond

var errDeclined = errors.New("the upstream answered without asking for the body")

// An upload writes a streamed request on a goroutine of its own, so that the
// answer can begin meanwhile. The nil upload has been sent.
type upload struct {
	io.ReadCloser
	conn    *conn
	expects bool      // 100 Continue, before its first read
	asked   chan bool // whether the upstream wants the body
	done    chan bool // whether it was all written
}

func (c *conn) startUpload(r *http.Request) *upload {
	u := &upload{
		ReadCloser: r.Body, conn: c, asked: make(chan bool, 1), done: make(chan bool, 1),
		expects: httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue"),
	}
	out := *r
	out.Body = u
	go func() { u.done <- out.Write(c.out) == nil && c.out.Flush() == nil }()
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	if u.expects {
		u.expects = false
		select {
		case wanted := <-u.asked:
			if !wanted {
				return 0, errDeclined
			}
		case <-time.After(continueTimeout):
		}
	}
	n, err := u.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.conn.close() // or the upstream would wait for the rest
	}
	return n, err
}

func (u *upload) proceed() { u.tell(true) }
func (u *upload) decline() { u.tell(false) }

func (u *upload) tell(wanted bool) {
	if u != nil && len(u.asked) == 0 {
		u.asked <- wanted
	}
}

func (u *upload) abandon() {
	u.decline()
	if u != nil {
		_ = u.Close() // which ends a read in progress
	}
}

func (u *upload) sent() bool {
	if u == nil {
		return true
	}
	select {
	case whole := <-u.done:
		return whole
	case <-time.After(lastWriteWait):
		return false
	}
}
