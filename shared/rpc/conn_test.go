package rpc

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// These tests run over unbuffered pipes in a synctest bubble, where they can tell that something has not
// happened and let minutes pass. The broker's transport package tests both drivers on real sockets.

func testTable(handle func(*Call)) *Table {
	return NewTable(API{
		New:        func() kmsg.Request { return kmsg.NewPtrProduceRequest() },
		MinVersion: 3, MaxVersion: 13, AdvertiseFromZero: true,
		MaxBytes: 1 << 30, Overlap: true, Bulk: true, Handle: handle,
	}, API{
		New:        func() kmsg.Request { return kmsg.NewPtrMetadataRequest() },
		MinVersion: 1, MaxVersion: 12, Handle: handle,
	})
}

type rig struct {
	t     *testing.T
	hub   *Hub
	calls chan *Call
	log   bytes.Buffer
}

func inBubble(t *testing.T, o ServerOptions, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, calls: make(chan *Call, 1000)}
		o.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
		r.hub = NewHub(testTable(func(call *Call) { r.calls <- call }), o)
		defer r.hub.Close()
		test(t, r)
	})
}

// started checks that exactly want calls have started since it was last called.
func (r *rig) started(want int) []*Call {
	r.t.Helper()
	synctest.Wait()
	if len(r.calls) != want {
		r.t.Fatalf("%d calls started, want %d", len(r.calls), want)
	}
	calls := make([]*Call, want)
	for i := range calls {
		calls[i] = <-r.calls
	}
	return calls
}

type pipe struct {
	net.Conn
	conn   *Conn
	writes atomic.Int64 // by the server
}

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func (r *rig) connect() *pipe {
	client, server := net.Pipe()
	p := &pipe{Conn: client}
	r.hub.serve(countingConn{server, &p.writes}, "TEST", func(socket net.Conn, c *Conn) Link {
		p.conn = c
		return &stream{socket: socket, conn: c}
	})
	return p
}

// send writes in the background and returns how many bytes the server takes before it blocks.
func (p *pipe) send(frames ...[]byte) int {
	var sent atomic.Int64
	go func() {
		for data := bytes.Join(frames, nil); len(data) > 0; {
			n, err := p.Write(data[:min(len(data), streamReadBytes)])
			if err != nil {
				return
			}
			sent.Add(int64(n))
			data = data[n:]
		}
	}()
	synctest.Wait()
	return int(sent.Load())
}

func (p *pipe) isClosed() bool {
	synctest.Wait()
	p.conn.mu.Lock()
	defer p.conn.mu.Unlock()
	return p.conn.closed
}

func frame(req kmsg.Request) []byte {
	data := wire.AppendRequest(make([]byte, 4), req, 1, "test")
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	return data
}

func metadata() []byte { return frame(&kmsg.MetadataRequest{Version: 4}) }

func produce(sizeBytes int) []byte {
	return frame(&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{
		{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, sizeBytes)}}},
	}})
}

func answer(call *Call) { call.Reply(call.Request.ResponseKind()) }

func TestOnlyOverlapCallsStartBeforeEarlierOnesReply(t *testing.T) {
	inBubble(t, ServerOptions{}, func(_ *testing.T, r *rig) {
		r.connect().send(produce(1), produce(1), metadata(), produce(1))
		first := r.started(1)[0]
		first.Release()
		second := r.started(1)[0]
		answer(second)
		r.started(0)
		answer(first)
		answer(r.started(1)[0])
		r.started(1)
	})
}

func TestPipelinedRepliesShareOneWrite(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		go func() { _, _ = io.Copy(io.Discard, p) }()
		p.send(bytes.Repeat(frame(&kmsg.ApiVersionsRequest{}), 50))
		if n := p.writes.Load(); n != 1 {
			t.Errorf("%d writes", n)
		}
	})
}

func TestCallsInFlightAreLimited(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		if n := r.connect().send(bytes.Repeat(produce(1), 20_000)); n > 2*readAheadBytes {
			t.Errorf("the server took %d bytes", n)
		}
		for range maxCalls {
			r.started(1)[0].Release()
		}
		r.started(0)
	})
}

func TestOneConnectionHoldsLimitedBytes(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		if n := r.connect().send(bytes.Repeat(produce(1<<20), 20)); n > maxHeldBytes+2<<20 {
			t.Errorf("the server took %d bytes", n)
		}
		for range 20 {
			r.started(1)[0].NoReply()
		}
	})
}

func TestPeerThatDoesNotReadStopsItsOwnCalls(t *testing.T) {
	inBubble(t, ServerOptions{MaxIdle: time.Minute}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(metadata(), metadata())
		body := NewBody()
		body.B = append(body.B, make([]byte, maxUnsentBytes)...)
		r.started(1)[0].ReplyBody(body)
		r.started(0)
		time.Sleep(time.Minute)
		if !p.isClosed() {
			t.Error("it is kept beyond the idle limit")
		}
	})
}

func TestExhaustedBudgetHoldsBackOnlyBulkRequests(t *testing.T) {
	inBubble(t, ServerOptions{QueuedMaxBytes: 1 << 20}, func(_ *testing.T, r *rig) {
		for range 4 {
			r.connect().send(produce(900_000))
		}
		held := r.started(2) // the budget and the overdraft
		name := strings.Repeat("t", 30_000)
		topics := make([]kmsg.MetadataRequestTopic, 10)
		for i := range topics {
			topics[i].Topic = &name
		}
		r.connect().send(frame(&kmsg.MetadataRequest{Version: 4, Topics: topics}))
		r.started(1)
		held[0].Release()
		r.started(1)
		held[1].NoReply()
		r.started(1)
	})
}

func TestClaimedSizeReservesNothing(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		start := produce(1000)
		binary.BigEndian.PutUint32(start, 100<<20)
		p := r.connect()
		p.send(start)
		if held := defaultQueuedMaxBytes - r.hub.bulk.free(); held > 32*len(start) {
			t.Errorf("%d bytes of a frame hold %d", len(start), held)
		}
		_ = p.Close()
		if !p.isClosed() || r.hub.bulk.free() != defaultQueuedMaxBytes {
			t.Error("the budget did not get its bytes back")
		}
	})
}

func TestHalfReadFramesCannotDeadlockTheBudget(t *testing.T) {
	inBubble(t, ServerOptions{QueuedMaxBytes: 400 << 10}, func(_ *testing.T, r *rig) {
		request := produce(5 << 20)
		pipes := []*pipe{r.connect(), r.connect()}
		for _, p := range pipes {
			p.send(request[:100<<10])
		}
		for _, p := range pipes {
			p.send(request[100<<10:])
		}
		for range pipes {
			r.started(1)[0].NoReply()
		}
	})
}

func TestStalledFrameIsDroppedOnlyWhenOthersWait(t *testing.T) {
	inBubble(t, ServerOptions{QueuedMaxBytes: 1}, func(t *testing.T, r *rig) {
		slow := r.connect()
		slow.send(produce(1 << 20)[:100_000])
		time.Sleep(2 * stallTimeout)
		if slow.isClosed() {
			t.Fatal("dropped although it held nobody up")
		}
		r.connect().send(produce(1 << 20))
		r.started(0)
		time.Sleep(stallTimeout)
		r.started(1)
		if !slow.isClosed() || !strings.Contains(r.log.String(), "stalled") {
			t.Errorf("still open, or logged: %s", &r.log)
		}
	})
}

func TestWaitingForAReplyIsNotIdle(t *testing.T) {
	inBubble(t, ServerOptions{MaxIdle: time.Minute}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(produce(1))
		time.Sleep(time.Hour)
		if p.isClosed() {
			t.Fatal("closed under a parked call")
		}
		r.started(1)[0].NoReply()
		time.Sleep(time.Minute)
		if !p.isClosed() || r.log.Len() > 0 {
			t.Errorf("still open, or logged: %s", &r.log)
		}
	})
}

func TestUnansweredCallDoesNotKeepADeadConnection(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(metadata())
		_ = p.Close()
		time.Sleep(lingerTimeout)
		if !p.isClosed() {
			t.Error("still open")
		}
	})
}

func TestOnAbandonRunsOnlyForUnansweredCalls(t *testing.T) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		p := r.connect()
		p.send(produce(1), produce(100_000))
		answered := r.started(1)[0]
		answered.OnAbandon(func() { t.Error("ran after the call ended") })
		answered.NoReply()
		late := r.started(1)[0]
		_ = p.Close()
		<-late.Session.Done()
		ran := false
		late.OnAbandon(func() { ran = true })
		if !p.isClosed() || !ran || r.hub.bulk.free() != defaultQueuedMaxBytes {
			t.Errorf("ran: %v; free bytes: %d", ran, r.hub.bulk.free())
		}
	})
}
