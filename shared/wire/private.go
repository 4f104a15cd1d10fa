package wire

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The API keys that only Klamm's nodes use, on the controller listener. They lie far above Kafka's.
const (
	KeyPeer          int16 = 10000
	KeyFeed          int16 = 10001
	KeyReplicaReport int16 = 10002
)

// MaxPrivateFrameBytes bounds the private messages that can carry a whole metadata snapshot.
const MaxPrivateFrameBytes = 256 << 20

// PrivateTag is a tagged field that Klamm adds to one of Kafka's messages.
type PrivateTag uint32

// Tagged fields that hold a number.
const (
	// TagMinISR, on a BrokerRegistration request, is the broker's min.insync.replicas.
	TagMinISR PrivateTag = 10000
	// TagUncleanElection, on the same request, is 1 when the broker sets unclean.leader.election.enable.
	TagUncleanElection PrivateTag = 10001
	// TagCommitIndex, on an Envelope response, is a metadata index that includes the request's effect.
	TagCommitIndex PrivateTag = 10002
	// TagOffsetsReplicas, on a BrokerRegistration request, is offsets.topic.replication.factor if the broker sets it.
	TagOffsetsReplicas PrivateTag = 10003
	// TagTransactionsReplicas is the same for transaction.state.log.replication.factor.
	TagTransactionsReplicas PrivateTag = 10020
)

// Tagged fields that hold bytes.
const (
	// TagTraceparent, on a request, is the W3C traceparent of the span that sent it.
	TagTraceparent PrivateTag = 10004
	// TagTracedRecords, on a partition of a Fetch response to a follower, lists the records that are traced.
	TagTracedRecords PrivateTag = 10005
	// TagTopicID, on a topic of a broker's AddPartitionsToTxn request, says which topic of that name is meant.
	TagTopicID PrivateTag = 10021
)

// Bytes returns the field as it is, or nil when it is absent.
func (t PrivateTag) Bytes(tags *kmsg.Tags) (field []byte) {
	tags.Each(func(key uint32, data []byte) {
		if key == uint32(t) {
			field = data
		}
	})
	return field
}

// Set adds the field to a message's tags.
func (t PrivateTag) Set(tags *kmsg.Tags, value uint64) {
	tags.Set(uint32(t), binary.BigEndian.AppendUint64(nil, value))
}

// Get returns the field's value, or 0 when it is absent or malformed.
func (t PrivateTag) Get(tags *kmsg.Tags) uint64 {
	if data := t.Bytes(tags); len(data) == 8 {
		return binary.BigEndian.Uint64(data)
	}
	return 0
}

// versionZero supplies the version methods of a private message: each has one version, without tags.
type versionZero struct{}

func (versionZero) MaxVersion() int16 { return 0 }
func (versionZero) SetVersion(int16)  {}
func (versionZero) GetVersion() int16 { return 0 }
func (versionZero) IsFlexible() bool  { return false }

func appendList[T any](dst []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(list))
	for _, element := range list {
		dst = appendOne(dst, element)
	}
	return dst
}

// readList grows the list as elements arrive, so a false count cannot allocate more than the input backs.
func readList[T any](r *kbin.Reader, readOne func(*kbin.Reader) T) []T {
	var list []T
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		list = append(list, readOne(r))
	}
	return list
}

func appendIndex(dst []byte, index uint64) []byte { return binary.BigEndian.AppendUint64(dst, index) }

func readIndex(r *kbin.Reader) uint64 { return uint64(r.Int64()) }
