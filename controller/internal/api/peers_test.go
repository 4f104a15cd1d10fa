package api

import (
	"log/slog"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func TestBacklogForASlowVoterTakesOneRoundTripAndKeepsItsOrder(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	calls, logger := make(chan *rpc.Call, 1), slog.New(slog.DiscardHandler)
	defer rpc.Serve(listener, "CONTROLLER", rpc.NewTable(rpc.API{
		New:    func() kmsg.Request { return new(wire.PeerRequest) },
		Handle: func(call *rpc.Call) { calls <- call },
	}), rpc.ServerOptions{Logger: logger}).Close()
	peers := NewPeers(1, []config.Voter{{ID: 2, Addr: listener.Addr().String()}}, nil, logger)
	defer peers.Close()

	sent := byte(0)
	send := func(clusterID string, count, sizeBytes int) {
		for range count {
			message := slices.Repeat([]byte{sent}, sizeBytes)
			peers.Send(core.Send{To: 2, Request: &wire.PeerRequest{ClusterID: clusterID, Raft: [][]byte{message}}})
			sent++
		}
	}
	send("", 1, 1)
	call := <-calls // unanswered, so the rest queues up
	send("", 100, 1)
	send("founded", 50, 1)
	send("founded", 2, maxMergedBytes*2/3)

	var counts []int
	for received := byte(0); ; call = <-calls {
		messages := call.Request.(*wire.PeerRequest).Raft
		for _, message := range messages {
			if message[0] != received {
				t.Fatalf("got message %d in place of %d", message[0], received)
			}
			received++
		}
		counts = append(counts, len(messages))
		call.Reply(new(wire.PeerResponse))
		if received == sent {
			break
		}
	}
	if want := []int{1, 100, 51, 1}; !slices.Equal(counts, want) {
		t.Errorf("requests held %v messages, want %v", counts, want)
	}
	if queued := peers.links[2].queuedBytes.Load(); queued != 0 {
		t.Errorf("%d bytes still count as queued", queued)
	}
}
