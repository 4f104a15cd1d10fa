package api

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

// Bounds on how long the broker tries to reach a controller for a client.
const (
	minForwardTimeout = time.Second
	maxForwardTimeout = time.Minute
	// defaultForwardTimeoutMs is for the requests that have no time-out.
	defaultForwardTimeoutMs = 15_000
)

// forward answers a call with the controller's reply, or with refuse's if there is none.
func (s *Server) forward(call *rpc.Call, timeoutMs int32, refuse func(error) kmsg.Response) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		resp, err := s.askController(ctx, call, call.Request, timeoutMs)
		if err != nil {
			return refuse(err)
		}
		return resp
	})
}

// forwardForCluster is forward for a request that needs the right to perform op on the cluster.
func (s *Server) forwardForCluster(
	call *rpc.Call, op kmsg.ACLOperation, timeoutMs int32, refuse func(error) kmsg.Response,
) {
	if err := s.authorizeCluster(call, op); err != nil {
		call.Reply(refuse(err))
		return
	}
	s.forward(call, timeoutMs, refuse)
}

// askController has the controller decide a request in the caller's name or, without a call, in the broker's own.
// When it returns, this broker's image shows the outcome.
func (s *Server) askController(
	ctx context.Context, call *rpc.Call, req kmsg.Request, timeoutMs int32,
) (kmsg.Response, error) {
	if timeoutMs <= 0 { // Kafka's controller drops such a request unread
		return nil, fmt.Errorf("the time-out is %d ms; allow some time: %w", timeoutMs, kerr.RequestTimedOut)
	}
	timeout := min(max(time.Duration(timeoutMs)*time.Millisecond, minForwardTimeout), maxForwardTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if call == nil {
		return s.controller.Forward(ctx, "", netip.Addr{}, req)
	}
	if span := telemetry.SpanOf(call); span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, span)
	}
	return s.controller.Forward(ctx, call.Session.Principal, auth.IP(call.Session.RemoteAddr), req)
}
