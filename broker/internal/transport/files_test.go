package transport_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/shared/rpc"
)

func TestSplicedRangesArriveInPlace(t *testing.T) {
	sizes := []int{0, 1, 1000, 32<<10 - 1, 32 << 10, 300_000}
	onBothDrivers(t, func(t *testing.T, d driver) {
		file := newStoredFile(t, 1<<20)
		s, calls := d.park(t, rpc.ServerOptions{SendBufferBytes: 64 << 10})
		p, random := s.dial(), rand.New(rand.NewPCG(1, 2))
		for i := range 60 {
			body, want := rpc.NewBody(), []byte{}
			for range random.IntN(10) {
				off, size := random.IntN(500_000), sizes[random.IntN(len(sizes))]
				want = append(want, file.data[off:off+size]...)
				if random.IntN(3) == 0 {
					body.B = append(body.B, file.data[off:off+size]...)
				} else {
					body.Splice(file.section(off, size))
				}
			}
			p.send(metadata(i))
			await(t, calls).ReplyBody(body)
			if !bytes.Equal(p.expect(i), want) {
				t.Fatalf("response %d is damaged", i)
			}
		}
	})
}

func TestFullSocketNeitherCopiesARangeNorBlocksItsLoop(t *testing.T) {
	file := newStoredFile(t, 8<<20)
	replied := make(chan struct{})
	s := loops.serve(t, rpc.ServerOptions{SendBufferBytes: 64 << 10}, func(call *rpc.Call) {
		if call.Request.Key() != 0 {
			answer(call)
			return
		}
		file.answer(call, len(file.data))
		close(replied)
	})
	slow := s.dial()
	slow.send(produce(1, nil))
	await(t, replied)
	for range 2 { // one connection on each loop
		other := s.dial()
		other.send(metadata(2))
		other.expect(2)
	}
	if !bytes.Equal(slow.expect(1), file.data) {
		t.Error("the response is damaged")
	}
	if n := file.copiedBytes.Load(); n != 0 {
		t.Errorf("%d bytes went through user space", n)
	}
}

func TestTruncatedRangeClosesTheConnection(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		file := newStoredFile(t, 500)
		s, calls := d.park(t, rpc.ServerOptions{})
		for _, sizeBytes := range []int{1000, 1 << 20} {
			p := s.dial()
			p.send(metadata(1))
			file.answer(await(t, calls), sizeBytes)
			if got, err := io.ReadAll(p); len(got) > 8+500 || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("read %d bytes and %v", len(got), err)
			}
			if line := await(t, s.lines); !strings.Contains(line, "only 500 of") {
				t.Errorf("logged: %s", line)
			}
		}
	})
}

// The file's own clean-up checks the ranges.
func TestUnsentRangesAreReleased(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		file := newStoredFile(t, 8<<20)
		s, calls := d.park(t, rpc.ServerOptions{SendBufferBytes: 64 << 10})
		for _, peerLeaves := range []bool{true, false} {
			p := s.dial()
			p.send(produce(1, nil), produce(2, nil), produce(3, nil))
			var started [3]*rpc.Call
			for i := range started {
				started[i] = await(t, calls)
				started[i].Release()
			}
			file.answer(started[0], len(file.data))
			file.answer(started[2], len(file.data))
			if peerLeaves {
				must(t, p.Close())
			} else {
				s.close() // the peer never reads
			}
			await(t, started[1].Session.Done())
			file.answer(started[1], len(file.data))
		}
	})
}
