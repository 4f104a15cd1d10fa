// Package settings translates the properties of Kafka's Java clients for franz-go. The library and the
// command line share it, so that one file means the same to both.
package settings

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Settings is what properties have asked for so far. The zero value asks for nothing.
type Settings struct {
	// Common suits every client, Producer one that produces, Fetch one that reads, and Group a group's member.
	Common, Producer, Fetch, Group []kgo.Opt

	Brokers     []string // bootstrap.servers
	GroupID     string   // group.id
	OffsetReset string   // auto.offset.reset: "", "earliest", "latest" or "none"
	Acks        string   // "", "0", "1" or "all"; AckOptions translates it
	Idempotence *bool    // enable.idempotence
	RoundRobin  bool     // partitioner.class
	BufferBytes int      // buffer.memory, or 0

	TransactionalID  string // transactional.id
	ConsumerProtocol bool   // group.protocol; GroupOptions translates it
	remoteAssignor   kgo.GroupBalancer

	// TLS and SASL, if they are set before Secure, beat the properties.
	TLS      *tls.Config
	SASL     sasl.Mechanism
	security securityValues
	scheme   securityProtocol // what the brokers' addresses ask for

	// Ignored lists the keys that have no effect, for the caller to warn about.
	Ignored []string
	// Others holds their values, except those about security.
	Others map[string]string
}

// ReadFile is ApplyFile and then Secure, for settings that come from one file alone.
func (s *Settings) ReadFile(path string) error {
	if err := s.ApplyFile(path); err != nil {
		return err
	}
	if err := s.Secure(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ApplyFile applies a properties file. Its error names the file and every mistake in it.
func (s *Settings) ApplyFile(path string) error {
	data, err := readSmallFile(path)
	switch {
	case err != nil:
		return fmt.Errorf("cannot read the client's properties: %w", err)
	case bytes.IndexByte(data, 0) >= 0:
		return fmt.Errorf("%s: the file holds zero bytes, so it is binary or UTF-16; save it as UTF-8 text", path)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library misreads a continued line that ends in CRLF, and refuses a last line that is a bare key.
	parsed, err := loader.LoadBytes(append(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), '\n'))
	if err == nil {
		err = s.Apply(parsed.Map())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readSmallFile(path string) ([]byte, error) {
	const maxFileBytes = 4 << 20
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: over 4 MiB is too large; check the path", path)
	}
	return data, err
}

// A line that has come loose from a private key or a password reads as a key, and must not be named in a warning.
var (
	dottedKey = regexp.MustCompile(`^[\w-]+([._][\w-]+)+$`)
	shortKey  = regexp.MustCompile(`^[a-zA-Z]{1,16}$`)
)

const strayLine = "(a line that is no key and value)"

// Apply applies keys and values. An empty value sets nothing. The error names every mistake.
func (s *Settings) Apply(values map[string]string) error {
	var mistakes []error
	for _, written := range slices.Sorted(maps.Keys(values)) {
		key, text := strings.ToLower(strings.TrimSpace(written)), strings.TrimSpace(values[written])
		set, known := keys[key]
		switch {
		case text == "" && known:
		case known:
			if err := set(s, text); err != nil && strings.Contains(text, "=") { // It may have swallowed a secret.
				mistakes = append(mistakes,
					fmt.Errorf(`%s: the value runs into another key; look for a stray \`, written))
			} else if err != nil {
				mistakes = append(mistakes, fmt.Errorf("%s=%q: %w", written, text, err))
			}
		case securityKey.MatchString(key) && !strings.ContainsAny(key, "+/"): // Those two would be base64's.
			mistakes = append(mistakes, s.applySecurity(written, key, text))
		case !dottedKey.MatchString(key) && (!shortKey.MatchString(key) || strings.Trim(text, "=") == ""):
			if !slices.Contains(s.Ignored, strayLine) {
				s.Ignored = append(s.Ignored, strayLine)
			}
		default:
			s.Ignored = append(s.Ignored, written)
			if s.Others == nil {
				s.Others = map[string]string{}
			}
			s.Others[written] = text
		}
	}
	return errors.Join(mistakes...)
}

// AckOptions translates Acks and Idempotence. As in Java, fewer acknowledgements than all switch
// idempotence off, unless it was asked for by name.
func (s *Settings) AckOptions() ([]kgo.Opt, error) {
	acks, weak := map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck()}[s.Acks]
	switch {
	case weak && s.Idempotence != nil && *s.Idempotence:
		return nil, fmt.Errorf("enable.idempotence=true needs acks=all, not acks=%s", s.Acks)
	case weak:
		return []kgo.Opt{kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite()}, nil
	case s.Idempotence != nil && !*s.Idempotence:
		return []kgo.Opt{kgo.DisableIdempotentWrite()}, nil
	}
	return nil, nil
}

// GroupOptions is Group with the choice of protocol.
func (s *Settings) GroupOptions() []kgo.Opt {
	if !s.ConsumerProtocol {
		return s.Group
	}
	return append(slices.Clone(s.Group), kgo.ServerSideBalancer(),
		kgo.Balancers(cmp.Or(s.remoteAssignor, kgo.CooperativeStickyBalancer())))
}
