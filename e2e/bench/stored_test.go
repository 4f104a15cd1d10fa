package main

import (
	"errors"
	"net"
	"testing"
)

func TestStoreReadsBackEachProducersBatches(t *testing.T) {
	l, b := emptyFloorLog(t)
	server, client := net.Pipe()
	defer client.Close()
	go func() {
		defer server.Close()
		_ = answerAsFloor(newFramed(server), func(int32) (*floorLog, error) { return l, nil }) // the client fails too
	}()

	s := store{batches: b}
	for id, want := range []error{nil, nil, errWrongBatch} {
		producer := newRawProducer(&rawPartition{framed: newFramed(client)}, b, int64(id))
		err := producer.send(3, 1)
		if err == nil && want != nil {
			_, err = l.file.WriteAt([]byte("damage"), int64((s.total+3)*len(b.built[0])-len("damage")))
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := s.verify(producer); !errors.Is(err, want) {
			t.Errorf("producer %d: got %v, want %v", id, err, want)
		}
	}
}
