package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These are the last versions without tagged fields, which keeps the floor's share of the protocol small.
const (
	produceVersion = 8
	fetchVersion   = 11
)

// framed is a connection that carries Kafka's frames, with no client library between.
type framed struct {
	net.Conn
	in    *bufio.Reader
	frame []byte
}

func newFramed(conn net.Conn) *framed { return &framed{Conn: conn, in: bufio.NewReader(conn)} }

// next returns a frame without its length. It is valid until the next call.
func (f *framed) next() ([]byte, error) {
	head, err := f.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := 4 + int(binary.BigEndian.Uint32(head))
	f.frame = slices.Grow(f.frame[:0], size)[:size]
	_, err = io.ReadFull(f.in, f.frame)
	return f.frame[4:], err
}

func (f *framed) receive(response kmsg.Response) error {
	frame, err := f.next()
	if err != nil {
		return err
	}
	return response.ReadFrom(frame[4:])
}

// rawPartition is a connection to the leader of one partition.
type rawPartition struct {
	*framed
	topic     string
	partition int32
}

// dialPartition connects. The connection closes when the context ends.
func dialPartition(ctx context.Context, addr, topic string, partition int32) (*rawPartition, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return &rawPartition{newFramed(conn), topic, partition}, nil
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

func (p *rawPartition) fetchRequest(offset int64, maxBytes, maxWaitMs int32) []byte {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.partition, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.MinBytes, request.MaxWaitMillis = fetchVersion, -1, 1, maxWaitMs
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return formatter.AppendRequest(nil, request, 0)
}

// fetch returns what the partition has from an offset. It is valid until the next call.
func (p *rawPartition) fetch(offset int64, maxBytes, maxWaitMs int32) ([]byte, error) {
	if _, err := p.Write(p.fetchRequest(offset, maxBytes, maxWaitMs)); err != nil {
		return nil, err
	}
	response := kmsg.FetchResponse{Version: fetchVersion}
	if err := p.receive(&response); err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 {
		return nil, fmt.Errorf("fetching: a reply without partitions has the code %d", response.ErrorCode)
	}
	answer := response.Topics[0].Partitions[0]
	return answer.RecordBatches, kerr.ErrorForCode(answer.ErrorCode)
}

// verify fetches that many batches from the start, a megabyte at a time, and checks each.
func (p *rawPartition) verify(b *batches, count int) error { return p.verifyAfter(b, 0, count) }

// verifyAfter is verify for the batches that follow those of earlier producers.
func (p *rawPartition) verifyAfter(b *batches, earlier, count int) error {
	end := int64((earlier + count) * b.records)
	reached, err := p.checkUntil(b, int64(earlier*b.records), end, 0)
	if err == nil && reached > end {
		return fmt.Errorf("reading partition %d: %w", p.partition, errWrongBatch)
	}
	return err
}

// checkUntil checks the batches from an offset until it reaches or passes end. Its fetches begin a pause apart.
func (p *rawPartition) checkUntil(b *batches, offset, end int64, pause time.Duration) (reached int64, err error) {
	checker := batchChecker{batches: b, offset: offset, seen: map[int64]int{}}
	for due := time.Now(); checker.offset < end; due = due.Add(pause) {
		time.Sleep(time.Until(due))
		fetched, err := p.fetch(checker.offset, 1<<20, 500)
		if err == nil {
			err = checker.check(fetched)
		}
		if err != nil {
			return 0, fmt.Errorf("reading partition %d: %w", p.partition, err)
		}
	}
	return checker.offset, nil
}

// rawProducer sends built batches idempotently with acks=all, one in each request.
type rawProducer struct {
	*rawPartition
	batches  *batches
	id       int64
	requests [variants][]byte
	sent     int
}

func newRawProducer(p *rawPartition, b *batches, id int64) *rawProducer {
	producer := &rawProducer{rawPartition: p, batches: b, id: id}
	for i, batch := range b.built {
		request := kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: 60_000}
		request.Topics = []kmsg.ProduceRequestTopic{{
			Topic:      p.topic,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.partition, Records: batch}},
		}}
		producer.requests[i] = bytes.Clone(formatter.AppendRequest(nil, &request, 0))
	}
	return producer
}

// send returns once count more batches are acknowledged. It keeps up to inFlight unanswered.
func (p *rawProducer) send(count, inFlight int) error {
	response := kmsg.ProduceResponse{Version: produceVersion}
	for answered, end := p.sent, p.sent+count; answered < end; answered++ {
		for ; p.sent < min(end, answered+inFlight); p.sent++ {
			request := p.requests[p.sent%variants]
			p.batches.stamp(request[len(request)-len(p.batches.built[p.sent%variants]):], p.id, p.sent)
			if _, err := p.Write(request); err != nil {
				return err
			}
		}
		if err := p.receive(&response); err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); err != nil {
			p.sent = answered
			return fmt.Errorf("producing to partition %d: %w", p.partition, err)
		}
	}
	return nil
}
