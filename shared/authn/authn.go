// Package authn makes a node's TLS and SASL settings into what package rpc enforces: it reads key stores, names the
// users of certificates, and has the SASL mechanisms. It is not for use outside Klamm.
//
// Nothing here runs on an event loop, and no error or log line holds a password, a key or a token.
package authn

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// Node is the security of one role of a node.
type Node struct {
	// Listeners has those that are not plain text, by name.
	Listeners map[string]*rpc.Security
	// ToBrokers and ToControllers are for dialling.
	ToBrokers, ToControllers *rpc.ClientSecurity

	credentials ScramCredentials
	logger      *slog.Logger
	identities  map[string]*identity // by listener
	closing     context.Context
	cancel      context.CancelFunc
}

// Open reads the stores of the listeners, and of those that the node dials. It connects to nothing.
func Open(
	cfg *config.Config, listeners []config.Listener, credentials ScramCredentials, logger *slog.Logger,
) (*Node, error) {
	n := &Node{
		Listeners: map[string]*rpc.Security{}, identities: map[string]*identity{},
		credentials: credentials, logger: logger,
	}
	n.closing, n.cancel = context.WithCancel(context.Background())
	var err error
	for _, l := range listeners {
		if l.TLS == nil && l.SASL == nil {
			continue
		}
		if n.Listeners[l.Name], err = n.serve(l); err != nil {
			return nil, fmt.Errorf("listener %s: %w", l.Name, err)
		}
	}
	if n.ToBrokers, err = n.dial(cfg.ToBrokers); err != nil {
		return nil, err
	}
	if n.ToControllers, err = n.dial(cfg.ToControllers); err != nil {
		return nil, err
	}
	return n, nil
}

// Check returns the error that starting the node would meet in its stores and rules.
func Check(cfg *config.Config, logger *slog.Logger) error {
	n, err := Open(cfg, slices.Concat(cfg.BrokerListeners, cfg.ControllerListeners), nil, logger)
	n.Close()
	return err
}

// Close ends a fetch of signing keys. The node may be nil.
func (n *Node) Close() {
	if n != nil {
		n.cancel()
	}
}

// CertificateExpiry returns when the certificate that a listener now serves expires, if it has one.
func (n *Node) CertificateExpiry(listener string) (time.Time, bool) {
	if s := n.Listeners[listener]; s == nil || s.TLS == nil {
		return time.Time{}, false
	}
	return n.identities[listener].certificate.get().Leaf.NotAfter, true
}

func (n *Node) identity(listener string, settings *config.TLS) (id *identity, err error) {
	if n.identities[listener] == nil {
		n.identities[listener], err = loadIdentity(settings, n.logger)
	}
	return n.identities[listener], err
}

func (n *Node) serve(l config.Listener) (*rpc.Security, error) {
	s := new(rpc.Security)
	if l.TLS != nil {
		id, err := n.identity(l.Name, l.TLS)
		if err != nil {
			return nil, err
		}
		s.TLS = id.server()
		if expiry := id.certificate.get().Leaf.NotAfter; time.Now().After(expiry) {
			n.logger.Warn("a certificate has expired", "listener", l.Name, "expiry", expiry)
		}
	}
	if l.SASL == nil {
		rules, err := parsePrincipalRules(l.TLS.PrincipalRules)
		if err != nil {
			return nil, fmt.Errorf("ssl.principal.mapping.rules: %w", err)
		}
		s.Identify = rules.identify
		return s, nil
	}
	s.MaxTokenBytes, s.FailureDelay = l.SASL.MaxTokenBytes, l.SASL.FailureDelay
	for _, m := range l.SASL.Mechanisms {
		begin, err := n.offer(m)
		if err != nil {
			return nil, err
		}
		s.Mechanisms = append(s.Mechanisms, rpc.Mechanism{Name: m.Name, MaxSession: m.MaxSession, Begin: begin})
	}
	return s, nil
}

func (n *Node) offer(m config.Mechanism) (begin func() rpc.Exchange, err error) {
	switch m.Name {
	case config.Plain:
		return func() rpc.Exchange { return plainServer(m.Passwords) }, nil
	case config.OAuthBearer:
		keys := &keySet{closing: n.closing, settings: m.OAuth, logger: n.logger}
		keys.authorities, err = loadAuthorities(m.OAuth.TrustStore, n.logger)
		return func() rpc.Exchange { return bearerServer{m.OAuth, keys}.exchange }, err
	}
	return func() rpc.Exchange {
		return (&scramServer{scramKind: scramKinds[m.Name], credentials: n.credentials}).exchange
	}, nil
}

func (n *Node) dial(d config.Dial) (s *rpc.ClientSecurity, err error) {
	s = new(rpc.ClientSecurity)
	if d.TLS != nil {
		id, err := n.identity(d.Listener, d.TLS)
		if err != nil {
			return nil, fmt.Errorf("listener %s: %w", d.Listener, err)
		}
		s.TLS = id.client
	}
	switch {
	case d.Login == nil:
	case d.Login.Mechanism == config.Plain:
		s.Mechanism, s.Begin = config.Plain, PlainClient(d.Login.User, d.Login.Password)
	default:
		s.Mechanism = d.Login.Mechanism
		s.Begin, err = scramClient(d.Login)
	}
	return s, err
}
