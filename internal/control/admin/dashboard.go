package admin

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/access"
	"github.com/weir/weir/internal/control/registry"
)

//go:embed pages static
var files embed.FS

// templates holds each page by name, together with the layout and the parts.
var templates = func() map[string]*template.Template {
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/*.html") // the pattern is valid
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.New("layout.tmpl").Funcs(templateFuncs).ParseFS(files, "pages/*.tmpl", name))
	}
	return all
}()

// A view is a template and its data. The zero view says that a file has been sent instead.
type view struct {
	Page, Title string
	Data        any
}

// A pageRoute is one page of the dashboard. Its forms are sent to it too.
//
// If serve returns a view together with an ErrInvalid, that is a mistake in the
// page's search, which the view is shown with.
type pageRoute struct {
	path  string
	needs needs
	serve func(*call) (view, error)
}

var pageRoutes = []pageRoute{
	{"/", 0, (*call).overviewPage},
	{"/status", 0, func(*call) (view, error) { return view{Page: "status", Title: "This node"}, nil }},
	{"/queues", 0, (*call).queuesPage},
	{"/refused", needsDatabase, (*call).refusedPage},
	{"/policy", needsDatabase, (*call).editedPolicy},
	{"/limits", needsDatabase, (*call).limitsPage},
	{"/shadow", needsDatabase, (*call).shadowPage},
	{"/principal", 0, (*call).principalPage},
	{"/usage", needsDatabase, (*call).usagePage},
	{"/usage.csv", needsDatabase, (*call).usageCSV},
	{"/overrides", 0, (*call).overridesPage},
	{"/verification", needsDatabase, (*call).queuePage},
	{"/applications", needsDatabase, (*call).applicationsPage},
	{"/application", needsDatabase, (*call).applicationPage},
	{"/moderators", adminAndDatabase, (*call).moderatorsPage},
	{"/audit", needsDatabase, (*call).auditPage},
}

func (s *server) newDashboard() http.Handler {
	mux := http.NewServeMux()
	for _, route := range pageRoutes {
		pattern := route.path
		if pattern == "/" {
			pattern = "/{$}"
		}
		serve := func(w http.ResponseWriter, r *http.Request) { s.newCall(w, r).runPage(route) }
		mux.HandleFunc("GET "+pattern, serve)
		mux.HandleFunc("POST "+pattern, serve)
	}
	signIn := func(w http.ResponseWriter, r *http.Request) { s.newCall(w, r).signIn() }
	mux.HandleFunc("GET /sign-in", signIn)
	mux.HandleFunc("POST /sign-in", signIn)
	mux.HandleFunc("POST /sign-out", func(w http.ResponseWriter, r *http.Request) { s.newCall(w, r).signOut() })
	static, _ := fs.Glob(files, "static/*") // the pattern is valid
	for _, name := range static {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		c := s.newCall(w, r)
		c.showProblem(refusal{http.StatusNotFound, errors.New("the dashboard has no such page")}, c.resume() == nil)
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

func (c *call) runPage(route pageRoute) {
	if c.r.Method == http.MethodPost {
		if err := c.parseForm(); err != nil {
			c.showProblem(err, c.resume() == nil)
			return
		}
		c.sent = &submission{Values: c.r.PostForm}
	}
	if err := c.admit(); err != nil {
		c.turnAway(err)
		return
	}
	if err := c.may(route.needs); err != nil {
		c.showProblem(err, true)
		return
	}
	f, status := frame{User: &c.user}, http.StatusOK
	if c.sent != nil && c.sent.Fault == "" {
		status = c.submit()
	}
	var err error
	f.view, err = route.serve(c)
	if errors.Is(err, registry.ErrInvalid) && f.Page != "" {
		status, f.Mistake = c.explain(err)
	} else if err != nil {
		c.showProblem(err, true)
		return
	}
	if f.Page != "" {
		c.render(status, f)
	}
}

// startFile sets the headers of one. With no name it is shown, and not saved.
func (c *call) startFile(name, mediaType string) {
	c.w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	if name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
}

var problemTitles = map[int]string{
	http.StatusForbidden:          "Your token does not allow that",
	http.StatusNotFound:           "Not found",
	http.StatusConflict:           "That cannot be done now",
	http.StatusNotImplemented:     "This needs a database",
	http.StatusServiceUnavailable: "Unavailable for now",
}

// showProblem stands in for a page that cannot be shown.
func (c *call) showProblem(err error, signedIn bool) {
	status, detail := c.explain(err)
	f := frame{view: view{Page: "problem", Title: cmp.Or(problemTitles[status], "That did not work"), Data: detail}, Passing: status == http.StatusServiceUnavailable}
	if from := ownPage(c.r.Referer()); from != "/" && from != c.r.URL.RequestURI() {
		f.Back = from
	}
	if signedIn {
		f.User = &c.user
	}
	if s := c.sent; s != nil && s.Done == nil {
		s.Fault, s.InForm = cmp.Or(s.Fault, detail), false
	}
	c.render(status, f)
}

// A frame is what every page is given.
type frame struct {
	view
	User    *access.User // nil until signed in
	Sent    *submission
	Mistake string // in the page's search
	// Passing is set for a problem that waiting may mend.
	Passing bool
	// Here leads to this page.
	Here string
	// Back leads from a problem to the page before it, if that is known.
	Back string

	Now     time.Time
	Status  Status
	Waiting int
}

func (c *call) render(status int, f frame) {
	f.Now, f.Sent, f.Here = time.Now(), c.sent, c.link()
	if f.User != nil {
		f.Status, f.Waiting = c.Node.Status(busiestKeys), c.waiting()
	}
	var page bytes.Buffer
	if err := templates[f.Page].Execute(&page, f); err != nil {
		c.Logger.Error("page not rendered", "page", f.Page, "error", err)
		http.Error(c.w, "The page could not be rendered.", http.StatusInternalServerError)
		return
	}
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.w.WriteHeader(status)
	_, _ = page.WriteTo(c.w) // a caller that has gone needs no answer
}

// waiting returns the length of the verification queue, or 0 rather than hold up an alert.
func (c *call) waiting() int {
	if c.Registry == nil || !c.Registry.Available() {
		return 0
	}
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	n, _ := c.Registry.Waiting(ctx) // the status reports a database that fails
	return n
}
