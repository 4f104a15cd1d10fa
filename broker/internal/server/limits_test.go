package server_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// setQuota limits every client id to a byte a second, so that a debt outlasts the test.
func setQuota(t *testing.T, b *servertest.Broker, key string, remove bool) {
	resp := servertest.Ask[*kmsg.AlterClientQuotasResponse](b.Conn, &kmsg.AlterClientQuotasRequest{
		Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id"}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: 1, Remove: remove}},
		}},
	})
	if resp.Entries[0].ErrorCode != 0 {
		t.Fatalf("%+v", resp)
	}
}

func TestProduceOverItsQuotaIsStoredAndToldToWait(t *testing.T) {
	b := servertest.Lone(t, map[string]string{"admin.http.listen": "127.0.0.1:0"})
	topic := b.CreateTopic("t", nil, []int32{1})
	setQuota(t, b, "producer_byte_rate", false)
	for i, version := range []int16{3, 13} {
		req := servertest.ProduceRequest(topic, 0, servertest.Batch(1, strings.Repeat("x", 1000)))
		req.Version = version
		resp := servertest.Ask[*kmsg.ProduceResponse](servertest.Dial(t, b.Addr("PLAINTEXT")), req)
		debt := int32(i+1) * 1000_000
		if resp.Topics[0].Partitions[0].BaseOffset != int64(i) || resp.ThrottleMillis < debt ||
			resp.ThrottleMillis > debt*12/10 {
			t.Errorf("version %d: %+v", version, resp)
		}
	}
	const want = `klamm_quota_throttled_requests_total{quota="producer_byte_rate"} 2`
	if !strings.Contains(b.Scrape(t), want) {
		t.Errorf("the metrics lack %s", want)
	}
}

func TestConsumerInDebtGetsNoRecordsAndFollowersAreExempt(t *testing.T) {
	b := servertest.Lone(t, nil)
	topic := b.CreateTopic("t", nil, []int32{1})
	value := strings.Repeat("x", 1000)
	for range 2 {
		b.Produce(topic, 0, servertest.Batch(1, value))
	}
	setQuota(t, b, "consumer_byte_rate", false)
	fetch := func(req *kmsg.FetchRequest) (resp *kmsg.FetchResponse, records int) {
		resp = servertest.Ask[*kmsg.FetchResponse](servertest.Dial(t, b.Addr("PLAINTEXT")), req)
		for _, topic := range resp.Topics {
			values, _ := servertest.Values(topic.Partitions[0].RecordBatches)
			records += len(values)
		}
		return resp, records
	}

	req := servertest.FetchRequest(topic, 0)
	req.SessionEpoch = 0
	first, records := fetch(req)
	if records != 1 || first.ThrottleMillis != 0 {
		t.Fatalf("the first fetch got %d records and a throttle of %d ms", records, first.ThrottleMillis)
	}
	old := servertest.FetchRequest(topic, 1)
	old.Version = 4
	next := servertest.FetchRequest(topic, 1)
	next.SessionID, next.SessionEpoch, next.MaxWaitMillis = first.SessionID, 1, 600_000
	for _, req := range []*kmsg.FetchRequest{old, next} {
		if resp, records := fetch(req); records != 0 || resp.ThrottleMillis < 900_000 || resp.ErrorCode != 0 {
			t.Errorf("version %d got %d records: %+v", req.Version, records, resp)
		}
	}
	follower := servertest.FetchRequest(topic, 0)
	follower.ReplicaState.ID = 2
	if resp, _ := fetch(follower); resp.ThrottleMillis != 0 {
		t.Errorf("a follower is throttled for %d ms", resp.ThrottleMillis)
	}

	// The session still knows that it has a record to send.
	setQuota(t, b, "consumer_byte_rate", true)
	next.SessionEpoch, next.Topics = 2, nil
	if resp, records := fetch(next); records != 1 {
		t.Errorf("without the quota: %+v", resp)
	}
}

func TestConnectionLimitsChangeAtRunTime(t *testing.T) {
	b := servertest.Lone(t, nil)
	admits := func() bool {
		client, err := rpc.Dial(t.Context(), b.Addr("PLAINTEXT"), rpc.ClientOptions{})
		if err == nil {
			defer client.Close()
			_, err = client.Do(t.Context(), new(kmsg.ApiVersionsRequest))
		}
		return err == nil
	}
	for key, value := range map[string]string{
		"max.connections": "1", "max.connections.per.ip": "1", "max.connections.per.ip.overrides": "127.0.0.1:0",
		"listener.name.plaintext.max.connections": "0",
	} {
		b.Configure(kmsg.ConfigResourceTypeBroker, "1", map[string]string{key: value})
		servertest.Eventually(t, key+" refuses", func() bool { return !admits() })
		b.Configure(kmsg.ConfigResourceTypeBroker, "1", map[string]string{key: ""})
		servertest.Eventually(t, key+" is lifted", admits)
	}
}
