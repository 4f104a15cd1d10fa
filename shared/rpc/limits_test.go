package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

type remoteConn struct {
	net.Conn
	address string
}

func (c remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.address)} }

// connectFrom returns nil if the connection is refused.
func (r *rig) connectFrom(address, listener string) *pipe {
	client, server := net.Pipe()
	var p *pipe
	r.hub.serve(remoteConn{server, address}, listener, func(socket net.Conn, c *Conn) Link {
		p = &pipe{Conn: client, conn: c}
		return &stream{socket: socket, conn: c}
	})
	return p
}

func (r *rig) wantRefusals(limit string, want int64) {
	r.t.Helper()
	synctest.Wait()
	got, lines := r.hub.table.stats.Refusals()[limit], strings.Count(r.log.String(), "limit="+limit+" ")
	if got != want || lines != 1 {
		r.t.Errorf("%d refusals for %s, want %d and one line:\n%s", got, limit, want, &r.log)
	}
}

func measured(t *testing.T, o ServerOptions, test func(*testing.T, *rig)) {
	inBubble(t, o, func(t *testing.T, r *rig) {
		r.hub.table.Measure()
		test(t, r)
	})
}

func TestEachConnectionLimitAdmitsExactlyItsNumber(t *testing.T) {
	const address = "127.0.0.5"
	overrides := map[netip.Addr]int{netip.MustParseAddr(address): 3}
	for _, c := range []struct {
		limit  string
		limits ConnectionLimits
	}{
		{"connections", ConnectionLimits{Total: 3}},
		{"connections_per_address", ConnectionLimits{PerAddress: 3}},
		{"connections_per_address", ConnectionLimits{PerAddress: 1, ByAddress: overrides}},
		{"connections_per_address", ConnectionLimits{PerAddress: -1, ByAddress: overrides}},
		{"connections_per_listener", ConnectionLimits{ByListener: map[string]int{"A": 3, "B": 0}}},
		{"descriptors", ConnectionLimits{ForDescriptors: 3}},
		{"connection_memory", ConnectionLimits{ForMemory: 3}},
	} {
		measured(t, ServerOptions{}, func(t *testing.T, r *rig) {
			r.hub.SetConnectionLimits(c.limits)
			first := r.connectFrom(address, "A")
			for range 6 {
				r.connectFrom(address, "A")
			}
			r.wantRefusals(c.limit, 4)
			if _ = first.Close(); !first.isClosed() || r.connectFrom(address, "A") == nil {
				t.Errorf("%s: a closed connection kept its place", c.limit)
			}
		})
	}
}

func TestOtherNodesGetInWhenClientsHaveTakenEveryPlace(t *testing.T) {
	o := ServerOptions{ExemptListener: "NODES", Connections: ConnectionLimits{Total: 1, ForDescriptors: 1}}
	inBubble(t, o, func(t *testing.T, r *rig) {
		r.connect()
		if r.connectFrom("127.0.0.1", "CLIENTS") != nil || r.connectFrom("127.0.0.1", "NODES") == nil {
			t.Error("the client got in, or the node did not")
		}
	})
}

func TestSilentConnectionGivesWayWhenTheNodeIsFull(t *testing.T) {
	inBubble(t, ServerOptions{Connections: ConnectionLimits{ForDescriptors: 2}}, func(t *testing.T, r *rig) {
		user, silent := r.connect(), r.connect()
		user.send(metadata())
		time.Sleep(silenceGrace)
		if r.connectFrom("127.0.0.1", "A") == nil || !silent.isClosed() || user.isClosed() {
			t.Error("the newcomer did not take the silent connection's place")
		}
		if r.connectFrom("127.0.0.1", "A") != nil {
			t.Error("a newcomer had no time to speak")
		}
	})
}

func TestKeepIdleClosesOnlyConnectionsThatNeverSpoke(t *testing.T) {
	inBubble(t, ServerOptions{MaxIdle: time.Minute, KeepIdle: true}, func(t *testing.T, r *rig) {
		node, silent := r.connect(), r.connect()
		node.send(produce(1))
		r.started(1)[0].NoReply()
		time.Sleep(time.Hour)
		if node.isClosed() || !silent.isClosed() {
			t.Errorf("closed: the node %v, the silent one %v", node.isClosed(), silent.isClosed())
		}
	})
}

func TestUnreadRepliesAreLimitedInTotal(t *testing.T) {
	const memoryBytes = 16 << 20
	measured(t, ServerOptions{MemoryBytes: memoryBytes}, func(t *testing.T, r *rig) {
		var pipes []*pipe
		for range 20 {
			time.Sleep(time.Millisecond)
			p := r.connect()
			p.send(metadata())
			body := NewBody()
			body.B = append(body.B, make([]byte, 1<<20)...)
			r.started(1)[0].ReplyBody(body)
			synctest.Wait()
			if pipes = append(pipes, p); r.hub.bufferedBytes.Load() > memoryBytes/4 {
				t.Fatalf("%d bytes are buffered", r.hub.bufferedBytes.Load())
			}
		}
		if !pipes[0].isClosed() || pipes[19].isClosed() || r.hub.table.stats.Refusals()["buffered_bytes"] < 16 {
			t.Errorf("the oldest must go first; refusals: %v", r.hub.table.stats.Refusals())
		}
		for _, p := range pipes {
			go func() { _, _ = io.Copy(io.Discard, p) }()
		}
		if synctest.Wait(); r.hub.bufferedBytes.Load() != 0 {
			t.Errorf("%d bytes are still counted", r.hub.bufferedBytes.Load())
		}
	})
}

func TestTricklingFrameLosesItsMemoryButASteadyOneKeepsIt(t *testing.T) {
	measured(t, ServerOptions{QueuedMaxBytes: 1}, func(t *testing.T, r *rig) {
		request := produce(1 << 20)
		steady, trickling := r.connect(), r.connect()
		steady.send(request[:100_000])
		trickling.send(request[:10_000])
		for at := 100_000; at < len(request); at += 10_000 {
			time.Sleep(time.Second / 4)
			steady.send(request[at:min(at+10_000, len(request))])
		}
		r.started(1)[0].NoReply()
		r.connect().send(request)
		for at := range 2 * int(paceInterval/time.Second) {
			trickling.send(request[10_000+at:][:1])
			time.Sleep(time.Second)
		}
		r.started(1)
		r.wantRefusals("slow_request", 1)
	})
}

func TestLargeFramesLeaveRoomForOrdinaryOnes(t *testing.T) {
	inBubble(t, ServerOptions{QueuedMaxBytes: 8 << 20}, func(_ *testing.T, r *rig) {
		start := produce(100_000)
		binary.BigEndian.PutUint32(start, 100<<20)
		for range 40 {
			r.connect().send(start)
		}
		r.connect().send(produce(1 << 20))
		r.started(1)
	})
}

func manyTopics(n int) []byte {
	topics := make([]kmsg.MetadataRequestTopic, n)
	for i := range topics {
		topics[i].Topic = new("")
	}
	return frame(&kmsg.MetadataRequest{Version: 4, Topics: topics})
}

func TestDecodedElementsAreLimitedForEachRequestAndInTotal(t *testing.T) {
	measured(t, ServerOptions{MemoryBytes: 16 << 20, ExemptListener: "NODES"}, func(_ *testing.T, r *rig) {
		r.connect().send(manyTopics(r.hub.maxElements + 1))
		r.wantRefusals("request_elements", 1)
		for range 2 {
			r.connect().send(manyTopics(r.hub.maxElements - 1000))
		}
		leaving := r.connect()
		leaving.send(manyTopics(r.hub.maxElements - 1000))
		_ = leaving.Close()
		held := r.started(2) // the budget and the overdraft
		r.connectFrom("127.0.0.1", "NODES").send(manyTopics(5000))
		r.started(1)
		held[0].NoReply()
		r.started(1)
	})
}

func TestThrottledConnectionIsToldAtOnceAndThenMuted(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(produce(1))
		call := r.started(1)[0]
		call.Throttle(time.Minute)
		var meteredBytes int
		call.Meter = func(sizeBytes int) { meteredBytes = sizeBytes }
		answer(call)
		reply := make([]byte, 100)
		n, readErr := p.Read(reply)
		resp, err := wire.DecodeResponse(&kmsg.ProduceRequest{Version: 9}, 1, reply[4:n])
		if err = errors.Join(readErr, err); err != nil {
			t.Fatal(err)
		}
		if got := resp.(*kmsg.ProduceResponse).ThrottleMillis; got != 60_000 || meteredBytes != n {
			t.Errorf("told to wait %d ms; %d of %d bytes metered", got, meteredBytes, n)
		}

		p.send(bytes.Repeat(produce(1<<20), 2))
		time.Sleep(time.Minute - time.Millisecond)
		if r.started(0); r.hub.bulk.free() != defaultQueuedMaxBytes {
			t.Error("a muted connection holds some of the budget")
		}
		time.Sleep(time.Millisecond)
		r.started(1)[0].NoReply()
		r.started(1)
	})
}

func TestLongThrottleDoesNotKeepADeadConnection(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(produce(1), produce(1))
		call := r.started(1)[0]
		call.Throttle(time.Hour)
		call.NoReply()
		_ = p.Close()
		time.Sleep(lingerTimeout)
		if r.started(0); !p.isClosed() {
			t.Error("still open")
		}
	})
}

func TestPeerThatHasGoneLeavesLittleWorkBehind(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(bytes.Repeat(metadata(), 100))
		_ = p.Close()
		for range 1 + maxUnheardCalls {
			answer(r.started(1)[0])
		}
		if synctest.Wait(); len(r.calls) > 0 { // it may have started before the first reply failed
			answer(<-r.calls)
		}
		if r.started(0); !p.isClosed() {
			t.Error("still open")
		}
	})
}

func (b *budget) free() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.freeBytes
}
