//go:build linux

package main

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestUsageIsTheProcesssOwnClockAndMemory(t *testing.T) {
	var from, to unix.Timespec
	fromErr := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &from)
	got, err := processes{os.Getpid()}.usage()
	toErr := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &to)
	if fromErr != nil || err != nil || toErr != nil {
		t.Fatal(fromErr, err, toErr)
	}
	if got.cpu < time.Duration(from.Nano()) || got.cpu > time.Duration(to.Nano()) {
		t.Errorf("%d ns of CPU time is not between %d and %d", got.cpu, from.Nano(), to.Nano())
	}
	if got.rssBytes < 1<<20 || got.rssBytes > 1<<30 {
		t.Errorf("%d bytes are resident", got.rssBytes)
	}
}

func TestPeakMemoryIncludesWhatWasFreed(t *testing.T) {
	const sizeBytes = 128 << 20
	memory, err := unix.Mmap(-1, 0, sizeBytes, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	clear(memory)
	freeErr := unix.Munmap(memory)
	peak, err := peakRSSBytes(os.Getpid())
	if freeErr != nil || err != nil {
		t.Fatal(freeErr, err)
	}
	if peak < sizeBytes || peak > 16*sizeBytes {
		t.Errorf("the peak is %d bytes after using %d", peak, sizeBytes)
	}
}
