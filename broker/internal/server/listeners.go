package server

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/klamm-mq/klamm/broker/internal/transport"
	"github.com/klamm-mq/klamm/shared/authn"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

func (s *Server) openSecurity() (err error) {
	credentials := func(user string, mechanism metadata.ScramMechanism) *metadata.ScramCredential {
		return s.config.ScramCredential(s.replicas.Image(), user, mechanism)
	}
	s.security, err = authn.Open(s.config, s.config.BrokerListeners, credentials, s.logger)
	return err
}

// listen binds every listener. Clients that connect before the broker is ready wait in the backlog.
func (s *Server) listen() error {
	for _, l := range s.config.BrokerListeners {
		socket, err := net.Listen("tcp", l.Addr)
		if err != nil {
			return fmt.Errorf("cannot open listener %s: %w; free that address or change listeners", l.Name, err)
		}
		s.listeners = append(s.listeners, transport.Listener{Name: l.Name, Listener: socket})
		endpoint := metadata.Endpoint{Listener: l.Name, Host: l.AdvertisedHost, Port: l.AdvertisedPort}
		if bound, ok := socket.Addr().(*net.TCPAddr); ok && endpoint.Port == 0 {
			endpoint.Port = int32(bound.Port)
		}
		s.endpoints = append(s.endpoints, endpoint)
	}
	return nil
}

func (s *Server) serve() (err error) {
	cfg := s.config
	limits := rpc.ServerOptions{
		Logger:          s.logger,
		MaxRequestBytes: cfg.SocketRequestMaxBytes, QueuedMaxBytes: int(cfg.QueuedMaxRequestBytes),
		SendBufferBytes: cfg.SocketSendBufferBytes, ReceiveBufferBytes: cfg.SocketReceiveBufferBytes,
		MaxIdle:     cfg.ConnectionsMaxIdle,
		MemoryBytes: cfg.MemoryLimitBytes,
		Connections: s.connectionLimits(s.choring),
	}
	limits.Security = s.security.Listeners
	if len(s.listeners) > 1 {
		limits.ExemptListener = cfg.InterBrokerListener
	}
	table := s.api.Table()
	s.tracer.TraceRequests(table)
	s.admin.MeasureRequests("broker", table)
	s.admin.MeasureSecurity("broker", s.security)
	s.transport, err = transport.Serve(s.listeners, table, transport.Options{ServerOptions: limits})
	return err
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close() // the transport may have closed it already
	}
}

// Addr returns the advertised address of a listener, or "" if there is none of that name.
func (s *Server) Addr(listener string) string {
	for _, e := range s.endpoints {
		if strings.EqualFold(e.Listener, listener) {
			return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
		}
	}
	return ""
}

func (s *Server) describeListeners() string {
	var all []string
	for _, e := range s.endpoints {
		all = append(all, e.Listener+"://"+s.Addr(e.Listener))
	}
	return strings.Join(all, ",")
}
