package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// usage is what processes have taken of the machine.
type usage struct {
	cpu      time.Duration // user and system, all threads
	rssBytes int64
}

// processes are servers, by process id.
type processes []int

func processesOf(deployments ...*deployment) (all processes) {
	for _, d := range deployments {
		for _, n := range d.Nodes {
			if n.Running() {
				all = append(all, n.PID())
			}
		}
	}
	return all
}

// usageOf adds up all the running servers of the deployments.
func usageOf(deployments ...*deployment) (usage, error) { return processesOf(deployments...).usage() }

func (all processes) usage() (total usage, err error) {
	for _, pid := range all {
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err != nil {
			return total, fmt.Errorf("a server has ended: %w", err)
		}
		var mappedPages, residentPages int64
		var cpu unix.Timespec
		_, err = fmt.Sscan(string(statm), &mappedPages, &residentPages)
		if err := errors.Join(err, unix.ClockGettime(cpuClock(pid), &cpu)); err != nil {
			return total, fmt.Errorf("the usage of process %d: %w", pid, err)
		}
		total.cpu += time.Duration(cpu.Nano())
		total.rssBytes += residentPages * int64(os.Getpagesize())
	}
	return total, nil
}

// peakRSSBytes is the most memory that a process has ever had resident, which samples can miss.
func peakRSSBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("a server has ended: %w", err)
	}
	var kibibytes int64
	_, err = fmt.Sscan(procField(status, "VmHWM"), &kibibytes)
	return kibibytes << 10, err
}

// cpuClock is clock_getcpuclockid(3). The times in /proc count hundredths of a second, too few for a short run.
func cpuClock(pid int) int32 { return int32(^pid<<3 | 2) }

// cost is what one piece of work took.
type cost struct {
	elapsed, serverCPU time.Duration
	clientCPU          time.Duration // of this process
	peakRSSBytes       int64
}

func (d *deployment) measure(work func() error) (cost, error) { return processesOf(d).measure(work) }

func (all processes) measure(work func() error) (c cost, err error) {
	client := processes{os.Getpid()}
	before, err := all.usage()
	clientBefore, clientErr := client.usage()
	if err := errors.Join(err, clientErr); err != nil {
		return c, err
	}
	samples := time.NewTicker(100 * time.Millisecond)
	defer samples.Stop()
	done := make(chan error, 1)
	start := time.Now()
	go func() { done <- work() }()
	for running := true; running; {
		select {
		case <-samples.C:
		case err = <-done:
			running = false
		}
		c.elapsed = time.Since(start)
		now, usageErr := all.usage()
		if err != nil || usageErr != nil {
			return c, errors.Join(err, usageErr)
		}
		c.serverCPU = now.cpu - before.cpu
		c.peakRSSBytes = max(c.peakRSSBytes, now.rssBytes)
	}
	clientAfter, err := client.usage()
	c.clientCPU = clientAfter.cpu - clientBefore.cpu
	return c, err
}

// serverShare is the servers' part of all the CPU time.
func (c cost) serverShare() float64 { return float64(c.serverCPU) / float64(c.serverCPU+c.clientCPU) }

// settle keeps one run from paying for the last: it writes out dirty pages, collects the client's garbage
// and lets the servers finish what they do in the background, such as compiling.
func settle(ctx context.Context, deployments ...*deployment) error {
	const window, quiet, maxWindows = 200 * time.Millisecond, 30 * time.Millisecond, 25
	syscall.Sync()
	runtime.GC()
	for range maxWindows {
		before, beforeErr := usageOf(deployments...)
		sleepErr := sleep(ctx, window)
		after, afterErr := usageOf(deployments...)
		if err := errors.Join(beforeErr, sleepErr, afterErr); err != nil || after.cpu-before.cpu <= quiet {
			return err
		}
	}
	log.Printf("warning: the servers are still busy after %v without load", maxWindows*window)
	return nil
}

// touchMemory fills the page cache with a file and frees it again. A virtual machine may hand idle memory back to its
// host, and the first use of such a page costs whichever server meets it more than filling it does. Anonymous memory
// works less well, as it comes from other free lists.
func touchMemory(sizeBytes int) error {
	file, err := os.CreateTemp("", "klamm-bench-")
	if err != nil {
		return err
	}
	err = os.Remove(file.Name())
	for piece := make([]byte, 1_000_000); sizeBytes > 0 && err == nil; sizeBytes -= len(piece) {
		_, err = file.Write(piece)
	}
	return errors.Join(err, file.Close())
}
