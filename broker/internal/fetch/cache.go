package fetch

import (
	"cmp"
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Session epochs with a meaning of their own.
	epochNoSession  = -1
	epochNewSession = 0

	// staleAfter is how long a session must be unused before a consumer's may take its slot.
	staleAfter = 2 * time.Minute
	// maxCachedEntries bounds the partitions of all sessions together. A session that would pass it and
	// finds no victim is closed, and its client goes on with full requests.
	maxCachedEntries = 500_000
	// Under a small memory limit there is one for each so many bytes of it.
	memoryBytesPerEntry = 2 << 10
	// maxTopicBytes is the longest name that a topic can have.
	maxTopicBytes = 249
)

// owner is who opened a session. Nobody else can use or close it.
type owner struct {
	principal string
	replicaID int32
}

// cache holds the sessions of KIP-227.
type cache struct {
	slots, maxEntries int

	mu      sync.Mutex
	byID    map[int32]*session
	byUse   list.List // least recently used first
	entries int
}

func newCache(slots int, memoryBytes int64) *cache {
	maxEntries := min(cmp.Or(memoryBytes/memoryBytesPerEntry, maxCachedEntries), maxCachedEntries)
	return &cache{slots: slots, maxEntries: int(maxEntries), byID: map[int32]*session{}}
}

// acquire returns the request's session, for its use alone until release.
func (c *cache) acquire(req *kmsg.FetchRequest, who owner, now time.Time) (s *session, full bool, err error) {
	var dropped []*session
	defer func() { closeAll(dropped) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s = c.byID[req.SessionID]; s != nil && s.owner != who {
		s = nil
	}
	byTopicID := req.Version >= 13

	if req.SessionEpoch == epochNewSession || req.SessionEpoch == epochNoSession {
		dropped = c.drop(s, dropped)
		s = &session{owner: who, byTopicID: byTopicID, inUse: true, entries: map[Key]*entry{}}
		if req.SessionEpoch == epochNewSession {
			if len(c.byID) >= c.slots {
				dropped = c.drop(c.victim(who, now), dropped)
			}
			c.add(s, now)
		}
		return s, true, nil
	}

	switch {
	case s == nil:
		return nil, false, kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch || s.inUse:
		return nil, false, kerr.InvalidFetchSessionEpoch
	case s.byTopicID != byTopicID:
		return nil, false, kerr.FetchSessionTopicIDError
	}
	s.epoch = NextEpoch(s.epoch)
	s.inUse, s.usedAt = true, now
	c.byUse.MoveToBack(s.place)
	return s, false, nil
}

// NextEpoch is the session epoch of the request that follows one with the given epoch.
func NextEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// keep returns the session's id for the reply, which is 0 if the session ends with this request.
func (c *cache) keep(s *session) int32 {
	var dropped []*session
	defer func() { closeAll(dropped) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.id == 0 {
		return 0
	}
	if s.bloated {
		c.drop(s, nil)
		return 0
	}
	c.entries += len(s.entries) - s.counted
	s.counted = len(s.entries)
	for s.id != 0 && c.entries > c.maxEntries {
		victim := c.victim(s.owner, s.usedAt)
		if victim == nil || s.counted > c.maxEntries {
			victim = s
		}
		dropped = c.drop(victim, dropped)
	}
	if s.id != 0 && s.counted == 0 && s.epoch > 1 { // as in Kafka, a session may begin empty
		c.drop(s, nil)
	}
	return s.id
}

// followers lists the sessions of other brokers.
func (c *cache) followers() (sessions []*session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.byID {
		if s.owner.replicaID >= 0 {
			sessions = append(sessions, s)
		}
	}
	return sessions
}

func closeAll(sessions []*session) {
	for _, s := range sessions {
		s.close()
	}
}

func (c *cache) release(s *session) {
	c.mu.Lock()
	s.inUse = false
	ended := s.id == 0
	c.mu.Unlock()
	if ended {
		s.close()
	}
}

func (c *cache) add(s *session, now time.Time) {
	if len(c.byID) >= c.slots {
		return
	}
	for s.id == 0 || c.byID[s.id] != nil {
		s.id = rand.Int32()
	}
	s.epoch, s.usedAt = 1, now
	s.place = c.byUse.PushBack(s)
	c.byID[s.id] = s
}

// victim returns the session that must make room for another, if any may.
func (c *cache) victim(newcomer owner, now time.Time) *session {
	for place := c.byUse.Front(); place != nil; place = place.Next() {
		s, _ := place.Value.(*session)
		switch {
		case now.Sub(s.usedAt) > staleAfter:
			return s
		case newcomer.replicaID < 0:
			return nil
		case s.owner.replicaID < 0: // replication comes before consumers
			return s
		}
	}
	return nil
}

// drop takes a session out of the cache. One that is in use is closed by release; any other is added
// to toClose, because closing takes partition locks.
func (c *cache) drop(s *session, toClose []*session) []*session {
	if s == nil {
		return toClose
	}
	delete(c.byID, s.id)
	c.byUse.Remove(s.place)
	c.entries -= s.counted
	s.id = 0
	if s.inUse {
		return toClose
	}
	return append(toClose, s)
}
