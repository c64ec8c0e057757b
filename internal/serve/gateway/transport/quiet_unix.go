//go:build unix

package transport

import (
	"errors"
	"fmt"
	"syscall"
)

// sendIfQuiet sends r and waits for the answer to begin, unless the server has
// closed or written to the connection while it was idle.
//
// Looking costs no extra system call: a read has to find nothing before the
// runtime will wait, and that read comes before the request, not after it.
func (c *conn) sendIfQuiet(r Request) (err error) {
	sent := false
	waitErr := c.raw.Read(func(fd uintptr) (done bool) {
		if sent {
			return true
		}
		var probe [1]byte
		_, err = syscall.Read(int(fd), probe[:])
		if !errors.Is(err, syscall.EAGAIN) {
			err = errStale
			return true
		}
		sent, err = true, c.send(r)
		return err != nil || c.broken
	})
	if waitErr != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, waitErr)
	}
	return err
}
