package limits

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/wire"
)

func produceRequest(acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: targetTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func zeros(codec batch.Codec, records, recordBytes int) batch.Batch {
	b, value := batch.Builder{Codec: codec}, make([]byte, recordBytes)
	for range records {
		b.Append(time.Now().UnixMilli(), nil, value)
	}
	return b.Finish()
}

func ask(socket net.Conn, req kmsg.Request) (kmsg.Response, error) {
	if _, err := socket.Write(frame(req)); err != nil {
		return nil, err
	}
	var sizeBytes uint32
	if err := binary.Read(socket, binary.BigEndian, &sizeBytes); err != nil {
		return nil, err
	}
	reply := make([]byte, sizeBytes)
	if _, err := io.ReadFull(socket, reply); err != nil {
		return nil, err
	}
	return wire.DecodeResponse(req, 1, reply)
}

// pour writes data again and again, until the connection ends.
func (b *broker) pour(data []byte) {
	socket := b.dial()
	b.background.Go(func() {
		for {
			if _, err := socket.Write(data); err != nil {
				return
			}
		}
	})
}

func TestFiveThousandIdleConnections(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		const connections = 5000
		for range connections {
			_, err := ask(b.dial(), new(kmsg.ApiVersionsRequest))
			must(t, err)
		}
		if open := b.metric(openConnections); open < connections {
			t.Errorf("only %d connections are open", open)
		}
	})
}

func neverRead(connections int) func(*testing.T, *broker) {
	return func(_ *testing.T, b *broker) {
		b.rollSegments()
		fetch, all := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		all.PartitionMaxBytes = 50 << 20
		fetch.Version = 12
		fetch.Topics = []kmsg.FetchRequestTopic{
			{Topic: targetTopic, Partitions: []kmsg.FetchRequestTopicPartition{all}},
		}
		// The first is answered from files, the second from memory.
		requests := [][]byte{frame(fetch), frame(&kmsg.DescribeConfigsRequest{
			Version: 4, IncludeSynonyms: true, IncludeDocumentation: true,
			Resources: []kmsg.DescribeConfigsRequestResource{
				{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "0"},
			},
		})}
		for i := range connections {
			b.pour(bytes.Repeat(requests[i%2], 1000))
		}
	}
}

func TestClientThatNeverReads(t *testing.T) {
	survive(t, quick, 0, neverRead(2))
}

func TestManyClientsThatNeverRead(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		neverRead(1000)(t, b)
		b.awaitRefusal("buffered_bytes")
	})
}

func TestFloodWithoutAcks(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		const connections, requests, recordBytes = 32, 68, 1_000_000 // over 2 GiB
		request := frame(produceRequest(0, zeros(batch.None, 1, recordBytes)))
		var senders errgroup.Group
		for range connections {
			socket := b.dial()
			senders.Go(func() error {
				for range requests {
					if _, err := socket.Write(request); err != nil {
						return err
					}
				}
				_, err := ask(socket, new(kmsg.ApiVersionsRequest)) // answered after all that
				return err
			})
		}
		must(t, senders.Wait())
		ends, err := kadm.NewClient(b.client()).ListEndOffsets(b.ctx, targetTopic)
		must(t, err)
		if stored := ends[targetTopic][0].Offset; stored != connections*requests {
			t.Errorf("%d of %d records were stored", stored, connections*requests)
		}
	})
}

// Some send a few bytes of what they claim, and some nearly all of it.
func TestFramesThatClaimAHundredMegabytesAndTrickle(t *testing.T) {
	survive(t, slow, 0, func(_ *testing.T, b *broker) {
		const claimedBytes = 100_000_000
		request := append(frame(produceRequest(1, nil)), make([]byte, claimedBytes)...)
		binary.BigEndian.PutUint32(request, claimedBytes)
		starts := slices.Concat(slices.Repeat([]int{99_000_000, 40_000_000}, 3),
			slices.Repeat([]int{100, 20_000, 600_000}, 100))
		for _, startBytes := range starts {
			socket := b.dial()
			b.background.Go(func() {
				_, err := socket.Write(request[:startBytes])
				for every := time.Tick(100 * time.Millisecond); err == nil; <-every {
					_, err = socket.Write([]byte{0})
				}
			})
		}
		b.await("several are closed", func() bool {
			return b.metric(`klamm_limit_refusals_total{limit="slow_request",role="broker"}`) >= 6
		})
		b.awaitRefusal("slow_request")
	})
}

func TestDecompressionBombs(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		// Snappy and LZ4 cannot shrink so much into the default largest batch.
		_, err := kadm.NewClient(b.client()).AlterTopicConfigs(b.ctx,
			[]kadm.AlterConfig{{Name: "max.message.bytes", Value: new("20000000")}}, targetTopic)
		must(t, err)
		var senders errgroup.Group
		for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
			req := produceRequest(1, zeros(codec, 1, 300<<20))
			for range 8 {
				socket := b.dial()
				senders.Go(func() error {
					resp, err := ask(socket, req)
					if err != nil {
						return err
					}
					result := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
					if result.ErrorCode != kerr.MessageTooLarge.Code ||
						!strings.Contains(*result.ErrorMessage, "decompresses to more than") {
						t.Errorf("%v: %+v", codec, result)
					}
					return nil
				})
			}
		}
		must(t, senders.Wait())
	})
}

// A block of Snappy is decoded whole, so only the largest batch bounds its memory.
func TestBareSnappyBlocksOfTheLargestSize(t *testing.T) {
	bomb := bareSnappy(zeros(batch.None, 1, 19<<20))
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		var senders errgroup.Group
		for range 32 {
			socket := b.dial()
			senders.Go(func() error {
				resp, err := ask(socket, produceRequest(1, bomb))
				if err != nil {
					return err
				}
				return kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
			})
		}
		must(t, senders.Wait())
	})
}

// bareSnappy compresses a batch's records as one block, as clients other than Java's do.
func bareSnappy(plain batch.Batch) batch.Batch {
	const lengthAt, crcAt, attributesAt = 8, 17, 21
	b := slices.Concat(plain[:batch.HeaderSize], s2.EncodeSnappy(nil, plain[batch.HeaderSize:]))
	b[attributesAt+1] |= byte(batch.Snappy)
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-lengthAt-4))
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func TestRequestsMadeOfTinyElements(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		for _, topics := range []int{120_000, 1_000_000} { // below the limit, and above
			fetch := kmsg.NewPtrFetchRequest()
			fetch.Version, fetch.Topics = 12, make([]kmsg.FetchRequestTopic, topics)
			metadata := &kmsg.MetadataRequest{
				Version: 9, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, topics),
			}
			produce := &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, topics)}
			var senders errgroup.Group
			for _, req := range slices.Repeat([]kmsg.Request{fetch, metadata, produce}, 20) {
				socket := b.dial()
				senders.Go(func() error {
					if _, err := ask(socket, req); (err == nil) != (topics < 1_000_000) {
						t.Errorf("%T of %d topics: %v", req, topics, err)
					}
					return nil
				})
			}
			must(t, senders.Wait())
		}
		b.awaitRefusal("request_elements")
	})
}

func (b *broker) crowd(connections int) {
	for range connections {
		if secured, ok := b.dial().(*tls.Conn); ok {
			b.background.Go(func() { _ = secured.Handshake() }) // most are refused
		}
	}
}

// rollSegments writes more than a segment, for which the broker needs new files.
func (b *broker) rollSegments() {
	client := b.client()
	for range 40 {
		record := &kgo.Record{Topic: targetTopic, Value: make([]byte, 900_000)}
		must(b.t, client.ProduceSync(b.ctx, record).FirstErr())
	}
}

func TestMoreConnectionsThanDescriptors(t *testing.T) {
	survive(t, slow, 512, func(t *testing.T, b *broker) {
		b.crowd(1500)
		b.awaitRefusal("descriptors")
		b.rollSegments()
		if strings.Contains(b.Log(), "too many open files") {
			t.Error("the broker let clients take its last descriptor")
		}
	})
}

// The broker's plans rest on the limit that it started with, so here accepting really fails.
func TestDescriptorsRunOutUnforeseen(t *testing.T) {
	survive(t, slow, 0, func(t *testing.T, b *broker) {
		must(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 300, Max: 300}, nil))
		b.crowd(1000)
		must(t, b.Process().WaitOutput(b.ctx, "too many open files"))
		b.rollSegments()
	})
}
