package cli

import (
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/importer"
	"github.com/weir/weir/internal/control/registry"
)

// importBatch keeps a request under 1 MiB with every field at its longest, and
// every character escaped.
const importBatch = 150

type appImportCmd struct {
	File string `arg:"" help:"A file with the columns id, name, owner and tier, or - for standard input."`
	because
}

func (*appImportCmd) Help() string {
	return `Only id is required. An empty cell leaves its field as it is, so importing a file again changes nothing. If any row is faulty, none is imported.`
}

func (c *appImportCmd) Run(s *session) error {
	in := s.env.Stdin
	if c.File != "-" {
		f, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	list, err := importer.Read(in)
	if err != nil {
		return fmt.Errorf("nothing was imported from %s:\n%w", c.File, err)
	}
	if len(list.Ignored) > 0 {
		fmt.Fprintf(s.env.Stderr, "Ignoring the columns %.60q.\n", list.Ignored)
	}

	total, err := s.put(list.Edits, c.Reason)
	if err != nil {
		return fmt.Errorf("%w\nstopped after %d of %d applications; importing again is safe", err, total.Created+total.Updated+total.Unchanged, len(list.Edits))
	}
	return printer[registry.Tally]{"CREATED\tUPDATED\tUNCHANGED", func(t registry.Tally) []any {
		return []any{t.Created, t.Updated, t.Unchanged}
	}}.some(s, total)
}

// put sends edits in batches, and warns of tiers that the policy does not name.
// After an error, total covers the batches that were acknowledged.
func (s *session) put(edits []registry.Edit, reason string) (total registry.Tally, err error) {
	unknown := map[string]bool{}
	for batch := range slices.Chunk(edits, importBatch) {
		var result admin.Imported
		if err := s.do(http.MethodPost, client.Path("import"), map[string]any{"applications": batch, "reason": reason}, &result); err != nil {
			return total, err
		}
		total = registry.Tally{Created: total.Created + result.Created, Updated: total.Updated + result.Updated, Unchanged: total.Unchanged + result.Unchanged}
		for _, tier := range result.UnknownTiers {
			if !unknown[tier] && len(unknown) < 20 {
				unknown[tier] = true
				fmt.Fprintf(s.env.Stderr, "The policy has no limits for the tier %q, so its applications have the ordinary ones.\n", tier)
			}
		}
	}
	return total, nil
}
