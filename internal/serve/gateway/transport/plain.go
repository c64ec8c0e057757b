package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Nearly every message is plain: a few well-formed headers, and a body whose length is given.
// This file writes and reads those with less work than net/http does, and leaves every other
// to it. Fuzz tests hold both directions to net/http's results.

// writeRequest writes what [http.Request.Write] would.
func writeRequest(w *bufio.Writer, r *http.Request) error {
	head, plain := appendPlainHead(w.AvailableBuffer(), r)
	if !plain {
		return r.Write(w)
	}
	if _, err := w.Write(head); err != nil || r.Body == nil {
		return err
	}
	_, err := io.Copy(w, r.Body)
	return err
}

// appendPlainHead reports false for a request that needs anything cleaned up or worked out.
// The body has to be of the length that r gives.
func appendPlainHead(b []byte, r *http.Request) (_ []byte, plain bool) {
	target := r.URL.RequestURI()
	agents, hasAgent := r.Header["User-Agent"]
	switch {
	case r.Method == "", r.Method == http.MethodConnect, r.Close, r.TransferEncoding != nil, r.Trailer != nil:
		return b, false
	case r.ContentLength < 0, (r.ContentLength == 0) != (r.Body == nil), !hasAgent:
		return b, false
	case r.Host == "", !httpguts.ValidHostHeader(r.Host), strings.Contains(r.Host, "%"):
		return b, false
	case !httpguts.ValidHeaderFieldValue(target), strings.Contains(target, "\t"):
		return b, false
	}
	b = appendAll(b, r.Method, " ", target, " HTTP/1.1\r\nHost: ", r.Host, "\r\n")
	plain = true
	field := func(name, value string) {
		plain = plain && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value)
		b = appendAll(b, name, ": ", textproto.TrimString(value), "\r\n")
	}
	if len(agents) > 0 && agents[0] != "" {
		field("User-Agent", agents[0])
	}
	if r.ContentLength > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		field("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	names := make([]string, 0, 32)
	for name := range r.Header {
		switch name {
		case "Host", "User-Agent", "Content-Length", "Transfer-Encoding", "Trailer":
		default:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range r.Header[name] {
			field(name, value)
		}
	}
	return append(b, "\r\n"...), plain
}

func appendAll(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(b, text...)
	}
	return b
}

// readResponse returns what [http.ReadResponse] would, but that closing the body reads nothing.
func readResponse(in *bufio.Reader, r *http.Request) (*http.Response, error) {
	arrived, _ := in.Peek(in.Buffered())
	head, _, whole := bytes.Cut(arrived, []byte("\r\n\r\n"))
	if whole && r.Method != http.MethodHead {
		if res := parsePlainHead(string(head)); res != nil {
			_, _ = in.Discard(len(head) + len("\r\n\r\n")) // it is in the buffer
			res.Request, res.Body = r, http.NoBody
			if res.ContentLength > 0 {
				res.Body = &sizedBody{in, res.ContentLength}
			}
			return res, nil
		}
	}
	return http.ReadResponse(in, r)
}

// parsePlainHead returns nil unless the answer is HTTP/1.1, may have a body, gives
// its length once, and leaves the connection open.
func parsePlainHead(head string) *http.Response {
	first, fields, _ := strings.Cut(head, "\r\n")
	status, isHTTP11 := strings.CutPrefix(first, "HTTP/1.1 ")
	digits, _, _ := strings.Cut(status, " ")
	code, _ := strconv.Atoi(digits)
	if !isHTTP11 || len(digits) != 3 || code < http.StatusOK || code == http.StatusNoContent || code == http.StatusNotModified || !httpguts.ValidHeaderFieldValue(status) {
		return nil
	}
	values := make([]string, 0, strings.Count(fields, "\n")+1) // one array for all
	h := make(http.Header, cap(values))
	for line := range strings.SplitSeq(fields, "\r\n") {
		name, value, hasColon := strings.Cut(line, ":")
		if !hasColon || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil
		}
		name, values = http.CanonicalHeaderKey(name), append(values, textproto.TrimString(value))
		if last := slices.Clip(values[len(values)-1:]); h[name] == nil {
			h[name] = last
		} else {
			h[name] = append(h[name], last[0])
		}
	}
	lengths := h["Content-Length"]
	if len(lengths) != 1 || h["Transfer-Encoding"] != nil || httpguts.HeaderValuesContainsToken(h["Connection"], "close") {
		return nil
	}
	length, err := strconv.ParseUint(lengths[0], 10, 63)
	if err != nil || h["Pragma"] != nil && h["Cache-Control"] == nil { // net/http may add that
		return nil
	}
	return &http.Response{Status: status, StatusCode: code, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: h, ContentLength: int64(length)}
}

// A sizedBody gives io.EOF with its last bytes, so that its connection is free at once.
type sizedBody struct {
	from io.Reader
	left int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.from.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(n)
	switch {
	case b.left == 0:
		return n, cmp.Or(err, io.EOF)
	case err == io.EOF: // a Reader never wraps it
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

func (*sizedBody) Close() error { return nil }
