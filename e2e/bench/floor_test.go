package main

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// emptyFloorLog also returns batches to fill it with.
func emptyFloorLog(t *testing.T) (*floorLog, *batches) {
	b, batchesErr := newBatches(1000, kgo.NoCompression())
	file, fileErr := os.Create(filepath.Join(t.TempDir(), "0"))
	if batchesErr != nil || fileErr != nil {
		t.Fatal(batchesErr, fileErr)
	}
	t.Cleanup(func() { _ = file.Close() })
	return &floorLog{file, []int64{0}, []int64{0}}, b
}

// Bytes that the reader throws away would raise the floor.
func TestFloorSendsOnlyWholeBatches(t *testing.T) {
	l, b := emptyFloorLog(t)
	for number := range variants {
		batch := bytes.Clone(b.built[number])
		b.stamp(batch, 0, number)
		if err := l.append(io.Discard, batch); err != nil {
			t.Fatal(err)
		}
	}
	size := len(b.built[0])
	for _, c := range []struct{ first, maxBytes, want int }{
		{0, size + size/2, 1}, {1, 2 * size, 2}, {1, 1, 1}, {2, 9 * size, 2}, {variants, size, 0},
	} {
		server, client := net.Pipe()
		sent := make(chan error, 1)
		go func() {
			defer server.Close()
			sent <- l.send(server, kmsg.FetchRequestTopicPartition{
				FetchOffset: int64(c.first * b.records), PartitionMaxBytes: int32(c.maxBytes),
			})
		}()
		reply, err := io.ReadAll(client)
		if sendErr := <-sent; err != nil || sendErr != nil {
			t.Fatal(err, sendErr)
		}
		if got := len(reply) - len(floorFetched); got != c.want*size {
			t.Errorf("from batch %d within %d bytes it sent %d, want %d", c.first, c.maxBytes, got, c.want*size)
		}
	}
}
