package rpc

import (
	"bytes"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// recorder is a Link that takes every byte at once.
type recorder struct {
	stream
	written []byte
}

func (r *recorder) Write(p []byte, _ bool) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}

func (*recorder) StartReading() {}

// converse feeds input to a new connection in chunks and returns all that it answers.
func converse(t *testing.T, input []byte, chunkBytes int) []byte {
	hub, link := NewHub(testTable(answer), ServerOptions{}), new(recorder)
	_, socket := net.Pipe()
	hub.serve(socket, "TEST", func(socket net.Conn, c *Conn) Link {
		link.stream = stream{socket: socket, conn: c}
		return link
	})
	for chunk := range slices.Chunk(input, chunkBytes) {
		link.conn.Feed(chunk, nil)
	}
	link.conn.EndInput()
	hub.open.Wait()
	if hub.bulk.freeBytes != defaultQueuedMaxBytes || hub.reserved.freeBytes != hub.reserved.sizeBytes {
		t.Errorf("budgets left at %d and %d", hub.bulk.freeBytes, hub.reserved.freeBytes)
	}
	return link.written
}

// However its input is cut up, a connection gives the same answers, closes, and returns its memory.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(metadata(), produce(5000), frame(&kmsg.ApiVersionsRequest{Version: 9})), uint8(0))
	f.Add(slices.Concat(produce(10), produce(5000)[:4500]), uint8(6))
	f.Add(slices.Concat(bytes.Repeat(metadata(), maxCalls+1), []byte("GET /")), uint8(200))
	f.Fuzz(func(t *testing.T, input []byte, chunkBytes uint8) {
		whole, pieces := converse(t, input, len(input)+1), converse(t, input, int(chunkBytes)+1)
		if !bytes.Equal(whole, pieces) {
			t.Errorf("answers differ:\n%x\n%x", whole, pieces)
		}
	})
}
