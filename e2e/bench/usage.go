package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// tick is the unit of CPU time in /proc, which Linux fixes at a hundredth of a second.
const tick = 10 * time.Millisecond

// usage is what processes have taken of the machine.
type usage struct {
	cpu      time.Duration // user and system, all threads
	rssBytes int64
}

func parseStat(stat []byte) (usage, error) {
	// The fields follow the program's name, which may hold spaces and brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const userField, systemField, rssField = 11, 12, 21
	if len(fields) <= rssField {
		return usage{}, fmt.Errorf("too few fields in %q", stat)
	}
	user, userErr := strconv.ParseInt(string(fields[userField]), 10, 64)
	system, systemErr := strconv.ParseInt(string(fields[systemField]), 10, 64)
	pages, pagesErr := strconv.ParseInt(string(fields[rssField]), 10, 64)
	return usage{time.Duration(user+system) * tick, pages * int64(os.Getpagesize())},
		errors.Join(userErr, systemErr, pagesErr)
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
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return total, fmt.Errorf("a server has ended: %w", err)
		}
		u, err := parseStat(stat)
		if err != nil {
			return total, err
		}
		total.cpu += u.cpu
		total.rssBytes += u.rssBytes
	}
	return total, nil
}

// cost is what one piece of work took.
type cost struct {
	elapsed, serverCPU time.Duration
	peakRSSBytes       int64
}

func (d *deployment) measure(work func() error) (cost, error) { return processesOf(d).measure(work) }

func (all processes) measure(work func() error) (c cost, err error) {
	before, err := all.usage()
	if err != nil {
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
	return c, nil
}

// settle keeps one run from paying for the last: it writes out dirty pages, collects the client's garbage
// and lets the servers finish what they do in the background, such as compiling.
func settle(ctx context.Context, deployments ...*deployment) error {
	const window, quiet, maxWindows = 200 * time.Millisecond, 3 * tick, 25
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

// touchMemory uses memory and frees it. A virtual machine may hand idle memory back to its host, and the
// first use of such a page, here as page cache, costs whichever server meets it more than filling it does.
func touchMemory(sizeBytes int) error {
	const flags = syscall.MAP_PRIVATE | syscall.MAP_ANON
	memory, err := syscall.Mmap(-1, 0, sizeBytes, syscall.PROT_READ|syscall.PROT_WRITE, flags)
	if err != nil {
		return fmt.Errorf("mapping %d bytes of memory: %w", sizeBytes, err)
	}
	for at := 0; at < sizeBytes; at += os.Getpagesize() {
		memory[at] = 1
	}
	return syscall.Munmap(memory)
}
