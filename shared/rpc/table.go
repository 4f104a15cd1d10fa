// Package rpc serves and makes Kafka requests. It is not for use outside Klamm.
//
// A Table names the APIs, a Conn turns one connection's bytes into calls and their replies back into
// bytes, and a Hub holds what the connections of a server share. A driver moves the bytes: Serve is the
// driver for any net.Conn, and the broker has another on event loops. Client is the other end.
//
// The handlers of one connection run one at a time, in request order, and must not block. Every method of
// Call is safe on any goroutine and under any lock of the caller: none waits for the peer, runs a handler
// or runs an OnAbandon function. Replies leave in request order. The memory that a peer can make the
// server hold is limited for each connection and for all of them together.
package rpc

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// APIs that carry no records get small frames.
const defaultAPIMaxBytes = 4 << 20

// API describes one kind of request and handles it.
type API struct {
	// New returns an empty request, which also gives the API's key.
	New                    func() kmsg.Request
	MinVersion, MaxVersion int16
	// AdvertiseFromZero lists version 0 as the lowest, although requests below MinVersion are refused.
	AdvertiseFromZero bool
	// MaxBytes limits a frame; 0 means 4 MiB. ServerOptions.MaxRequestBytes applies as well.
	MaxBytes int
	// Overlap lets a call start once every earlier call on its connection has released or replied.
	// Other calls start only when every earlier call has replied.
	Overlap bool
	// Bulk frames draw on ServerOptions.QueuedMaxBytes. All others share separate room, so that
	// producers cannot starve replication and heartbeats.
	Bulk bool
	// Handle must not block. It may answer the call before it returns, or later from any goroutine.
	Handle func(*Call)

	stats *APIStats // nil unless measured
}

// Table is a set of APIs, immutable once it is served.
type Table struct {
	apis  map[int16]*API
	stats *Stats // nil unless measured
}

// NewTable returns a table of apis, the SASL APIs and ApiVersions, which it answers from them.
// It panics when a key appears twice.
func NewTable(apis ...API) *Table { return NewBrokerTable(nil, apis...) }

// NewBrokerTable is NewTable with an ApiVersions that also speaks for a broker, unless that is nil.
func NewBrokerTable(broker *Broker, apis ...API) *Table {
	apis = slices.Concat(apis, saslAPIs())
	t := &Table{apis: make(map[int16]*API, len(apis)+1)}
	for _, api := range append([]API{apiVersionsAPI(broker, apis)}, apis...) {
		key := api.New().Key()
		if t.apis[key] != nil {
			panic("rpc: two handlers for " + wire.APIName(key))
		}
		if api.MaxBytes == 0 {
			api.MaxBytes = defaultAPIMaxBytes
		}
		t.apis[key] = &api
	}
	return t
}

// Wrap replaces each handler with what wrap makes of it. It is for a table that is not yet served.
func (t *Table) Wrap(wrap func(key int16, handle func(*Call)) func(*Call)) {
	for key, api := range t.apis {
		api.Handle = wrap(key, api.Handle)
	}
}

// Decode decodes the header and body of a request that came inside another, such as an Envelope.
// It refuses what a connection served by this table would refuse. The results alias data.
func (t *Table) Decode(data []byte) (wire.RequestHeader, kmsg.Request, error) {
	header, rest, err := wire.ParseRequestHeader(data)
	if err != nil {
		return header, nil, err
	}
	api, err := t.lookup(header.Key, header.Version, len(data))
	if err != nil {
		return header, nil, err
	}
	req := api.New()
	if !api.supports(header.Version) {
		// Only ApiVersions gets here. Its handler answers a version it cannot read.
		req.SetVersion(header.Version)
		return header, req, nil
	}
	return header, req, wire.DecodeRequest(req, header.Version, rest)
}

func (t *Table) lookup(key, version int16, sizeBytes int) (*API, error) {
	api := t.apis[key]
	switch {
	case api == nil:
		return nil, fmt.Errorf("%s is not served on this listener", wire.APIName(key))
	case !api.supports(version) && key != kmsg.ApiVersions.Int16():
		return nil, fmt.Errorf("%s version %d is not supported; use a client that speaks %d to %d",
			wire.APIName(key), version, api.MinVersion, api.MaxVersion)
	case sizeBytes > api.MaxBytes:
		return nil, wire.Exceeded("request_bytes", "%s request of %d bytes exceeds that API's limit of %d; split it",
			wire.APIName(key), sizeBytes, api.MaxBytes)
	}
	return api, nil
}

func (a *API) supports(version int16) bool {
	return a.MinVersion <= version && version <= a.MaxVersion
}
