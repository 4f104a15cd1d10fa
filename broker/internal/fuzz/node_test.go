package fuzz

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/server"
	"github.com/klamm-mq/klamm/controller"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/vfs"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	topicName = "orders"
	brokerID  = 1
	patience  = time.Minute
)

var memberIDRequired = int64(kerr.MemberIDRequired.Code)

type role int

const (
	brokerRole role = iota
	controllerRole
)

// node is a broker and its controller, with a topic and both coordinators in place.
type node struct {
	dir        string
	controller *controller.Controller
	broker     *server.Server
	addrs      [2]string
	apis       [2][]kmsg.ApiVersionsResponseApiKey
	// known has, by a field's name, the value that makes sense on this node.
	known  map[string]any
	panics panicLog
}

// panicLog keeps the first line about a panic that a server has recovered from.
type panicLog struct{ first atomic.Pointer[string] }

func (p *panicLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("panic")) {
		p.first.CompareAndSwap(nil, new(string(line)))
	}
	return len(line), nil
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func startNode(tb testing.TB, parentDir string) *node {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	dir, err := os.MkdirTemp(parentDir, "")
	must(tb, err)
	n := &node{dir: dir}
	logger := slog.New(slog.NewTextHandler(&n.panics, &slog.HandlerOptions{Level: slog.LevelError}))
	n.controller, err = controller.Start(ctx, controller.Options{Logger: logger, Settings: map[string]string{
		"process.roles": "controller", "node.id": "100", "log.dirs": filepath.Join(dir, "controller"),
		"controller.quorum.voters": "100@127.0.0.1:0", "listeners": "CONTROLLER://127.0.0.1:0",
	}})
	must(tb, err)
	cfg, err := config.FromMap(map[string]string{
		"process.roles": "broker", "node.id": "1", "log.dirs": filepath.Join(dir, "broker"),
		"controller.quorum.voters": "100@" + n.controller.Addr(), "listeners": "PLAINTEXT://127.0.0.1:0",
		"controlled.shutdown.enable": "false", "group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms": "1", "offsets.topic.num.partitions": "1",
		"transaction.state.log.num.partitions": "1",
	})
	must(tb, err)
	n.broker, err = server.Start(ctx, cfg, vfs.OS, logger)
	must(tb, err)
	n.addrs = [2]string{n.broker.Addr("PLAINTEXT"), n.controller.Addr()}
	n.prepare(ctx, tb)
	return n
}

func (n *node) prepare(ctx context.Context, tb testing.TB) {
	ask := func(r role, req kmsg.Request) kmsg.Response {
		resp, err := n.ask(ctx, r, req)
		must(tb, err)
		return resp
	}
	for r := range n.apis {
		req := &kmsg.ApiVersionsRequest{NodeID: -1, ClientSoftwareName: "fuzz", ClientSoftwareVersion: "1"}
		if n.apis[r] = ask(role(r), req).(*kmsg.ApiVersionsResponse).ApiKeys; len(n.apis[r]) == 0 {
			tb.Fatal("no API is advertised")
		}
	}
	topic := ask(brokerRole, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: int32(patience.Milliseconds()),
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topicName, NumPartitions: 3, ReplicationFactor: 1}},
	}).(*kmsg.CreateTopicsResponse).Topics[0]
	must(tb, kerr.ErrorForCode(topic.ErrorCode))
	for kind := range int8(2) {
		find := &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"a"}, CoordinatorType: kind}
		for poll := time.Tick(time.Millisecond); ; <-poll {
			if ask(brokerRole, find).(*kmsg.FindCoordinatorResponse).Coordinators[0].ErrorCode == 0 {
				break
			}
		}
	}
	cluster := ask(brokerRole, &kmsg.DescribeClusterRequest{}).(*kmsg.DescribeClusterResponse)
	address := netip.MustParseAddrPort(n.addrs[brokerRole])
	n.known = map[string]any{
		"Topic": topicName, "TopicNames": topicName, "ResourceName": topicName, "TopicID": topic.TopicID,
		"ResourceType": kmsg.ConfigResourceTypeTopic, "Name": "retention.ms", "Value": "1000",
		"NumPartitions": 1, "ReplicationFactor": 1, "Count": 4, "Replicas": brokerID, "BrokerID": brokerID,
		"ClusterID": cluster.ClusterID, "Host": address.Addr().String(), "Port": address.Port(),
		"Group": "g", "Groups": "g", "ProtocolType": "consumer", "SubscribedTopicNames": topicName,
		"TransactionalID": "t", "TransactionalIDs": "t", "TransactionID": "t", "Principal": "User:a",
		"Acks": -1, "PartitionMaxBytes": 1 << 20, "ClientSoftwareName": "fuzz", "ClientSoftwareVersion": "1",
		"TimeoutMillis": 100, "SessionTimeoutMillis": 100, "RebalanceTimeoutMillis": 100,
		"TransactionTimeoutMillis": 1000,
	}
}

func (n *node) ask(ctx context.Context, r role, req kmsg.Request) (kmsg.Response, error) {
	client, err := rpc.Dial(ctx, n.addrs[r], rpc.ClientOptions{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Do(ctx, req)
}

// exchange sends a request on socket, and learns from its reply. A reply that cannot be decoded fails the test.
func (n *node) exchange(t *testing.T, socket net.Conn, req kmsg.Request, wait time.Duration) error {
	must(t, socket.SetDeadline(time.Now().Add(wait)))
	if _, err := socket.Write(framed(wire.AppendRequest(nil, req, 1, "fuzz"))); err != nil {
		return err
	}
	frame, err := readFrame(socket)
	if err != nil {
		return err
	}
	resp, err := wire.DecodeResponse(req, 1, frame)
	must(t, err)
	n.learn(reflect.ValueOf(resp).Elem())
	return nil
}

// isUsable reports whether the inputs so far have left something worth sending requests to. They may
// unregister the broker, for one.
func (n *node) isUsable() bool {
	select {
	case <-n.broker.Done():
		return false
	default:
		return true
	}
}

func (n *node) check(t *testing.T) {
	if line := n.panics.first.Swap(nil); line != nil {
		t.Fatal(*line)
	}
	must(t, n.controller.Err())
}

func (n *node) close() error {
	return errors.Join(n.broker.Close(), n.controller.Close(), os.RemoveAll(n.dir))
}
