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
)

const sessionCookie = "weir_session"

// resume sets c.user from a bearer token or else a session.
func (c *call) resume() (err error) {
	if cookie, absent := c.r.Cookie(sessionCookie); absent == nil && c.bearer() == "" {
		c.user, err = c.gate.Resume(c.ctx, cookie.Value)
	} else {
		c.user, err = c.gate.Token(c.ctx, c.bearer(), c.address())
	}
	return err
}

// askToSignIn shows the form in place of the page. tried says that a token was given.
func (c *call) askToSignIn(err error, tried bool) {
	var data struct{ Fault, Next string }
	status, detail := c.explain(err)
	if tried || !errors.Is(err, access.ErrUnknown) {
		data.Fault = detail
	}
	if data.Next = c.r.PostForm.Get("next"); c.r.Method == http.MethodGet {
		data.Next = c.r.URL.RequestURI()
	}
	data.Next = ownPage(data.Next)
	c.render(status, view{Page: "sign-in", Title: "Sign in", Data: data}, false)
}

// signIn takes the token from the form, or from the link that weir prints.
func (c *call) signIn() {
	err := c.parseForm()
	token := strings.TrimSpace(c.r.Form.Get("token"))
	if err == nil {
		c.user, err = c.gate.Token(c.ctx, token, c.address())
	}
	if err != nil {
		c.askToSignIn(err, token != "")
		return
	}
	c.setSession(c.gate.Session(c.user), int(access.SessionLength.Seconds()))
	http.Redirect(c.w, c.r, ownPage(c.r.Form.Get("next")), http.StatusSeeOther)
}

func (c *call) signOut() {
	c.setSession("", -1)
	http.Redirect(c.w, c.r, "/", http.StatusSeeOther)
}

func (c *call) setSession(value string, maxAge int) {
	// Lax lets a link from a chat open signed in. No GET changes anything.
	http.SetCookie(c.w, &http.Cookie{
		Name: sessionCookie, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: c.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// ownPage returns target if it is a page of the dashboard, and otherwise the
// overview, so that no link can send someone elsewhere after they sign in.
func ownPage(target string) string {
	u, err := url.Parse(target)
	if err != nil || !slices.ContainsFunc(pageRoutes, func(route pageRoute) bool { return route.pattern == "GET "+u.Path }) {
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
