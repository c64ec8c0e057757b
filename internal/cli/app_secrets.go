package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/registry"
)

// reveal prints a secret alone on standard output, for a script to take.
func (s *session) reveal(secret string, whole any) error {
	if s.json {
		return printJSON(s.env.Stdout, whole)
	}
	fmt.Fprintln(s.env.Stderr, "Copy this now: weir keeps only its hash.")
	_, err := fmt.Fprintln(s.env.Stdout, secret)
	return err
}

type keyIssueCmd struct {
	application
	Name string `json:"name" placeholder:"TEXT" help:"What the key is for."`
	because
}

func (c *keyIssueCmd) Run(s *session) error {
	var k registry.Key
	if err := s.do(http.MethodPost, c.path("keys"), c, &k); err != nil {
		return err
	}
	if !s.json {
		fmt.Fprintln(s.env.Stderr, "Callers send it in the header that the policy's identity names under api_key.")
	}
	return s.reveal(k.Key, k)
}

type keyListCmd struct{ application }

func (c *keyListCmd) Run(s *session) error {
	return printer[registry.Key]{"KEY ID\tNAME\tISSUED\tREVOKED", func(k registry.Key) []any {
		return []any{k.ID, k.Name, k.CreatedAt, k.RevokedAt}
	}}.list(s, c.path("keys"), url.Values{})
}

type keyRevokeCmd struct {
	application
	KeyID string `arg:"" json:"-" help:"The key's id, or the whole key."`
	because
}

func (c *keyRevokeCmd) Run(s *session) error {
	// A key is weir_key_ID_SECRET, and its secret must not get into a URL.
	id, _, _ := strings.Cut(strings.TrimPrefix(c.KeyID, "weir_key_"), "_")
	return s.do(http.MethodDelete, c.path("keys", id), c, nil)
}

type moderatorAddCmd struct {
	Name string `arg:"" json:"name" help:"The name that the audit trail gives them."`
	Role string `json:"role,omitempty" placeholder:"operator" help:"An operator can also reset, block, exempt and raise."`
	because
}

func (c *moderatorAddCmd) Run(s *session) error {
	var m registry.Moderator
	c.Role = strings.ToLower(strings.TrimSpace(c.Role))
	if err := s.do(http.MethodPost, client.Path("moderators"), c, &m); err != nil {
		return err
	}
	return s.reveal(m.Token, m)
}

type moderatorListCmd struct{}

func (*moderatorListCmd) Run(s *session) error {
	return printer[registry.Moderator]{"NAME\tADDED\tROLE", func(m registry.Moderator) []any {
		return []any{m.Name, m.CreatedAt, m.Role}
	}}.list(s, client.Path("moderators"), url.Values{})
}

type moderatorRevokeCmd struct {
	Name string `arg:"" json:"-" help:"The moderator's name."`
	because
}

func (c *moderatorRevokeCmd) Run(s *session) error {
	return s.do(http.MethodDelete, client.Path("moderators", c.Name), c, nil)
}
