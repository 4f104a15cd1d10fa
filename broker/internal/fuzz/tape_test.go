package fuzz

import (
	"bytes"
	"math"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/wire"
)

// maxItems bounds the list items of one request.
const maxItems = 64

var (
	edgeNumbers = []int64{
		0, 1, 2, 3, 4, 5, -1, -2, -3, 100, 10_000, math.MaxInt8, math.MaxInt16, math.MaxInt32, math.MinInt32,
		math.MaxInt64, math.MinInt64,
	}
	edgeTexts = []string{
		"", topicName, "other", "1", "-1", "*", ".*", "(", "\x00", "\xff", strings.Repeat("x", 300),
		"__consumer_offsets", "__transaction_state", "__cluster_metadata", "User:a", "user", "client-id", "ip",
		"producer_byte_rate", "cleanup.policy", "compact", "retention.ms", "compression.type", "zstd",
		"min.insync.replicas", "log.retention.ms", "listener.name.plaintext.max.connections", "range", "uniform",
		"transaction.version", "group.version", "SCRAM-SHA-256", "Stable", "Ongoing",
	}
)

// tape turns bytes into requests. A zero, and the end of the tape, choose what a sound client would send.
type tape struct {
	node  *node
	rest  []byte
	items int
}

func (t *tape) choose(n int) int {
	if len(t.rest) == 0 {
		return 0
	}
	choice := int(t.rest[0]) % n
	t.rest = t.rest[1:]
	return choice
}

func (t *tape) take(maxBytes int) []byte {
	n := min(t.choose(maxBytes+1), len(t.rest))
	taken := bytes.Clone(t.rest[:n])
	t.rest = t.rest[n:]
	return taken
}

// request builds one of apis, counting versions down from the newest.
func (t *tape) request(apis []kmsg.ApiVersionsResponseApiKey) kmsg.Request {
	api := apis[t.choose(len(apis))]
	version := api.MaxVersion - int16(t.choose(int(api.MaxVersion-api.MinVersion)+1))
	req := newRequest(api.ApiKey)
	t.items = 0
	t.fill("", reflect.ValueOf(req).Elem())
	req.SetVersion(version)
	if unregister, ok := req.(*kmsg.UnregisterBrokerRequest); ok && t.choose(64) < 63 {
		unregister.BrokerID += 100 // losing the node costs as much time as hundreds of inputs
	}
	if envelope, ok := req.(*kmsg.EnvelopeRequest); ok && t.choose(8) < 7 {
		envelope.RequestData = wire.AppendRequest(nil, t.request(t.node.apis[brokerRole]), 1, "fuzz")
		envelope.RequestPrincipal = (&kmsg.DefaultPrincipalData{Type: "User", Name: "a"}).AppendTo(nil)
		envelope.ClientHostAddress = []byte{127, 0, 0, 1}
	}
	return req
}

func newRequest(key int16) kmsg.Request {
	for _, req := range []kmsg.Request{new(wire.PeerRequest), new(wire.FeedRequest), new(wire.ReplicaReportRequest)} {
		if req.Key() == key {
			return req
		}
	}
	if req := kmsg.RequestForKey(key); req != nil {
		return req
	}
	panic("add the new private request to this list: " + wire.APIName(key))
}

func (t *tape) fill(name string, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
			d.Default()
		}
		for field, value := range v.Fields() {
			if field.IsExported() {
				t.fill(field.Name, value)
			}
		}
	case kind == reflect.Pointer:
		if _, known := t.node.known[name]; known == (t.choose(4) < 3) {
			v.Set(reflect.New(v.Type().Elem()))
			t.fill(name, v.Elem())
		}
	case v.Type() == reflect.TypeFor[[]byte]() && name == "Records":
		v.SetBytes(t.records())
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes(t.take(64))
	case kind == reflect.Slice:
		if n := [...]int{1, 1, 2, 3, 0, -1}[t.choose(6)]; n >= 0 && t.items < maxItems {
			t.items += n
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				t.fill(name, v.Index(i))
			}
		}
	default:
		t.fillScalar(name, v)
	}
}

func (t *tape) fillScalar(name string, v reflect.Value) {
	if known := reflect.ValueOf(t.node.known[name]); known.IsValid() && known.CanConvert(v.Type()) &&
		(known.Kind() == reflect.String) == (v.Kind() == reflect.String) {
		v.Set(known.Convert(v.Type()))
	}
	// Nodes dial the brokers that register, so every address stays that of the test's own broker.
	if name == "Host" || name == "Port" {
		return
	}
	switch choice := t.choose(4); {
	case choice < 2:
	case v.Kind() == reflect.String && choice == 2:
		v.SetString(edgeTexts[t.choose(len(edgeTexts))])
	case v.Kind() == reflect.String:
		v.SetString(string(t.take(8)))
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.Array:
		reflect.Copy(v, reflect.ValueOf(append(t.take(2), make([]byte, v.Len())...)))
	case v.CanFloat():
		v.SetFloat([...]float64{1e9, 0.5, -1, math.Inf(1), math.NaN(), math.MaxFloat64}[t.choose(6)])
	case v.CanInt() && choice == 2:
		v.SetInt(edgeNumbers[t.choose(len(edgeNumbers))])
	case v.CanInt():
		v.SetInt(v.Int() + int64(t.choose(5)) - 2)
	case v.CanUint():
		v.SetUint(uint64(edgeNumbers[t.choose(len(edgeNumbers))]))
	}
}

// records builds a batch with a sound checksum, or bytes that are none.
func (t *tape) records() []byte {
	var b batch.Builder
	switch t.choose(4) {
	case 1:
		return t.take(100)
	case 2, 3:
		var p struct {
			ProducerID    int64
			ProducerEpoch int16
			Sequence      int32
			Transactional bool
		}
		t.fill("", reflect.ValueOf(&p).Elem())
		b.Producer = &batch.Producer{
			ID: p.ProducerID, Epoch: p.ProducerEpoch, BaseSequence: p.Sequence, Transactional: p.Transactional,
		}
	}
	for range 1 + t.choose(3) {
		b.Append(edgeNumbers[t.choose(len(edgeNumbers))], t.take(4), t.take(4))
	}
	return b.Finish()
}

// learned are the fields of replies that later requests have to repeat.
var learned = map[string]bool{
	"MemberID": true, "MemberEpoch": true, "Generation": true, "ProducerID": true, "ProducerEpoch": true,
	"SessionID": true, "BrokerEpoch": true,
}

func (n *node) learn(v reflect.Value) {
	if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 && code.Int() != memberIDRequired {
		return
	}
	for field, value := range v.Fields() {
		if value = reflect.Indirect(value); learned[field.Name] && value.IsValid() {
			n.known[field.Name] = value.Interface()
		}
	}
}
