package gateway

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// smallAnswer fits in the server's buffer, so writing it cannot keep the upstream waiting.
const smallAnswer = 2048

var errCallerGone = errors.New("the caller stopped taking the answer")

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// inform passes on an informational answer, such as 103 Early Hints. HTTP/1.0 has
// none, and would take it for the final one.
func (x *exchange) inform(status int, header http.Header) {
	if h := x.w.Header(); x.r.ProtoAtLeast(1, 1) {
		copyEndToEnd(h, header)
		x.w.WriteHeader(status)
		clear(h)
	}
}

// answered takes note of the upstream's answer.
func (x *exchange) answered(res *http.Response) {
	if !x.lifeline.told() { // or the answer says only that the upstream has stopped
		x.judge(res)
	}
	x.passage.noteAnswer()
	x.setStatus(res.StatusCode)
	if x.pending.AwaitsEnd() {
		x.finishWith(res)
	}
	if x.lifeline != nil && res.ProtoMajor > 1 && x.meter == nil {
		x.lifeline.cancelsToTell.Store(true)
	}
}

// refusesByOwnLimit reports whether res is a 429 with rate limit headers, which
// weir's would contradict.
func refusesByOwnLimit(res *http.Response) bool {
	return res.StatusCode == http.StatusTooManyRequests && slices.ContainsFunc(slices.Collect(maps.Keys(res.Header)), isRateLimitHeader)
}

// relay gives the caller the upstream's answer.
func (x *exchange) relay(res *http.Response) error {
	x.answered(res)
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)

	// The start of an answer that is no stream would wait in the server's buffer.
	// Waiting here instead, it can still become a 502 if it is cut short.
	first := 0
	stream := res.ContentLength < 0 || strings.Contains(strings.ToLower(res.Header.Get("Content-Type")), "event-stream")
	if !stream && x.r.Method != http.MethodHead && res.StatusCode != http.StatusNotModified && res.StatusCode != http.StatusNoContent {
		var err error
		if first, err = io.ReadAtLeast(res.Body, buf[:], int(min(res.ContentLength, smallAnswer))); err != nil {
			return fmt.Errorf("the answer was cut short: %w", err)
		}
	}

	h := x.w.Header()
	copyEndToEnd(h, res.Header)
	if x.upstreamHeaders != nil || x.snapshot.ReadsTokens(x.decision.Category) {
		hideAccount(h)
	}
	if !refusesByOwnLimit(res) {
		x.decision.SetHeaders(h)
	}
	if h["Content-Type"] == nil {
		h["Content-Type"] = nil // present, so that net/http guesses none
	}
	if len(res.Trailer) > 0 {
		h["Trailer"] = []string{strings.Join(slices.Sorted(maps.Keys(res.Trailer)), ", ")}
	}
	x.closeIfUnread()
	x.finishIfServed()
	x.w.WriteHeader(res.StatusCode)
	x.begun = true

	if err := x.copyBody(res, buf, first, stream); err != nil {
		if errors.Is(err, errCallerGone) {
			x.lifeline.discard(res.Body)
		}
		return err
	}
	for name, values := range res.Trailer {
		h[http.TrailerPrefix+name] = values
	}
	return nil
}

// copyBody writes the first n bytes of buf, and then the rest of res. The caller has
// a time to take each part: one who stops reading would otherwise hold an upstream
// connection, and a place in max_in_flight, for ever.
func (x *exchange) copyBody(res *http.Response, buf *buffer, n int, stream bool) error {
	// Setting a deadline fails only once the caller has gone.
	caller, timed := http.NewResponseController(x.w), stream || res.ContentLength > smallAnswer
	for ended := false; ; {
		if timed {
			_ = caller.SetWriteDeadline(time.Now().Add(x.gateway.stallTimeout))
		}
		if n > 0 {
			if _, err := x.w.Write(buf[:n]); err != nil {
				return errCallerGone
			}
		}
		if ended {
			return nil
		}
		if stream && caller.Flush() != nil {
			return errCallerGone
		}
		if timed {
			_ = caller.SetWriteDeadline(time.Time{}) // so that a quiet stream lasts
		}
		var err error
		n, err = res.Body.Read(buf[:])
		ended = errors.Is(err, io.EOF)
		if err != nil && !ended {
			return fmt.Errorf("the answer was cut short: %w", err)
		}
	}
}

// tunnel joins the caller to an upstream that has switched protocols.
func (x *exchange) tunnel(res *http.Response, offered string) error {
	server, ok := res.Body.(io.ReadWriter)
	if chosen := upgradeOf(res.Header); !ok || offered == "" || !strings.EqualFold(chosen, offered) {
		return fmt.Errorf("it switched to the protocol %.64q, when offered %.64q", chosen, offered)
	}
	x.answered(res)
	x.finishIfServed()
	if x.upstreamHeaders != nil {
		hideAccount(res.Header)
	}
	x.decision.SetHeaders(res.Header)
	x.endUpload()
	conn, caller, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return errCallerGone
	}
	defer conn.Close()
	head := *res
	head.Body = nil
	if head.Write(caller) != nil || caller.Flush() != nil {
		return errCallerGone
	}

	// One end may finish sending and still listen. Anything else ends both directions.
	halfClosed := make(chan bool, 2)
	carry := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		half, can := to.(interface{ CloseWrite() error })
		halfClosed <- err == nil && can && half.CloseWrite() == nil
	}
	go carry(server, caller.Reader)
	go carry(conn, server)
	if <-halfClosed {
		select {
		case <-halfClosed:
		case <-x.r.Context().Done():
		}
	}
	return nil
}
