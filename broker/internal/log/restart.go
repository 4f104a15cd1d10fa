package log

import (
	"fmt"

	"github.com/klamm-mq/klamm/broker/internal/producer"
)

// Restart empties the log, atomically and durably, and has it go on from offset, which becomes its start,
// end and high watermark. It forgets every producer and leader epoch, but takes the record before offset
// to have been of lastEpoch, unless that is -1.
func (l *Log) Restart(offset int64, lastEpoch int32) error {
	l.slow.Lock()
	defer l.slow.Unlock()
	return l.restart(offset, lastEpoch)
}

func (l *Log) restart(offset int64, lastEpoch int32) error {
	if offset < 0 {
		return fmt.Errorf("%s cannot start at offset %d", l.id, offset)
	}
	l.mu.Lock()
	err := l.usableLocked()
	if err == nil && !l.onDisk && offset > 0 {
		err = l.dir.writeFailed(l.createLocked())
	}
	onDisk := l.onDisk
	l.mu.Unlock()
	if err != nil || !onDisk {
		return err
	}
	if err := l.syncFiles(nil, true); err != nil {
		return l.dir.writeFailed(err)
	}
	next := bounds{boundsHeader: boundsHeader{
		Start: offset, SettledEnd: offset, Swaps: l.bounds.Swaps, Restarting: true, RestartEpoch: lastEpoch,
	}}
	if err = l.writeBounds(next); err == nil {
		err = l.finishRestart(next)
	}
	if err != nil {
		// The next start may empty the log, so nothing more may be appended to it.
		return l.dir.fail(err)
	}
	l.store.enqueue(l)
	return nil
}

// finishRestart does what stored bounds with Restarting ask for. A crash at any step has it done again.
func (l *Log) finishRestart(b bounds) error {
	s := l.newSegment(b.Start)
	l.mu.Lock()
	doomed := voidLocked(l.segments)
	l.segments, l.bounds, l.epochs, l.recent = []*segment{s}, b, nil, nil
	l.adoptLocked(state{producers: new(producer.State)})
	if b.Start > 0 {
		l.epochs = l.epochs.with(b.RestartEpoch, b.Start-1)
	}
	l.revisions++
	empty := l.stateLocked().encode()
	l.mu.Unlock()
	l.point, l.states = s.recoveryPoint(), nil
	l.synced.Store(b.Start)
	l.highWatermark.Store(b.Start)

	if err := l.discard(doomed); err != nil {
		return err
	}
	if err := l.removeNumbered(); err != nil {
		return err
	}
	l.mu.Lock()
	err := l.createFilesLocked(s)
	l.mu.Unlock()
	if err == nil && b.Start > 0 {
		err = l.writeState(b.Start, empty, nil)
	}
	if err == nil {
		err = l.store.fs.SyncDir(l.folder)
	}
	if err == nil {
		err = l.recordDurably()
	}
	if err != nil {
		return err
	}
	b.Restarting, b.RestartEpoch = false, 0
	return l.storeBounds(b)
}

// removeNumbered removes every segment and state from the folder.
func (l *Log) removeNumbered() error {
	entries, err := l.store.fs.ReadDir(l.folder)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if _, _, ok := parseNumbered(e.Name()); ok && !e.IsDir() {
			if err := removeFiles(l.store.fs, l.path(e.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}
