package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/registry"
)

// Every form is sent to the page that it is on, and the answer is that page
// again: with what was done, or with the form, its text and why it was not.
//
// Besides its own fields, a form carries these:
//
//	do       the name of its action
//	subject  what it acts on, which tells it from the page's others with that action
//	seen     the version of the subject that the page showed
//	nonce    random, so that the same form sent twice can be told from two forms
//	typed    the names of its lines of text
//	reason   for the audit trail

// A form is one that a page offers.
type form struct {
	Do, Subject string
	Seen        int64
	// Summary unfolds the form. Question names what it will do, and to whom.
	Summary, Question, Button string
	// Notes say all else that it changes.
	Notes  []string
	Danger bool
	Hidden url.Values
	Fields []field

	// offer sets these.
	Nonce, Action string
	Sent          *submission // if this form was sent, and not done
}

// A field is a line of text, or with Options a choice.
type field struct {
	Name, Label, Value, Placeholder string
	Options                         []option
	Suggestions                     []string
	Required                        bool
	// Wide is for a sentence, or a choice among long names.
	Wide bool
	// Radios has all of the Options in view, and Date a calendar to choose from.
	Radios, Date bool
	// Edits is set if Value is stored already. The form then sends it back as
	// was_NAME, which tells a field that was changed from one that was left alone.
	Edits bool
	Was   string
}

// An option is one choice. Its Note shows only among Radios.
type option struct{ Value, Label, Note string }

var reasonField = field{Name: "reason", Label: "Why, for the audit trail", Wide: true}

// offer completes a form, or returns nil if the user may not send it.
func (c *call) offer(f form) *form {
	if c.may(actions[f.Do].needs) != nil {
		return nil
	}
	f.Action = c.link() // with no fragment, which would keep the focus from the result
	f.Nonce, f.Fields = rand.Text(), append(slices.Clone(f.Fields), reasonField)
	if s := c.sent; s != nil && s.Fault != "" && s.Get("do") == f.Do && s.Get("subject") == f.Subject {
		f.Nonce, f.Sent, s.InForm = cmp.Or(s.Get("nonce"), f.Nonce), s, true
	}
	for i := range f.Fields {
		field := &f.Fields[i]
		field.Was = field.Value
		if f.Sent != nil && f.Sent.changed(field.Name) {
			field.Value = f.Sent.Get(field.Name)
		}
	}
	return &f
}

// A submission is a form that was sent, and what became of it.
type submission struct {
	url.Values
	// Done is set if it made a change, now or when it was sent before.
	Done     *registry.Entry
	Repeated bool
	// Next says what follows from Done, and Secret is the key or token that it made.
	Next, Secret string
	// Warning says how Done falls short of what was likely meant.
	Warning string
	// Fault says why it was not done. If Unsure is set, it may have been.
	Fault  string
	Unsure bool
	// added is the override that it made, if any.
	added *weir.Override
	// InForm is set if the page still has the form, which then shows Fault.
	InForm bool
}

func (s *submission) changed(name string) bool {
	return !s.Has("was_"+name) || s.Get(name) != s.Get("was_"+name)
}

// Typed returns what was written in the form, for a page that no longer has it.
func (s *submission) Typed() (texts []string) {
	for name := range strings.FieldsSeq(s.Get("typed")) {
		if s.changed(name) && s.Get(name) != "" {
			texts = append(texts, s.Get(name))
		}
	}
	return texts
}

// secretShownFor is how long a form that is sent again shows the secret that it made.
const secretShownFor = 10 * time.Minute

// submit does what the form in c.sent asks, and returns the page's status.
func (c *call) submit() (status int) {
	// A second click drops the first one's connection. Its change must not stop halfway.
	defer func(ctx context.Context) { c.ctx = ctx }(c.ctx)
	c.ctx = context.WithoutCancel(c.ctx)

	s, why := c.sent, c.formCause()
	action, known := actions[s.Get("do")]
	err := c.may(action.needs)
	if !known || s.Get("nonce") == "" {
		err = invalid("this form is from another version of weir: fill it in again")
	}
	if err != nil {
		status, s.Fault = c.explain(err)
		return status
	}

	if err = action.run(c, why); err != nil {
		status, s.Fault = c.explain(err)
	}
	if c.Registry != nil && status != http.StatusServiceUnavailable {
		// The audit trail has the last word on what happened.
		var unread error
		s.Done, unread = c.Registry.ChangeBy(c.ctx, why.Form)
		if unread != nil {
			status, s.Fault = c.explain(unread)
		}
	}
	if s.Done == nil {
		s.Fault, s.Unsure = cmp.Or(s.Fault, "There was nothing to change."), status == http.StatusServiceUnavailable
		return cmp.Or(status, http.StatusOK)
	}
	s.Fault, s.Repeated, s.Next = "", err != nil, action.next
	if action.secret != nil {
		secret, inForce := action.secret(c, why)
		switch {
		case !inForce:
			s.Next, s.Warning = "", "It has been revoked since, and no longer works."
		case time.Since(s.Done.Time) >= secretShownFor:
			s.Next = "Its secret can no longer be shown."
		default:
			s.Secret = secret
		}
	}
	c.file, c.limiter = c.Node.Policy()
	return http.StatusOK
}

// formCause names the form by all that it holds, so that one whose text has been
// changed is a new one. A secret comes from the same text, and so can be shown
// again, by any node, without having been stored.
func (c *call) formCause() registry.Cause {
	text := c.sent.Encode()
	seen, _ := strconv.ParseInt(c.field("seen"), 10, 64) // 0 for a form that depends on no version
	return registry.Cause{
		Actor: c.user.String(), Reason: c.field("reason"), ForOwner: c.field("for_owner"), Seen: seen,
		Form: c.gate.Derive(c.user, "form "+text), Seed: c.gate.Derive(c.user, "secret "+text),
	}
}

// field returns what was typed in one of the form's fields.
func (c *call) field(name string) string { return strings.TrimSpace(c.sent.Get(name)) }

// chosen reads a choice whose value is a URL's query, and whom that names. A browser would
// alter a name with a line break, or one that is not UTF-8, in a field of its own.
func (c *call) chosen(name string) (url.Values, Who, error) {
	q, err := url.ParseQuery(c.field(name))
	if err != nil {
		return nil, Who{}, invalid("the choice cannot be read: %.100s", err)
	}
	who, err := whoIn(q)
	return q, who, err
}

func (c *call) parseForm() error {
	err := c.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal{http.StatusRequestEntityTooLarge, errors.New("the form is over 1 MiB")}
	} else if err != nil {
		return invalid("the form cannot be read: %.100s", err)
	}
	return nil
}
