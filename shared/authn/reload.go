package authn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/klamm-mq/klamm/shared/config"
)

const maxFileBytes = 4 << 20

// reloading is what a store holds. A file is read at every use, which costs far less than the handshake that
// follows, and parsed when it differs. So a replacement counts from the next connection on, however it was made.
type reloading[T any] struct {
	store  config.Store
	parse  func([]byte) (*T, error)
	logger *slog.Logger

	mu      sync.Mutex
	seen    []byte // the last content, usable or not
	current *T
}

// load returns nil if there is no store.
func load[T any](store config.Store, logger *slog.Logger, parse func([]byte) (*T, error)) (*reloading[T], error) {
	if store.Setting == "" {
		return nil, nil
	}
	r := &reloading[T]{store: store, parse: parse, logger: logger, seen: []byte(store.PEM)}
	var err error
	if store.Path != "" {
		r.seen, err = readFile(store.Path)
	} else if !pemBlock.Match(r.seen) {
		err = errors.New(`it is not PEM text; in a file, every line of it but the last must end in \`)
	}
	if err == nil {
		r.current, err = parse(r.seen)
	}
	if err != nil && store.Path != "" {
		return nil, fmt.Errorf("%s: cannot use %s: %w", store.Setting, store.Path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", store.Setting, err)
	}
	return r, nil
}

// get returns the last content that was usable, or nil if there is no store.
func (r *reloading[T]) get() *T {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store.Path == "" {
		return r.current
	}
	data, err := readFile(r.store.Path)
	if bytes.Equal(data, r.seen) {
		return r.current
	}
	r.seen = data
	var next *T
	if err == nil {
		next, err = r.parse(data)
	}
	if err != nil {
		r.logger.Warn("a changed store cannot be used; keeping what it held before", "file", r.store.Path, "cause", err)
		return r.current
	}
	r.logger.Info("loaded a changed store", "file", r.store.Path)
	r.current = next
	return next
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer func() { _ = f.Close() }() // It was only read.
	return readLimited(f)
}

func readLimited(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, errors.New("it is larger than 4 MiB")
	}
	return data, err
}
