package fetch

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	readCommitted = 1

	tagDivergingEpoch = 0
	tagCurrentLeader  = 1
	tagNodeEndpoints  = 0
)

// encoder writes a Fetch response of version 4 or later. kmsg's would copy the records.
type encoder struct {
	*rpc.Body
	request  *request
	flexible bool
	leaders  []kmsg.FetchResponseBroker // named in hints so far
}

// encode hands the collected records over to the body.
func (r *request) encode(sessionID int32) *rpc.Body {
	enc := encoder{Body: rpc.NewBody(), request: r, flexible: r.Version >= 12}
	enc.B = kbin.AppendInt32(enc.B, r.call.ThrottleMillis())
	if r.Version >= 7 {
		enc.B = kbin.AppendInt32(kbin.AppendInt16(enc.B, 0), sessionID)
	}

	var few [16]*entry
	news, topics := few[:0], 0
	for _, e := range r.session.active {
		if r.full || e.hasNews() {
			if len(news) == 0 || !sameTopic(news[len(news)-1], e) {
				topics++
			}
			news = append(news, e)
		}
	}
	enc.length(topics)
	for len(news) > 0 {
		n := 1
		for n < len(news) && sameTopic(news[0], news[n]) {
			n++
		}
		enc.topic(news[:n])
		news = news[n:]
	}
	if enc.flexible {
		enc.endpoints()
	}
	return enc.Body
}

func (e *entry) hasNews() bool {
	res := &e.result
	return res.records != nil || res.urgent() ||
		res.view.HighWatermark != e.sentWatermark || res.view.StartOffset != e.sentStart
}

func sameTopic(a, b *entry) bool { return a.key.TopicID == b.key.TopicID && a.key.Topic == b.key.Topic }

func (enc *encoder) topic(entries []*entry) {
	switch key := &entries[0].key; {
	case enc.request.Version >= 13:
		enc.B = kbin.AppendUuid(enc.B, key.TopicID)
	case enc.flexible:
		enc.B = kbin.AppendCompactString(enc.B, key.Topic)
	default:
		enc.B = kbin.AppendString(enc.B, key.Topic)
	}
	enc.length(len(entries))
	for _, e := range entries {
		enc.partition(e)
	}
	if enc.flexible {
		enc.B = append(enc.B, 0)
	}
}

func (enc *encoder) partition(e *entry) {
	res, version := &e.result, enc.request.Version
	code := wire.ErrorCode(res.err)
	if version <= 5 && code == kerr.KafkaStorageError.Code {
		code = kerr.NotLeaderForPartition.Code // these clients do not know the other
	}
	enc.request.call.CountError(code)
	enc.B = kbin.AppendInt32(enc.B, e.key.Partition)
	enc.B = kbin.AppendInt16(enc.B, code)
	enc.B = kbin.AppendInt64(enc.B, res.view.HighWatermark)
	enc.B = kbin.AppendInt64(enc.B, res.view.StableOffset)
	if version >= 5 {
		enc.B = kbin.AppendInt64(enc.B, res.view.StartOffset)
	}
	if res.err == nil && enc.request.IsolationLevel == readCommitted {
		enc.length(len(res.aborted))
		for _, a := range res.aborted {
			enc.B = kbin.AppendInt64(kbin.AppendInt64(enc.B, a.ProducerID), a.FirstOffset)
			if enc.flexible {
				enc.B = append(enc.B, 0)
			}
		}
	} else {
		enc.length(-1)
	}
	if version >= 11 {
		preferred := int32(-1)
		if res.redirected {
			preferred = res.preferred
		}
		enc.B = kbin.AppendInt32(enc.B, preferred)
	}
	if res.records == nil {
		enc.length(0)
	} else {
		enc.length(res.records.Len())
		enc.Splice(res.records)
	}
	if enc.flexible && !enc.tracedRecords(e) { // records come without the other tags
		enc.partitionTags(e)
	}
}

// partitionTags writes at most one tag. Each is a count, the tag, a size, and a struct without tags.
func (enc *encoder) partitionTags(e *entry) {
	if view := &e.result.view; view.Diverged {
		enc.B = append(enc.B, 1, tagDivergingEpoch, 4+8+1)
		enc.B = kbin.AppendInt64(kbin.AppendInt32(enc.B, view.Divergence.Epoch), view.Divergence.EndOffset)
	} else if leader, ok := enc.hint(e); ok {
		enc.B = append(enc.B, 1, tagCurrentLeader, 4+4+1)
		enc.B = kbin.AppendInt32(kbin.AppendInt32(enc.B, leader.Broker.NodeID), leader.Epoch)
	}
	enc.B = append(enc.B, 0)
}

// hint returns the leader to name beside an error that means the partition has moved (KIP-951).
func (enc *encoder) hint(e *entry) (Leader, bool) {
	r, err := enc.request, e.result.err
	if r.Version < 16 || !errors.Is(err, kerr.NotLeaderForPartition) && !errors.Is(err, kerr.FencedLeaderEpoch) {
		return Leader{}, false
	}
	leader, ok := r.server.source.CurrentLeader(r.call, e.key)
	named := func(b kmsg.FetchResponseBroker) bool { return b.NodeID == leader.Broker.NodeID }
	if ok && r.replicaID < 0 && !slices.ContainsFunc(enc.leaders, named) {
		enc.leaders = append(enc.leaders, leader.Broker)
	}
	return leader, ok
}

func (enc *encoder) endpoints() {
	if len(enc.leaders) == 0 {
		enc.B = append(enc.B, 0)
		return
	}
	field := kbin.AppendCompactArrayLen(nil, len(enc.leaders))
	for _, b := range enc.leaders {
		field = kbin.AppendCompactString(kbin.AppendInt32(field, b.NodeID), b.Host)
		field = kbin.AppendCompactNullableString(kbin.AppendInt32(field, b.Port), b.Rack)
		field = append(field, 0)
	}
	enc.B = kbin.AppendUvarint(append(enc.B, 1, tagNodeEndpoints), uint32(len(field)))
	enc.B = append(enc.B, field...)
}

// length writes the length of an array or of bytes; -1 is null.
func (enc *encoder) length(n int) {
	if enc.flexible {
		enc.B = kbin.AppendUvarint(enc.B, uint32(n+1))
	} else {
		enc.B = kbin.AppendInt32(enc.B, int32(n))
	}
}
