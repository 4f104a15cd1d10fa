// Package guard decides which requests reach the console, and sets the headers that confine its pages.
package guard

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// policy allows a page nothing but the console's own files, and no inline script or style.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Rules says whom the console serves.
type Rules struct {
	// Hosts are the names that a request may be addressed to, besides localhost and loopback addresses.
	Hosts []string
	// AnyAddress also allows every IP address. Unlike a name, an attacker cannot point one at this machine.
	AnyAddress bool
	Logins     *Logins // nil for no login
	ReadOnly   bool
}

// Refuse answers a request that does not pass. The reason is a sentence for the user.
type Refuse func(w http.ResponseWriter, r *http.Request, status int, reason string)

// Protect returns next behind the rules.
func (rules Rules) Protect(next http.Handler, refuse Refuse) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")

		if host := hostName(r.Host); !rules.allows(host) {
			refuse(w, r, http.StatusMisdirectedRequest, fmt.Sprintf("This console does not answer to the name %q. "+
				"If it should, start it with --allow-host.", host))
		} else if crossOrigin.Check(r) != nil {
			refuse(w, r, http.StatusForbidden, "Another site may not make changes through the console.")
		} else if status := rules.Logins.check(r); status == http.StatusUnauthorized {
			header.Set("WWW-Authenticate", `Basic realm="Klamm console", charset="UTF-8"`)
			refuse(w, r, status, "Log in to use the console.")
		} else if status == http.StatusTooManyRequests {
			header.Set("Retry-After", "60")
			refuse(w, r, status, "Too many logins from your address have failed. Try again in a minute.")
		} else if rules.ReadOnly && r.Method != http.MethodGet && r.Method != http.MethodHead {
			refuse(w, r, http.StatusForbidden, "This console is read-only.")
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func hostName(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		hostPort = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(hostPort, "[]"), "."))
}

// allows stops DNS rebinding, in which another site's name comes to mean this machine.
func (rules Rules) allows(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil && (ip.IsLoopback() || rules.AnyAddress) {
		return true
	}
	return host == "localhost" || slices.ContainsFunc(rules.Hosts, func(h string) bool { return hostName(h) == host })
}
