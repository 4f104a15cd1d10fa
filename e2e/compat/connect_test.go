package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

// readCommitted returns a topic's committed records up to its present end, by partition.
func (f *fixture) readCommitted(topic string) map[int32][]*kgo.Record {
	f.t.Helper()
	ends, err := f.admin.ListCommittedOffsets(f.ctx, topic)
	f.must(err)
	f.must(ends.Error())
	reader := f.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer reader.Close()
	records, next := map[int32][]*kgo.Record{}, map[int32]int64{}
	for partition, end := range ends[topic] {
		for next[partition] < end.Offset {
			fetches := reader.PollFetches(f.ctx)
			f.must(fetches.Err())
			for record := range fetches.RecordsAll() {
				if next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() {
					records[record.Partition] = append(records[record.Partition], record)
				}
			}
		}
	}
	return records
}

// connect starts one of Connect's programs. A failed test shows its output.
func (f *fixture) connect(class, properties string) *cluster.Process {
	f.t.Helper()
	jars, err := kafkadist.ConnectClasspath(f.ctx)
	f.must(err)
	withConnect := *f
	withConnect.classpath = jars
	process := f.spawn(withConnect.java("org.apache.kafka.connect."+class, properties))
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("%s:\n%s", class, process.Output())
		}
	})
	return process
}

// terminate ends a JVM as its operator would.
func (f *fixture) terminate(process *cluster.Process) {
	f.t.Helper()
	f.must(process.Signal(syscall.SIGTERM))
	_, err := process.Wait(f.ctx)
	f.must(err)
}

// putConnector configures a connector, once the worker at addr is ready for it.
func (f *fixture) putConnector(addr, name string, config map[string]string) {
	f.t.Helper()
	body, err := json.Marshal(config)
	f.must(err)
	f.eventually(func() error {
		url := "http://" + addr + "/connectors/" + name + "/config"
		request, err := http.NewRequestWithContext(f.ctx, http.MethodPut, url, bytes.NewReader(body))
		f.must(err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if text, _ := io.ReadAll(response.Body); response.StatusCode >= 300 {
			return fmt.Errorf("%s: %s", response.Status, text)
		}
		return nil
	})
}

func TestConnectCopiesAFileAndResumesAfterARestart(t *testing.T) {
	skipInSmoke(t)
	f := start(t, replicated())
	f.createTopic("file", 1)
	port, err := f.ReservePort()
	f.must(err)
	properties := f.inputFile(fmt.Sprintf(`
		bootstrap.servers=%s
		listeners=http://%s
		group.id=connect
		config.storage.topic=connect-configs
		offset.storage.topic=connect-offsets
		status.storage.topic=connect-status
		key.converter=org.apache.kafka.connect.storage.StringConverter
		value.converter=org.apache.kafka.connect.storage.StringConverter
		exactly.once.source.support=enabled
		offset.flush.interval.ms=500
		plugin.discovery=service_load
	`, f.bootstrap(), port.Addr()))

	source, sink := filepath.Join(t.TempDir(), "source"), filepath.Join(t.TempDir(), "sink")
	file, err := os.Create(source)
	f.must(err)
	defer file.Close()
	var written []string
	// The connector counts characters but skips bytes, so it resumes in the right place only in ASCII.
	extend := func() {
		for range 2000 {
			written = append(written, fmt.Sprint("line ", len(written)))
			_, err := fmt.Fprintln(file, written[len(written)-1])
			f.must(err)
		}
	}
	awaitCopy := func() {
		f.eventually(func() error {
			copied, err := os.ReadFile(sink)
			if count := bytes.Count(copied, []byte("\n")); count < len(written) {
				return fmt.Errorf("%d of %d lines were copied (%w)", count, len(written), err)
			}
			if !slices.Equal(lines(string(copied)), written) {
				t.Fatalf("the sink's file differs from the source's:\n%s", copied)
			}
			return nil
		})
	}

	extend()
	worker := f.connect("cli.ConnectDistributed", properties)
	f.putConnector(port.Addr(), "source", map[string]string{
		"connector.class": "FileStreamSource", "file": source, "topic": "file", "exactly.once.support": "required",
	})
	f.putConnector(port.Addr(), "sink", map[string]string{
		"connector.class": "FileStreamSink", "file": sink, "topics": "file",
		"consumer.override.isolation.level": "read_committed",
	})
	awaitCopy()

	// Connectors, their positions in the file and the sink's offsets must all come back from the cluster.
	f.terminate(worker)
	f.must(f.Restart(f.ctx))
	extend()
	f.connect("cli.ConnectDistributed", properties)
	awaitCopy()
	if stored := len(f.readCommitted("file")[0]); stored != len(written) {
		t.Errorf("the topic has %d records for %d lines", stored, len(written))
	}
}
