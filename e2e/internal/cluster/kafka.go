package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka says how to run Apache Kafka. It needs java on the PATH.
type Kafka struct {
	Classpath string // absolute, such as /opt/kafka/libs/*
	Heap      string // as for -Xmx; the default is 1G, like Kafka's start script
	// Flags go to the JVM in place of the tuning of Kafka's start script, which is for long runs.
	Flags []string
}

type kafkaServer struct {
	Kafka
	clusterID   string
	formatFlags []string
}

func newKafkaServer(options Kafka) kafkaServer {
	options.Heap = cmp.Or(options.Heap, "1G")
	if options.Flags == nil {
		options.Flags = []string{
			"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
			"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
		}
	}
	// Letters and digits never encode to a leading dash, which the format tool would take for a flag.
	return kafkaServer{Kafka: options, clusterID: base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))}
}

// Kafka's internal topics ask for three replicas however few brokers there are.
func (kafkaServer) settings(brokerCount int) map[string]string {
	replicas := strconv.Itoa(min(max(brokerCount, 1), 3))
	return map[string]string{
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            strconv.Itoa(min(max(brokerCount, 1), 2)),
	}
}

func (s kafkaServer) command(ctx context.Context, n *Node, properties string) (*exec.Cmd, error) {
	if _, err := os.Stat(filepath.Join(n.DataDirs[0], "meta.properties")); err != nil {
		format := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-cp", s.Classpath,
			"kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", s.clusterID, "-c", properties)
		format.Args = append(format.Args, s.formatFlags...)
		if out, err := format.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("formatting storage: %w\n%s", err, out)
		}
	}
	return exec.Command("java", slices.Concat(s.Flags,
		[]string{"-Xmx" + s.Heap, "-Xms" + s.Heap, "-cp", s.Classpath, "kafka.Kafka", properties})...), nil
}

// What Kafka logs depends on its classpath, but it answers no request before it is ready.
func (kafkaServer) waitReady(ctx context.Context, n *Node) error {
	p := n.Process()
	retry := time.NewTicker(20 * time.Millisecond)
	defer retry.Stop()
	for {
		err := askAPIVersions(ctx, n.Addr(), n.probeTLS)
		if err == nil {
			return nil
		}
		select {
		case <-retry.C:
		case <-p.done:
			return p.ended()
		case <-ctx.Done():
			return fmt.Errorf("not ready (%w): %w", err, context.Cause(ctx))
		}
	}
}

// The JVM reports the signal in its exit status even after a clean shutdown.
func (kafkaServer) cleanStatus() int { return 128 + int(syscall.SIGTERM) }

func askAPIVersions(ctx context.Context, addr string, config *tls.Config) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	if config != nil {
		conn = tls.Client(conn, config)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request := kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 0)
	if _, err := conn.Write(request); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, 4))
	return err
}
