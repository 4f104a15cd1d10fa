package main

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// These first arguments make this program one of its own children. A child has a process to itself, so that its CPU
// time is its own, and its goroutines and its garbage delay no measurement.
const (
	floorChild   = "serve-floor"
	waitingChild = "wait-for-records"
	readingChild = "read-records"
)

// A child prints a line once it is under way.
var children = map[string]func(args []string) error{
	floorChild:   serveFloor,
	waitingChild: waitForRecords,
	readingChild: readRecords,
}

// startChild returns when the child is under way. The caller waits for it or kills it.
func startChild(ctx context.Context, args ...string) (*cluster.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process, err := cluster.Spawn(exec.Command(self, args...), nil)
	if err != nil {
		return nil, err
	}
	if err := process.WaitOutput(ctx, "\n"); err != nil {
		return nil, errors.Join(err, process.Kill())
	}
	return process, nil
}
