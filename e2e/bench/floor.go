package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"sort"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// floorServer is a running floor: a server that only receives, checksums and appends, or only calls sendfile. It
// answers rawPartition's requests, one connection to a partition at a time, and trusts them.
type floorServer struct {
	*cluster.Process
	addr, dir string
}

func startFloor(ctx context.Context, parent string) (*floorServer, error) {
	dir, err := os.MkdirTemp(parent, "klamm-floor-")
	if err != nil {
		return nil, err
	}
	process, err := startChild(ctx, floorChild, dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &floorServer{process, strings.TrimSpace(process.Output()), dir}, nil
}

func (f *floorServer) close() error { return errors.Join(f.Kill(), os.RemoveAll(f.dir)) }

// floorLog is one partition's file, and where each batch starts in it.
type floorLog struct {
	file               *os.File
	offsets, positions []int64 // the last entries are the log's end
}

// serveFloor prints its address and serves until it is killed.
func serveFloor(args []string) error {
	dir := args[0]
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	var logs sync.Map
	open := func(partition int32) (*floorLog, error) {
		if known, ok := logs.Load(partition); ok {
			return known.(*floorLog), nil
		}
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(partition)))
		l := &floorLog{file, []int64{0}, []int64{0}}
		logs.Store(partition, l)
		return l, err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if err := answerAsFloor(newFramed(conn), open); !errors.Is(err, io.EOF) {
				log.Print(err)
			}
		}()
	}
}

func answerAsFloor(conn *framed, open func(partition int32) (*floorLog, error)) error {
	produce, fetch := kmsg.ProduceRequest{Version: produceVersion}, kmsg.FetchRequest{Version: fetchVersion}
	for {
		frame, err := conn.next()
		if err != nil {
			return err
		}
		const clientIDAt = 8
		body := frame[clientIDAt+2+int(binary.BigEndian.Uint16(frame[clientIDAt:])):]
		var l *floorLog
		if kmsg.Key(binary.BigEndian.Uint16(frame)) == kmsg.Produce {
			if err = produce.ReadFrom(body); err == nil {
				l, err = open(produce.Topics[0].Partitions[0].Partition)
			}
			if err == nil {
				err = l.append(conn, produce.Topics[0].Partitions[0].Records)
			}
		} else {
			if err = fetch.ReadFrom(body); err == nil {
				l, err = open(fetch.Topics[0].Partitions[0].Partition)
			}
			if err == nil {
				err = l.send(conn.Conn, fetch.Topics[0].Partitions[0])
			}
		}
		if err != nil {
			return err
		}
	}
}

// The floor's replies never differ, but for the length of a fetch's records, which come last.
var (
	floorProduced = framedReply(&kmsg.ProduceResponse{Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{
		{Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)},
	}})
	floorFetched = framedReply(&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{
		{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)},
	}})
)

func framedReply(response kmsg.Response) []byte {
	reply := response.AppendTo(make([]byte, 8))
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	return reply
}

func (l *floorLog) append(conn io.Writer, batch []byte) error {
	if crc32.Checksum(batch[attributesAt:], castagnoli) != binary.BigEndian.Uint32(batch[crcAt:]) {
		return errWrongBatch
	}
	offset, position := l.offsets[len(l.offsets)-1], l.positions[len(l.positions)-1]
	binary.BigEndian.PutUint64(batch, uint64(offset))
	if _, err := l.file.WriteAt(batch, position); err != nil {
		return err
	}
	l.offsets = append(l.offsets, offset+int64(binary.BigEndian.Uint32(batch[recordsAt-4:])))
	l.positions = append(l.positions, position+int64(len(batch)))
	_, err := conn.Write(floorProduced)
	return err
}

func (l *floorLog) send(conn net.Conn, wanted kmsg.FetchRequestTopicPartition) error {
	first := sort.Search(len(l.offsets), func(i int) bool { return l.offsets[i] >= wanted.FetchOffset })
	start := l.positions[first]
	// Like Klamm it sends whole batches, and at least one.
	ends := l.positions[first+1:]
	count := sort.Search(len(ends), func(i int) bool { return i > 0 && ends[i]-start > int64(wanted.PartitionMaxBytes) })
	size := l.positions[first+count] - start
	reply := append([]byte(nil), floorFetched...)
	binary.BigEndian.PutUint32(reply, uint32(int64(len(reply)-4)+size))
	binary.BigEndian.PutUint32(reply[len(reply)-4:], uint32(size))
	if _, err := conn.Write(reply); err != nil {
		return err
	}
	if _, err := l.file.Seek(start, io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(conn, l.file, size) // by sendfile
	return err
}
