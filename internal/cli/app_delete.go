package cli

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"

	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/registry"
)

type appDeleteCmd struct {
	application
	because
	Yes bool `json:"-" help:"Do not ask first. It is needed where there is no terminal to ask on."`
}

func (c *appDeleteCmd) Run(s *session) error {
	what, err := c.describe(s)
	if err != nil {
		return err
	}
	switch {
	case c.Yes:
	case !isTerminal(s.env.Stdin) || !isTerminal(s.env.Stderr):
		return usageError(fmt.Errorf("nothing was removed, since there is no terminal to ask on: add --yes to remove %s", what))
	case !s.confirm("Remove " + what + "? This cannot be undone."):
		return errors.New("nothing was removed")
	}
	if err := s.do(http.MethodDelete, c.path(), c, nil); err != nil {
		return err
	}
	s.tell("Removed", what+".")
	return nil
}

// describe names the application, and what goes with it.
func (c *appDeleteCmd) describe(s *session) (string, error) {
	var a registry.Application
	if err := s.do(http.MethodGet, c.path(), nil, &a); err != nil {
		return "", err
	}
	keys := 0
	err := client.List(s.ctx, s.Client, c.path("keys"), url.Values{}, func(k registry.Key) {
		if k.RevokedAt.IsZero() {
			keys++
		}
	})
	text := a.ID
	if a.Name != "" {
		text += " (" + a.Name + ")"
	}
	if a.Tier != "" {
		text += ", its tier " + a.Tier
	}
	if keys > 0 {
		text += " and its " + english.Plural(keys, "working key", "")
	}
	return text, err
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// confirm asks a question, and takes anything but a yes, or an interrupt, for a no.
func (s *session) confirm(question string) bool {
	fmt.Fprint(s.env.Stderr, escapeControls(question), " [y/N] ")
	answer := make(chan string, 1)
	go func() { // A read from a terminal cannot be cancelled, so this ends with the process.
		line, _ := bufio.NewReader(s.env.Stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-s.ctx.Done():
		return false
	}
}
