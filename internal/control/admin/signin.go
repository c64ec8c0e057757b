package admin

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/control/access"
	"github.com/weir/weir/internal/wire/inbound"
)

const sessionCookie = inbound.SessionCookie

// resume sets c.user from a session or else a bearer token. The session comes
// first, since a proxy in front may add an Authorization header of its own.
func (c *call) resume() (err error) {
	if cookie, absent := c.r.Cookie(sessionCookie); absent == nil {
		c.user, err = c.gate.Resume(c.ctx, cookie.Value)
		if err == nil || c.bearer() == "" {
			return err
		}
	}
	c.user, err = c.gate.Token(c.ctx, c.bearer(), c.address())
	return err
}

// admit lets in the request for a page. If a form found that its session had
// ended, the sign-in comes to the form's page and brings the form along. That is
// not acted on: it goes back into the page, to be checked and sent again.
func (c *call) admit() error {
	if c.sent == nil || !c.sent.Has("kept") {
		return c.resume()
	}
	token := c.field("token")
	kept, _ := url.ParseQuery(c.sent.Get("kept")) // the sign-in page wrote it
	c.sent = &submission{Values: kept, Fault: "Your session had ended. Check the form, and send it again."}
	return c.openSession(token)
}

func (c *call) openSession(token string) (err error) {
	c.user, err = c.gate.Token(c.ctx, strings.TrimSpace(token), c.address())
	if err == nil {
		c.setSession(c.gate.Session(c.user), int(access.SessionLength.Seconds()))
	}
	return err
}

// askToSignIn shows the form, which leads on to next. fault may be empty.
func (c *call) askToSignIn(status int, fault, next string) {
	c.render(status, frame{view: view{Page: "sign-in", Title: "Sign in", Data: struct{ Fault, Next string }{fault, ownPage(next)}}})
}

// turnAway answers a request for a page that admit did not let in.
func (c *call) turnAway(err error) {
	if !errors.As(err, new(access.Unknown)) && !errors.As(err, new(access.Throttled)) {
		c.showProblem(err, false) // a moderator is looked up in the database, and signing in would not help
		return
	}
	status, fault := c.explain(err)
	if errors.Is(err, access.ErrNoToken) {
		fault = ""
	}
	c.askToSignIn(status, fault, c.r.URL.RequestURI())
}

// signIn takes the token from the form, or from the link that weir prints.
func (c *call) signIn() {
	err := c.parseForm()
	next := c.r.Form.Get("next")
	if err == nil && c.r.Method != http.MethodPost && !c.r.Form.Has("token") {
		c.askToSignIn(http.StatusOK, "", next)
		return
	}
	if err == nil {
		err = c.openSession(c.r.Form.Get("token"))
	}
	if err != nil {
		status, fault := c.explain(err)
		c.askToSignIn(status, fault, next)
		return
	}
	http.Redirect(c.w, c.r, ownPage(next), http.StatusSeeOther)
}

func (c *call) signOut() {
	c.setSession("", -1)
	http.Redirect(c.w, c.r, "/sign-in", http.StatusSeeOther)
}

func (c *call) setSession(value string, maxAge int) {
	scheme, _, _ := strings.Cut(c.r.Header.Get("X-Forwarded-Proto"), ",") // the first is the browser's
	// Lax lets a link from a chat open signed in. No GET changes anything.
	http.SetCookie(c.w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: strings.EqualFold(strings.TrimSpace(scheme), "https"),
	})
}

// ownPage returns target if it is a page of the dashboard, and otherwise the
// overview, so that no link can send someone elsewhere after they sign in.
func ownPage(target string) string {
	u, err := url.Parse(target)
	if err != nil || !slices.ContainsFunc(pageRoutes, func(route pageRoute) bool { return route.path == u.Path }) {
		return "/"
	}
	return (&url.URL{Path: u.Path, RawQuery: u.RawQuery}).String()
}

// SignInLink returns the link that signs in with token at a listener's address.
func SignInLink(address, token string) string {
	if ap, err := netip.ParseAddrPort(address); err == nil && ap.Addr().IsUnspecified() {
		address = "127.0.0.1:" + strconv.Itoa(int(ap.Port()))
	}
	return "http://" + address + "/sign-in?token=" + url.QueryEscape(token)
}
