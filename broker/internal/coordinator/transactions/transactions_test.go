package transactions_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	st "github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/vfs"
	"github.com/klamm-mq/klamm/shared/wire"
)

// rig has the coordinator and partition 0 on its first broker, and partition 1 on its second.
type rig struct {
	*testing.T
	brokers [2]*st.Broker
	topic   st.Topic
}

func start(t *testing.T, settings map[string]string) *rig {
	cluster := st.Start(t)
	r := &rig{T: t, brokers: [2]*st.Broker{cluster.Broker(1, vfs.OS, settings), cluster.Broker(2, vfs.OS, settings)}}
	r.brokers[0].CreateTopic(metadata.TransactionsTopic, nil, []int32{1, 2})
	r.topic = r.brokers[0].CreateTopic("t", nil, []int32{1, 2}, []int32{2, 1})
	st.Eventually(t, "the second broker has the topics", func() bool {
		return len(r.brokers[1].Describe(r.topic).Partitions) == 2
	})
	st.Eventually(t, "the coordinator is loaded", func() bool {
		return r.describe("any").ErrorCode == kerr.TransactionalIDNotFound.Code
	})
	return r
}

func (r *rig) wantCode(what string, got int16, want error) {
	r.Helper()
	if err := kerr.ErrorForCode(got); !errors.Is(err, want) {
		r.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func (r *rig) describe(id string) kmsg.DescribeTransactionsResponseTransactionState {
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}
	return st.Ask[*kmsg.DescribeTransactionsResponse](r.brokers[0].Conn, req).TransactionStates[0]
}

func (r *rig) awaitState(id, state string) {
	r.Helper()
	st.Eventually(r.T, id+" is "+state, func() bool { return r.describe(id).State == state })
}

// fetch reads a partition as a read_committed consumer.
func (r *rig) fetch(partition int32) kmsg.FetchResponseTopicPartition {
	req := st.FetchRequest(r.topic, 0, 0)
	req.IsolationLevel = 1
	resp := st.Ask[*kmsg.FetchResponse](r.brokers[partition].Conn, req)
	return resp.Topics[0].Partitions[slices.IndexFunc(resp.Topics[0].Partitions,
		func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == partition })]
}

// producer speaks the raw protocol over connections of its own.
type producer struct {
	*rig
	conns     [2]*st.Conn
	name      string
	id        int64
	epoch     int16
	sequences [2]int32
}

func (r *rig) initRequest(name string, timeoutMs int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &name, TransactionTimeoutMillis: timeoutMs, ProducerID: -1, ProducerEpoch: -1,
	}
}

func (r *rig) producer(name string, timeoutMs int32) *producer {
	r.Helper()
	p := &producer{rig: r, name: name}
	for i, b := range r.brokers {
		p.conns[i] = st.Dial(r.T, b.Addr("PLAINTEXT"))
	}
	r.wantCode("init", patiently(func() int16 {
		resp := st.Ask[*kmsg.InitProducerIDResponse](p.conns[0], r.initRequest(name, timeoutMs))
		p.id, p.epoch = resp.ProducerID, resp.ProducerEpoch
		return resp.ErrorCode
	}), nil)
	return p
}

// patiently repeats a request for which a starved machine wrote the last markers too slowly.
func patiently(request func() int16) int16 {
	for {
		if code := request(); code != kerr.ConcurrentTransactions.Code {
			return code
		}
	}
}

func (p *producer) add(version int16, topic string, partitions ...int32) (codes []int16) {
	patiently(func() int16 {
		codes = nil
		for _, result := range st.Ask[*kmsg.AddPartitionsToTxnResponse](p.conns[0], &kmsg.AddPartitionsToTxnRequest{
			Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: partitions}},
		}).Topics[0].Partitions {
			codes = append(codes, result.ErrorCode)
		}
		return codes[0]
	})
	return codes
}

func (p *producer) produce(version int16, partition int32) int16 {
	code := patiently(func() int16 {
		b := batch.Builder{Producer: &batch.Producer{
			ID: p.id, Epoch: p.epoch, BaseSequence: p.sequences[partition], Transactional: true,
		}}
		b.Append(1, nil, []byte(p.name))
		req := st.ProduceRequest(p.topic, partition, b.Finish())
		req.Version, req.TransactionID, req.Topics[0].Topic = version, &p.name, p.topic.Name
		return st.Ask[*kmsg.ProduceResponse](p.conns[partition], req).Topics[0].Partitions[0].ErrorCode
	})
	if code == 0 {
		p.sequences[partition]++
	}
	return code
}

func (p *producer) end(version int16, commit bool) int16 {
	resp := st.Ask[*kmsg.EndTxnResponse](p.conns[0], &kmsg.EndTxnRequest{
		Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	})
	if resp.ErrorCode == 0 && version >= 5 {
		p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, [2]int32{}
	}
	return resp.ErrorCode
}

func TestTransactionsOfManyProducersReachLocalAndRemotePartitions(t *testing.T) {
	const producers, rounds = 12, 6
	r := start(t, nil)
	var running sync.WaitGroup
	for i := range producers {
		p, classic := r.producer(fmt.Sprint(i), 600_000), i%2 == 0
		running.Go(func() {
			for round := range rounds {
				produceVersion, endVersion := int16(13), int16(5)
				if classic {
					produceVersion, endVersion = 11, 4
					r.wantCode("add", p.add(3, "t", 0, 1)[0], nil)
				}
				r.wantCode("remote produce", p.produce(produceVersion, 1), nil)
				r.wantCode("local produce", p.produce(produceVersion, 0), nil)
				r.wantCode("end", p.end(endVersion, round%2 == 1), nil)
			}
		})
	}
	running.Wait()
	for i := range producers {
		r.awaitState(fmt.Sprint(i), "CompleteCommit")
	}
	for partition := range int32(2) {
		if got := r.fetch(partition); got.LastStableOffset != 2*producers*rounds ||
			len(got.AbortedTransactions) != producers*rounds/2 {
			t.Errorf("partition %d is stable up to %d, with %d aborted transactions",
				partition, got.LastStableOffset, len(got.AbortedTransactions))
		}
	}
}

func TestAFencedProducerGetsTheCodeThatItsVersionKnows(t *testing.T) {
	r := start(t, nil)
	old := r.producer("id", 600_000)
	r.wantCode("produce", old.produce(13, 1), nil)
	r.producer("id", 600_000)
	if got := r.fetch(1); got.LastStableOffset != 2 || len(got.AbortedTransactions) != 1 {
		t.Errorf("the open transaction was not aborted: %+v", got)
	}
	for version, want := range []error{1: kerr.InvalidProducerEpoch, 2: kerr.ProducerFenced} {
		if want == nil {
			continue
		}
		r.wantCode("add", old.add(int16(version), "t", 0)[0], want)
		r.wantCode("end", old.end(int16(version), true), want)
		r.wantCode("add offsets", st.Ask[*kmsg.AddOffsetsToTxnResponse](old.conns[0], &kmsg.AddOffsetsToTxnRequest{
			Version: int16(version), TransactionalID: "id", ProducerID: old.id, ProducerEpoch: old.epoch, Group: "g",
		}).ErrorCode, want)
		req := r.initRequest("id", 1000)
		req.Version, req.ProducerID, req.ProducerEpoch = int16(version)+2, old.id, old.epoch
		r.wantCode("init", st.Ask[*kmsg.InitProducerIDResponse](old.conns[0], req).ErrorCode, want)
	}
	for partition := range int32(2) {
		r.wantCode("produce", old.produce(13, partition), kerr.InvalidProducerEpoch)
	}
	r.awaitState("id", "Empty")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	r := start(t, map[string]string{"transaction.max.timeout.ms": "600000", "transactional.id.max.per.partition": "1"})
	p := r.producer("id", 600_000)
	for req, want := range map[*kmsg.InitProducerIDRequest]error{
		r.initRequest("id", 600_001):                    kerr.InvalidTransactionTimeout,
		r.initRequest("id", 0):                          kerr.InvalidTransactionTimeout,
		r.initRequest("", 1000):                         kerr.InvalidRequest,
		r.initRequest(strings.Repeat("x", 1<<15), 1000): kerr.InvalidRequest,
		r.initRequest("one too many", 1000):             kerr.PolicyViolation,
	} {
		r.wantCode("init", st.Ask[*kmsg.InitProducerIDResponse](p.conns[0], req).ErrorCode, want)
	}
	r.wantCode("init elsewhere",
		st.Ask[*kmsg.InitProducerIDResponse](p.conns[1], r.initRequest("id", 1000)).ErrorCode, kerr.NotCoordinator)
	codes := p.add(3, "t", 0, 2)
	r.wantCode("a partition beside a missing one", codes[0], kerr.OperationNotAttempted)
	r.wantCode("a missing partition", codes[1], kerr.UnknownTopicOrPartition)
	r.wantCode("an internal topic", p.add(3, metadata.TransactionsTopic, 0)[0], kerr.TopicAuthorizationFailed)
	for partition := range int32(2) {
		r.wantCode("a partition that was not added", p.produce(11, partition), kerr.TransactionAbortable)
	}
	r.wantCode("a commit of nothing", p.end(5, true), kerr.InvalidTxnState)
	if got := r.describe("id"); got.State != "Empty" || got.ProducerEpoch != 0 || got.TimeoutMillis != 600_000 {
		t.Errorf("got %+v", got)
	}
}

func TestALeaderIsNotVouchedForAboutAnotherTopicOfTheSameName(t *testing.T) {
	r := start(t, nil)
	p := r.producer("id", 600_000)
	ask := func(topicID [16]byte, verifyOnly bool) int16 {
		topic := kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: "t", Partitions: []int32{1}}
		topic.UnknownTags.Set(uint32(wire.TagTopicID), topicID[:])
		return st.Ask[*kmsg.AddPartitionsToTxnResponse](p.conns[0], &kmsg.AddPartitionsToTxnRequest{
			Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
				TransactionalID: "id", ProducerID: p.id, VerifyOnly: verifyOnly,
				Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{topic},
			}},
		}).Transactions[0].Topics[0].Partitions[0].ErrorCode
	}
	for _, verifyOnly := range []bool{false, true} {
		r.wantCode("another topic", ask([16]byte{1}, verifyOnly), kerr.UnknownTopicOrPartition)
		r.wantCode("this topic", ask(r.topic.ID, verifyOnly), nil)
	}
}

func TestAnAbandonedTransactionIsAbortedAndItsIDExpires(t *testing.T) {
	r := start(t, map[string]string{"transactional.id.expiration.ms": "500"})
	st.Eventually(t, "a transaction begins before its id expires", func() bool {
		return r.producer("id", 100).add(3, "t", 0, 1)[0] == 0
	})
	st.Eventually(t, "the id expires", func() bool {
		return r.describe("id").ErrorCode == kerr.TransactionalIDNotFound.Code
	})
	for partition := range int32(2) {
		if got := r.fetch(partition); got.LastStableOffset != 1 {
			t.Errorf("partition %d has no marker: %+v", partition, got)
		}
	}
}

func TestListAndDescribe(t *testing.T) {
	r := start(t, nil)
	idle, open := r.producer("idle", 600_000), r.producer("open-1", 600_000)
	open.add(3, "t", 1, 0)
	if got := r.describe("open-1"); got.State != "Ongoing" || got.ProducerID != open.id || got.StartTimestamp <= 0 ||
		fmt.Sprint(got.Topics[0].Topic, got.Topics[0].Partitions) != "t[0 1]" {
		t.Errorf("got %+v", got)
	}
	type request = kmsg.ListTransactionsRequest
	for _, c := range []struct {
		want   string
		filter func(*request)
	}{
		{"[idle open-1] [] 0", func(*request) {}},
		{"[open-1] [ongoing] 0", func(q *request) { q.StateFilters = []string{"Ongoing", "Dead", "ongoing"} }},
		{"[] [x] 0", func(q *request) { q.StateFilters = []string{"x", "x"} }},
		{"[idle] [] 0", func(q *request) { q.ProducerIDFilters = []int64{idle.id, -7} }},
		{"[idle] [] 0", func(q *request) { q.DurationFilterMillis = 3_600_000 }}, // as in Kafka, it began in 1970
		{"[open-1] [] 0", func(q *request) { q.TransactionalIDPattern = new(`idl|open|open-\d`) }},
		{"[idle open-1] [] 0", func(q *request) { q.TransactionalIDPattern = new("") }},
		{"[] [] 128", func(q *request) { q.TransactionalIDPattern = new("(") }},
	} {
		req := &request{Version: 2, DurationFilterMillis: -1}
		c.filter(req)
		resp := st.Ask[*kmsg.ListTransactionsResponse](r.brokers[0].Conn, req)
		var ids []string
		for _, listed := range resp.TransactionStates {
			ids = append(ids, listed.TransactionalID)
		}
		if got := fmt.Sprint(ids, resp.UnknownStateFilters, resp.ErrorCode); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestTheFirstSearchForACoordinatorCreatesItsTopic(t *testing.T) {
	b := st.Lone(t, map[string]string{"transaction.state.log.num.partitions": "3"})
	st.Eventually(t, "the broker is the coordinator", func() bool {
		return st.Ask[*kmsg.FindCoordinatorResponse](b.Conn,
			&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "id"}).NodeID == 1
	})
	if got := b.Describe(st.Topic{Name: metadata.TransactionsTopic}); len(got.Partitions) != 3 || !got.IsInternal {
		t.Errorf("got %+v", got)
	}
	want := map[string]string{"cleanup.policy": "compact", "min.insync.replicas": "2", "segment.bytes": "104857600"}
	got := map[string]string{}
	for _, entry := range st.Ask[*kmsg.DescribeConfigsResponse](b.Conn, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: metadata.TransactionsTopic,
			ConfigNames: slices.Collect(maps.Keys(want)),
		}},
	}).Resources[0].Configs {
		got[entry.Name] = *entry.Value
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	st.Eventually(t, "one replica is enough", func() bool {
		return st.Ask[*kmsg.InitProducerIDResponse](b.Conn, new(rig).initRequest("id", 1000)).ErrorCode == 0
	})
}

// The marker stands for a successor that has aborted the transaction, and of which these brokers have not heard.
func TestAReplacedCoordinatorCannotVouchForABatchBehindItsSuccessorsMarker(t *testing.T) {
	r := start(t, nil)
	r.brokers[0].CreateTopic(metadata.OffsetsTopic, nil, []int32{1})
	p := r.producer("id", 600_000)
	r.wantCode("add", p.add(3, "t", 0, 1)[0], nil)
	r.wantCode("add offsets", st.Ask[*kmsg.AddOffsetsToTxnResponse](p.conns[0], &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: "id", ProducerID: p.id, Group: "g",
	}).ErrorCode, nil)
	abort := func(topic string, partition int32) {
		st.Eventually(t, "the marker is written", func() bool {
			return st.Ask[*kmsg.WriteTxnMarkersResponse](p.conns[partition], &kmsg.WriteTxnMarkersRequest{
				Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
					ProducerID: p.id, CoordinatorEpoch: 1,
					Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{partition}}},
				}},
			}).Markers[0].Topics[0].Partitions[0].ErrorCode == 0
		})
	}
	for partition := range int32(2) {
		abort("t", partition)
		r.wantCode("a late batch", p.produce(11, partition), kerr.NotEnoughReplicas)
		if got := r.fetch(partition); got.LastStableOffset != got.HighWatermark {
			t.Errorf("partition %d has a transaction that nobody will end", partition)
		}
	}
	abort(metadata.OffsetsTopic, 0)
	r.wantCode("late offsets", st.Ask[*kmsg.TxnOffsetCommitResponse](p.conns[0], &kmsg.TxnOffsetCommitRequest{
		Version: 4, TransactionalID: "id", ProducerID: p.id, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1}}},
		},
	}).Topics[0].Partitions[0].ErrorCode, kerr.CoordinatorNotAvailable)
}
