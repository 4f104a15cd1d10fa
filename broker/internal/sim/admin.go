package sim

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const adminInterval = 200 * time.Millisecond

// admin is an operator who keeps the plan's topics in existence, and deletes the doomed one.
type admin struct {
	doomed [16]byte
}

func (w *world) administer() {
	w.every(adminInterval, w.clients, func() {
		if w.image.TopicByID(w.doomed) != nil {
			req := kmsg.NewPtrDeleteTopicsRequest()
			req.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: w.doomed}}
			w.forward(req, func(kmsg.Response, error) {})
		}
		for i := range w.plan.topics {
			if name := fmt.Sprint("topic", i); w.image.TopicByName(name) == nil {
				w.forward(w.creation(name), func(kmsg.Response, error) {})
			}
		}
		if w.plan.hasTransactions() && w.image.TopicByName(stateTopic) == nil {
			w.forward(w.creation(stateTopic), func(kmsg.Response, error) {})
		}
	})
}

func (w *world) creation(name string) kmsg.Request {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions = name, int32(w.plan.partitions)
	topic.ReplicationFactor = int16(w.plan.replicas)
	set := func(key string, value any) {
		topic.Configs = append(topic.Configs,
			kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(fmt.Sprint(value))})
	}
	set("min.insync.replicas", w.plan.minISR)
	if w.plan.flushMessages > 0 {
		set("flush.messages", w.plan.flushMessages)
	}
	if w.plan.retentionAge > 0 && name != stateTopic {
		set("retention.ms", w.plan.retentionAge.Milliseconds())
	}
	if w.plan.retentionBytes > 0 && name != stateTopic {
		set("retention.bytes", w.plan.retentionBytes)
	}
	if w.plan.keys > 0 && name == stateTopic {
		set("cleanup.policy", "compact")
	} else if w.plan.keys > 0 {
		set("cleanup.policy", "compact,delete")
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	return req
}

// forward hands a request to some broker, if that one is serving.
func (w *world) forward(req kmsg.Request, done func(kmsg.Response, error)) {
	req.SetVersion(req.MaxVersion())
	if b := oneOf(w.random, w.brokers...); b.process != nil && b.run.serving {
		r := b.run
		r.post(func() { r.machine.Forward(w.clock(), "User:ANONYMOUS", req, done) })
	}
}

// The kinds of ElectLeaders.
const (
	preferredElection int8 = 0
	uncleanElection   int8 = 1
)

func (w *world) electLeaders(kind int8) {
	req := kmsg.NewPtrElectLeadersRequest()
	req.ElectionType = kind
	w.forward(req, func(kmsg.Response, error) {})
}
