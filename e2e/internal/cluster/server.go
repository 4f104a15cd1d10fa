package cluster

import (
	"context"
	"os/exec"
)

// server is what differs between running Klamm and running Apache Kafka.
type server interface {
	// settings returns what this server needs beyond the common layout.
	settings(brokerCount int) map[string]string
	// command prepares the node's directories, if need be, and returns the command that runs it.
	command(ctx context.Context, n *Node, properties string) (*exec.Cmd, error)
	waitReady(ctx context.Context, n *Node) error
	// cleanStatus is the exit status after a clean shutdown on SIGTERM.
	cleanStatus() int
}

func newServer(options Options) (server, error) {
	if options.Kafka != nil {
		s := newKafkaServer(*options.Kafka)
		if options.Security != nil {
			for _, credential := range scramUsers() {
				s.formatFlags = append(s.formatFlags, "--add-scram", credential)
			}
		}
		return s, nil
	}
	if options.BinDir != "" {
		return klammServer{binDir: options.BinDir}, nil
	}
	dir, err := BinDir()
	return klammServer{binDir: dir}, err
}
