package guard

import (
	"bufio"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// An address may fail maxFailures times in each window.
	maxFailures   = 10
	failureWindow = time.Minute
	maxAddresses  = 10_000
)

// Logins holds the users, and counts failures. It may be used from any goroutine.
type Logins struct {
	passwords map[string][sha256.Size]byte // digests, so that comparing them reveals no length

	mu       sync.Mutex
	failures map[string]int
	since    time.Time
}

// ReadLogins reads a file with a line of name:password for each user.
func ReadLogins(path string) (*Logins, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the logins: %w", err)
	}
	defer file.Close()
	logins := &Logins{passwords: map[string][sha256.Size]byte{}}
	lines := bufio.NewScanner(file)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, password, _ := strings.Cut(line, ":")
		if name == "" || password == "" {
			return nil, fmt.Errorf("%s: line %d: expected name:password", path, number)
		} else if _, twice := logins.passwords[name]; twice {
			return nil, fmt.Errorf("%s: line %d: %q is listed twice", path, number, name)
		}
		logins.passwords[name] = sha256.Sum256([]byte(password))
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if len(logins.passwords) == 0 {
		return nil, fmt.Errorf("%s names no user; give each a line of name:password", path)
	}
	return logins, nil
}

// check returns an HTTP status. Without logins everyone passes.
func (l *Logins) check(r *http.Request) int {
	if l == nil {
		return http.StatusOK
	}
	name, password, given := r.BasicAuth()
	if !given {
		return http.StatusUnauthorized
	}
	want, known := l.passwords[name]
	got := sha256.Sum256([]byte(password))
	right := subtle.ConstantTimeCompare(got[:], want[:]) == 1 && known

	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > failureWindow {
		l.failures, l.since = map[string]int{}, time.Now()
	}
	address := hostName(r.RemoteAddr)
	switch {
	case l.failures[address] >= maxFailures: // even with the right password, or guessing could go on
		return http.StatusTooManyRequests
	case right:
		return http.StatusOK
	case len(l.failures) < maxAddresses || l.failures[address] > 0:
		l.failures[address]++
	}
	return http.StatusUnauthorized
}
