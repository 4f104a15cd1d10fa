// Package raftlog keeps a voter's raft state, snapshot and log in one bbolt file. A Store is used by one
// goroutine at a time. Every value is checksummed and the state names the log's bounds, so a store either
// loads exactly as it was last written or is reported as damaged.
package raftlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/vfs"
)

const (
	fileName  = "raft.db"
	lockName  = ".lock"
	fileMode  = 0o600 // it holds the keys of SCRAM users
	pageBytes = 4096
)

// ErrDamaged marks a store whose content cannot be trusted. The file is left as it was found.
var ErrDamaged = errors.New("damaged")

var (
	stateBucket    = []byte("state")
	snapshotBucket = []byte("snapshot") // apart, because bbolt rewrites a value's neighbours with it
	logBucket      = []byte("log")
	onlyKey        = []byte("current")
)

// Store is an open, locked store.
type Store struct {
	lock   io.Closer
	db     *bbolt.DB
	bounds bounds
}

// bounds says that the log holds the entries after SnapshotIndex, up to and including LastIndex.
type bounds struct{ SnapshotIndex, LastIndex uint64 }

// Exists reports whether dir holds a store, sound or not.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Open loads the store in dir, or makes an empty one where there is none.
func Open(dir string) (*Store, core.Stored, error) {
	store := new(Store)
	stored, err := store.open(dir)
	if err != nil {
		if store.lock != nil {
			store.lock.Close()
		}
		return nil, core.Stored{}, fmt.Errorf("metadata store %s: %w", dir, err)
	}
	return store, stored, nil
}

func (s *Store) open(dir string) (stored core.Stored, err error) {
	if err := vfs.MkdirAllDurable(vfs.OS, dir); err != nil {
		return stored, err
	}
	if s.lock, err = vfs.OS.Lock(filepath.Join(dir, lockName)); errors.Is(err, vfs.ErrLocked) {
		return stored, errors.New("another process is using it; stop that one, or change metadata.log.dir")
	} else if err != nil {
		return stored, err
	}
	path := filepath.Join(dir, fileName)
	if Exists(dir) {
		if stored, err = load(path); err != nil {
			return stored, err
		}
	}
	if err := s.rebuild(path, stored); err != nil {
		return stored, err
	}
	s.db, err = bbolt.Open(path, fileMode, nil)
	return stored, err
}

// rebuild replaces the file by a new one with the same content. bbolt does not checksum its tree or its
// free list, so damage there could go unseen by load and spoil later writes; and it never shrinks a file.
// A store also appears whole or not at all this way, so a file of any other shape is known to be damaged.
func (s *Store) rebuild(path string, stored core.Stored) error {
	temp := path + vfs.TempSuffix
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bbolt.Open(temp, fileMode, &bbolt.Options{PageSize: pageBytes, NoSync: true})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		for _, name := range [][]byte{stateBucket, snapshotBucket, logBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return s.put(tx, (*core.Write)(&stored))
	})
	if err = errors.Join(err, db.Sync(), db.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return vfs.OS.SyncDir(filepath.Dir(path))
}

// Write applies w atomically. It is durable on return. After an error the Store may only be closed.
func (s *Store) Write(w *core.Write) error {
	err := guard(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error { return s.put(tx, w) })
	})
	if err != nil {
		return fmt.Errorf("writing the metadata store %s: %w", s.db.Path(), err)
	}
	return nil
}

func (s *Store) put(tx *bbolt.Tx, w *core.Write) error {
	if w.Snapshot != nil {
		if err := s.putSnapshot(tx, w); err != nil {
			return err
		}
	}
	if err := s.putEntries(tx.Bucket(logBucket), w); err != nil {
		return err
	}
	return tx.Bucket(stateBucket).Put(onlyKey, encodeState(w.State, s.bounds))
}

func (s *Store) putSnapshot(tx *bbolt.Tx, w *core.Write) error {
	if err := tx.DeleteBucket(logBucket); err != nil {
		return err
	}
	if _, err := tx.CreateBucket(logBucket); err != nil {
		return err
	}
	index := w.Snapshot.GetMetadata().GetIndex()
	s.bounds = bounds{SnapshotIndex: index, LastIndex: index}
	return putMessage(tx.Bucket(snapshotBucket), onlyKey, w.Snapshot)
}

func (s *Store) putEntries(log *bbolt.Bucket, w *core.Write) error {
	if len(w.Entries) == 0 {
		return nil
	}
	log.FillPercent = 1 // keys only rise
	for _, entry := range w.Entries {
		if err := putMessage(log, entryKey(entry.GetIndex()), entry); err != nil {
			return err
		}
	}
	last := w.Entries[len(w.Entries)-1].GetIndex()
	for index := last + 1; index <= s.bounds.LastIndex; index++ {
		if err := log.Delete(entryKey(index)); err != nil {
			return err
		}
	}
	s.bounds.LastIndex = last
	return nil
}

// Close releases the file and its lock.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.lock.Close()) }

// guard turns bbolt's ways of meeting a damaged page, a panic or a fault in its mapping, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	return use()
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w (%s)", ErrDamaged, fmt.Sprintf(format, args...))
}
