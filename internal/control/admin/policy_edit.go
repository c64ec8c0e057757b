package admin

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/registry"
)

// A page shows an edit of the policy as a diff, and hands it over only through a link. The link
// makes the file when it is followed, from the policy as it is then, and refuses if that is no
// longer the edit that was shown. So a page that is old or paused cannot undo a later change.

// A policyEdit is one that a page offers.
type policyEdit struct {
	Name  string // of the file
	Hunks []*udiff.Hunk
	// These are links. Patch is empty if there is no file that a patch could apply to.
	File, Text, Patch string
}

// newEdit describes the change to edited. The names and texts of a query tell editedPolicy which that is.
func newEdit(file *config.File, edited []byte, query ...string) *policyEdit {
	link := func(as string) string { return linkTo("/policy", url.Values{"as": {as}}, query...) }
	e := &policyEdit{Name: fileName(file), File: link("file"), Text: link("text")}
	if canPatch(file) {
		e.Patch = link("patch")
	}
	var before string
	if utf8.Valid(file.AsText()) {
		before = string(file.AsText())
	}
	const context = 2                                                                            // lines
	diff, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, string(edited)), context) // it fails only for edits that overlap
	e.Hunks = diff.Hunks
	return e
}

func fileName(file *config.File) string { return filepath.Base(cmp.Or(file.Path, "policy.yaml")) }

func canPatch(file *config.File) bool { return file.Source != nil && utf8.Valid(file.Source) }

// digestOf names an edit by its result.
func digestOf(edited []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(edited)) }

var (
	errEditIsStale = registry.Faultf(registry.ErrConflict, "that edit is no longer the one that the page showed, since the policy or the evidence has changed. Go back, and look at it again")
	errFileIsNewer = registry.Faultf(registry.ErrConflict, "the policy file is not the policy in force, so an edit of that would undo what was last saved. Mend the file, or wait for it to load")
)

// editedPolicy answers the links of a policyEdit.
func (c *call) editedPolicy() (view, error) {
	if !c.Node.IsCurrent(c.file) {
		return view{}, errFileIsNewer
	}
	edited, err := c.editInQuery()
	if err != nil {
		return view{}, err
	}
	switch name := fileName(c.file); {
	case c.query("as") == "file":
		c.startFile(name, "application/yaml")
	case c.query("as") == "patch" && canPatch(c.file):
		// With the whole file for its context, the patch applies to no other text.
		before := string(c.file.Source)
		patch, _ := udiff.ToUnified("a/"+name, "b/"+name, before, udiff.Lines(before, string(edited)), strings.Count(before, "\n")+1) // the edits do not overlap
		edited = []byte(patch)
		c.startFile(name+".patch", "text/x-diff")
	default:
		c.startFile("", "text/plain")
	}
	_, _ = c.w.Write(edited) // a caller that has gone needs no answer
	return view{}, nil
}

func (c *call) editInQuery() ([]byte, error) {
	var edited []byte
	switch {
	case c.query("review") != "":
		if w := c.watch(c.query("review")); w != nil && c.inShadow().edits()[w.ID()] != nil {
			return enforced(c.file, *w)
		}
	case c.query("all") != "":
		edited, _ = allEnforced(c.file) // no page links to one that fails
	case c.query("limits") != "":
		found, err := c.calibration()
		if err != nil {
			return nil, err
		}
		edited = []byte(found.Policy)
	default:
		return nil, invalid("name an edit: the Shadow and Limits pages link to theirs")
	}
	if len(edited) == 0 || digestOf(edited) != c.query("all")+c.query("limits") {
		return nil, errEditIsStale
	}
	return edited, nil
}
