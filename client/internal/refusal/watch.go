package refusal

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// A Watch is a hook of one franz-go client, which retries some refusals and reports others as a closed
// connection. Its methods may be called from any goroutine, and the zero value is ready.
type Watch struct {
	client *kgo.Client
	// served is set once a broker has answered a real request. From then on a hang-up is taken for an outage.
	served atomic.Bool

	mu      sync.Mutex
	waiting map[*context.CancelCauseFunc]bool
}

// OnNewClient is called by franz-go.
func (w *Watch) OnNewClient(client *kgo.Client) { w.client = client }

// OnBrokerConnect is called by franz-go, after TLS and SASL, and before the request that needed them fails.
func (w *Watch) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		w.judge(broker, err)
	}
}

// OnBrokerRead is called by franz-go. A listener with SASL hangs up at the first real request without it.
func (w *Watch) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	switch key := kmsg.Key(key); {
	case w.served.Load(), key == kmsg.ApiVersions, key == kmsg.SASLHandshake, key == kmsg.SASLAuthenticate:
	case err == nil:
		w.served.Store(true)
	default:
		w.judge(broker, err)
	}
}

func (w *Watch) judge(broker kgo.BrokerMetadata, err error) {
	var how way
	how.dial, _ = w.client.OptValue(kgo.Dialer).(dialFunc)
	config, _ := w.client.OptValue(kgo.DialTLSConfig).(*tls.Config)
	how.tls = config != nil
	if mechanisms, _ := w.client.OptValue(kgo.SASL).([]sasl.Mechanism); len(mechanisms) > 0 {
		how.mechanism = mechanisms[0].Name()
	}
	addr := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	if refusal := how.explain(w.client.Context(), addr, err, !w.served.Load()); refusal != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		for cancel := range w.waiting {
			(*cancel)(refusal)
		}
	}
}

// Notify calls cancel, which must not block, with each refusal until stop is called.
func (w *Watch) Notify(cancel context.CancelCauseFunc) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting == nil {
		w.waiting = map[*context.CancelCauseFunc]bool{}
	}
	w.waiting[&cancel] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiting, &cancel)
	}
}

// Guard calls do with a context that a refusal ends. If do then fails, the refusal is the error.
func (w *Watch) Guard(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer w.Notify(cancel)()
	err := do(ctx)
	if refusal, ok := errors.AsType[*Error](context.Cause(ctx)); ok && err != nil {
		return refusal
	}
	return err
}
