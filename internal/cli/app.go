package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/internal/control/client"
)

const adminTokenVariable = "WEIR_ADMIN_TOKEN"

func adminToken() string { return strings.TrimSpace(os.Getenv(adminTokenVariable)) }

type appCmd struct {
	Admin string `env:"WEIR_ADMIN_URL" default:"http://127.0.0.1:9090" help:"The admin listener."`
	JSON  bool   `name:"json" help:"Print JSON Lines."`

	List   appListCmd   `cmd:"" help:"List applications."`
	Show   appShowCmd   `cmd:"" help:"Show an application."`
	Set    appSetCmd    `cmd:"" help:"Register an application, or change the fields given."`
	Delete appDeleteCmd `cmd:"" help:"Remove an application and its keys. It asks first, and needs --yes where it cannot."`
	Import appImportCmd `cmd:"" help:"Register or update applications from CSV or JSON Lines."`

	Queue   appQueueCmd   `cmd:"" help:"List the requests for verification, longest waiting first."`
	Approve appVerdictCmd `cmd:"" help:"Approve an owner's request."`
	Reject  appVerdictCmd `cmd:"" help:"Reject an owner's request, with a reason."`
	Revoke  appVerdictCmd `cmd:"" help:"Revoke an application's verification."`

	Key struct {
		Issue  keyIssueCmd  `cmd:"" help:"Issue an API key, and print it once."`
		List   keyListCmd   `cmd:"" help:"List an application's API keys."`
		Revoke keyRevokeCmd `cmd:"" help:"Revoke an API key, given its id or the whole key."`
	} `cmd:"" help:"Manage API keys."`
	Moderator struct {
		Add    moderatorAddCmd    `cmd:"" help:"Make a moderator's token, and print it once."`
		List   moderatorListCmd   `cmd:"" help:"List moderators."`
		Revoke moderatorRevokeCmd `cmd:"" help:"Revoke a moderator's token."`
	} `cmd:"" help:"Manage moderators."`

	Override struct {
		Add    overrideAddCmd    `cmd:"" help:"Block or exempt a caller, or give them a tier or other limits, and print the id."`
		List   overrideListCmd   `cmd:"" help:"List the overrides in force, without the policy file's."`
		Remove overrideRemoveCmd `cmd:"" help:"Remove an override."`
	} `cmd:"" help:"Manage overrides."`

	Audit   appAuditCmd   `cmd:"" help:"List changes, newest first."`
	Budgets appBudgetsCmd `cmd:"" help:"Show a caller's budgets, without charging."`
	Usage   appUsageCmd   `cmd:"" help:"List each key's total for one period of a quota."`
	Reset   appResetCmd   `cmd:"" help:"Give a principal fresh budgets, or reset one."`
}

func (*appCmd) Help() string {
	return `It calls a running weir serve, with the admin's or a moderator's token in WEIR_ADMIN_TOKEN.

Examples:

  weir app import applications.csv
  weir app set acme --name "Acme Maps" --owner u1
  weir app approve acme --reason "checked the domain"
  weir app budgets --application acme --person u2
  weir app override add --person mallory --block --for 1h --reason scraping
  weir app usage --budget organization --period 2026-12 --csv
  weir app reset --budget organization --value org=acme`
}

// A session is one command's use of the admin API.
type session struct {
	client.Client
	ctx  context.Context
	env  *Env
	json bool
}

// ProvideSession gives each subcommand's Run its session.
func (c *appCmd) ProvideSession(ctx context.Context, env *Env, command *kong.Context) (*session, error) {
	for _, arg := range command.Args {
		if !utf8.ValidString(arg) && arg != c.Import.File { // JSON would change it without a word
			return nil, usageError(fmt.Errorf("%.100q is not UTF-8", arg))
		}
	}
	admin, err := adminClient(c.Admin)
	return &session{admin, ctx, env, c.JSON}, err
}

func adminClient(address string) (client.Client, error) {
	c := client.Client{URL: address, Token: adminToken()}
	if !strings.Contains(c.URL, "://") {
		c.URL = "http://" + c.URL
	}
	switch {
	case strings.Contains(c.URL, "?") || strings.HasSuffix(strings.TrimSuffix(c.URL, "/"), "/v1"):
		return c, usageError(errors.New("--admin (WEIR_ADMIN_URL) is the listener's address alone, such as http://127.0.0.1:9090"))
	case c.Token == "" || strings.Contains(c.Token, "/sign-in?token="):
		return c, usageError(errors.New("set " + adminTokenVariable + " to the admin's token, or a moderator's; in a sign-in link, it is what follows token="))
	}
	return c, nil
}

func (s *session) do(method, path string, body, result any) error {
	return s.Do(s.ctx, method, path, body, result)
}

// A printer shows things as a table, or as JSON Lines.
type printer[T any] struct {
	header string
	cells  func(T) []any
}

// maxAlignedRows are held in memory to line up their columns.
const maxAlignedRows = 10_000

// print shows whatever produce gives it.
func (p printer[T]) print(s *session, produce func(func(T)) error) error {
	table, rows := tabwriter.NewWriter(s.env.Stdout, 0, 0, 2, ' ', 0), 0
	err := produce(func(item T) {
		if s.json {
			_ = printJSON(s.env.Stdout, item) // a closed pipe ends the process
			return
		}
		rows++
		if rows == 1 {
			fmt.Fprintln(table, p.header)
		}
		var cells []string
		for _, cell := range p.cells(item) {
			cells = append(cells, cellText(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
		if rows%maxAlignedRows == 0 {
			_ = table.Flush() // a closed pipe ends the process
		}
	})
	if err == nil && rows == 0 && !s.json {
		fmt.Fprintln(s.env.Stderr, "There are none.")
	}
	return errors.Join(err, table.Flush())
}

func (p printer[T]) list(s *session, path string, query url.Values) error {
	return p.print(s, func(item func(T)) error { return client.List(s.ctx, s.Client, path, query, item) })
}

// one sends a request, and shows its answer.
func (p printer[T]) one(s *session, method, path string, body any) error {
	var result T
	if err := s.do(method, path, body, &result); err != nil {
		return err
	}
	return p.some(s, result)
}

func (p printer[T]) some(s *session, items ...T) error {
	return p.print(s, func(show func(T)) error {
		for _, item := range items {
			show(item)
		}
		return nil
	})
}

// cellText keeps a cell on its line, and shows its control characters.
func cellText(cell any) string {
	text := strings.Join(strings.Fields(fmt.Sprint(cell)), " ")
	if t, ok := cell.(time.Time); ok {
		text = t.Format(time.RFC3339)
		if t.IsZero() {
			text = ""
		}
	}
	if text == "" {
		return "-"
	}
	return escapeControls(text)
}

// because is the flag, and the body, that says why a change is made.
type because struct {
	Reason string `json:"reason" placeholder:"TEXT" help:"Why, for the audit trail."`
}
