package console

import (
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"

	"github.com/hookonce/hookonce/internal/loopback"
)

// CheckListen returns an error unless only this machine can reach the address.
func CheckListen(address string) error {
	if host, _, _ := net.SplitHostPort(address); !loopback.Is(host) {
		return errors.New("the console speaks plain HTTP, so it listens on loopback only: give 127.0.0.1:PORT, and reach it from elsewhere with ssh -L")
	}
	return nil
}

// URL is the entry of a console that listens at the address. Whoever has it can use the console.
func (c *Console) URL(address string) string { return "http://" + address + "/?token=" + c.token }

const cookieName = "hookonce"

const pagePolicy = "default-src 'none'; style-src 'self'; img-src 'self'; frame-src 'self'; " +
	"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"

// ServeHTTP serves a request that carries the token. The entry URL moves the token into a cookie, so
// that it does not stay in the address bar.
//
// A browser sends a host's cookies to each of its ports, where any local user can listen. The cookie is therefore
// limited to the console's random root path, which no other server can know and so lead the browser to.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-DNS-Prefetch-Control", "off")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	host := &url.URL{Host: r.Host}
	cookie, err := r.Cookie(cookieName)
	switch {
	case !loopback.Is(host.Hostname()):
		// A site can point a name of its own at this machine, and would then be the console's origin.
		http.Error(w, "The console answers only at localhost or 127.0.0.1.", http.StatusForbidden)
	case c.isToken(r.URL.Query().Get("token")):
		//nolint:gosec // loopback has no TLS, so the cookie cannot be Secure
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: c.token, Path: c.root, HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, c.root+"/", http.StatusSeeOther)
	case err == nil && c.isToken(cookie.Value):
		c.pages.ServeHTTP(w, r)
	default:
		http.Error(w, "Open the whole URL that hookonce printed when it started, with its token.", http.StatusForbidden)
	}
}

func (c *Console) isToken(text string) bool {
	return subtle.ConstantTimeCompare([]byte(text), []byte(c.token)) == 1
}
