package metadata

import (
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
)

// OffsetsTopic holds the consumer groups' state.
const OffsetsTopic = "__consumer_offsets"

// TransactionsTopic holds the state of transactional ids.
const TransactionsTopic = "__transaction_state"

// IsInternal reports whether only coordinators write to a topic.
func IsInternal(topic string) bool { return topic == OffsetsTopic || topic == TransactionsTopic }

// maxTopicNameBytes leaves room for "-<partition>" in a file name of 255 bytes.
const maxTopicNameBytes = 249

// Topic is a named set of partitions, numbered from zero without gaps.
type Topic struct {
	ID      [16]byte
	Name    string
	Configs map[string]string // the settings made on this topic; nil when there are none
	// AutoReplicas says that nobody chose the replication factor of this internal topic, so the controller
	// raises it as brokers join.
	AutoReplicas bool

	partitions    *tree[int32, *Partition]
	numPartitions int32
}

// NumPartitions is the number of partitions.
func (t *Topic) NumPartitions() int32 { return t.numPartitions }

// Partition returns a partition, or nil.
func (t *Topic) Partition(index int32) *Partition { return t.partitions.get(index) }

// Partitions yields the partitions in order of index.
func (t *Topic) Partitions() iter.Seq2[int32, *Partition] {
	return func(yield func(int32, *Partition) bool) { t.partitions.each(yield) }
}

// ValidateTopicName applies Kafka's rules, which also make the name safe as part of a file name.
// The error wraps kerr.InvalidTopicException.
func ValidateTopicName(name string) error {
	switch {
	case name == "":
		return invalidNameError("the topic name is empty")
	case name == "." || name == "..":
		return invalidNameError(fmt.Sprintf("a topic cannot be named %q", name))
	case len(name) > maxTopicNameBytes:
		return invalidNameError(fmt.Sprintf("the topic name is %d bytes long; the limit is %d",
			len(name), maxTopicNameBytes))
	}
	for _, c := range name {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && c != '.' && c != '_' && c != '-' {
			return invalidNameError(fmt.Sprintf(
				"topic name %q contains %q; use only ASCII letters, digits, '.', '_' and '-'", name, c))
		}
	}
	return nil
}

// invalidNameError carries the error code without adding its generic text to the message.
type invalidNameError string

func (e invalidNameError) Error() string { return string(e) }
func (invalidNameError) Unwrap() error   { return kerr.InvalidTopicException }
