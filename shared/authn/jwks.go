package authn

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/klamm-mq/klamm/shared/config"
)

const (
	keysTimeout = 10 * time.Second
	// Anyone can send a token that names an unknown key, so that causes a fetch only this often.
	minKeysInterval = 5 * time.Second
)

// keySet is an identity provider's signing keys. It fetches them when a token needs it, one fetch at a time, so
// a node starts while the provider is down. A failed fetch leaves the keys as they were.
type keySet struct {
	closing     context.Context
	settings    *config.OAuth
	authorities *reloading[x509.CertPool]
	logger      *slog.Logger

	mu             sync.Mutex
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	failure        error         // of the last fetch
	fetching       chan struct{} // closed when the last fetch ends; nil before the first
}

// find returns the keys that a token's key id may mean. It waits for a fetch if none is known, or if they are
// too old and the provider is not known to be down.
func (s *keySet) find(id string, done <-chan struct{}) ([]jose.JSONWebKey, error) {
	s.mu.Lock()
	keys := s.match(id)
	stale := time.Since(s.fetched) > s.settings.KeysMaxAge
	if (keys == nil || stale) && s.mayFetch() {
		s.fetching = make(chan struct{})
		go s.refresh(s.fetching)
	}
	fetching, usable := s.fetching, keys != nil && (!stale || s.failure != nil)
	s.mu.Unlock()
	if usable {
		return keys, nil
	}
	select {
	case <-fetching:
	case <-done:
		return nil, errors.New("the connection closed")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if keys = s.match(id); keys == nil {
		return nil, cmp.Or(s.failure, fmt.Errorf("the identity provider has no key %.80q", id))
	}
	return keys, nil
}

func (s *keySet) mayFetch() bool {
	select {
	case <-s.fetching:
		return time.Since(s.tried) >= min(minKeysInterval, s.settings.KeysMaxAge)
	default:
		return s.fetching == nil
	}
}

func (s *keySet) match(id string) (keys []jose.JSONWebKey) {
	for _, key := range s.keys {
		if id == "" || key.KeyID == id {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *keySet) refresh(ended chan struct{}) {
	defer close(ended)
	keys, err := s.fetch()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tried, s.failure = time.Now(), nil
	if err != nil {
		s.failure = fmt.Errorf("cannot fetch the signing keys from %s: %w", s.settings.KeysURL, err)
		s.logger.Warn("keeping the signing keys as they are", "cause", s.failure)
		return
	}
	s.keys, s.fetched = keys, s.tried
}

func (s *keySet) fetch() ([]jose.JSONWebKey, error) {
	data, err := s.read()
	if err != nil {
		return nil, err
	}
	// Keys are decoded one by one, so that one of an unknown type does not spoil the rest.
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(data, &set); err != nil || set.Keys == nil {
		return nil, errors.New("it is not a JSON Web Key Set")
	}
	var keys []jose.JSONWebKey
	for _, text := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && cmp.Or(key.Use, "sig") == "sig" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (s *keySet) read() ([]byte, error) {
	source := s.settings.KeysURL
	if source.Scheme == "file" {
		return readFile(cmp.Or(source.Path, source.Opaque))
	}
	ctx, cancel := context.WithTimeout(s.closing, keysTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: s.authorities.get()},
	}
	resp, err := transport.RoundTrip(req) // following no redirect, which might lead to plain text
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }() // It was only read.
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	return readLimited(resp.Body)
}
