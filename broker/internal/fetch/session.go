package fetch

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// session is the partitions of one fetcher. A request without a Kafka session gets one that ends with it.
//
// Every entry is active, watching its partition, or both, and a request looks only at the active ones.
// So its cost follows the partitions that changed, not those in the session.
type session struct {
	// Guarded by the cache's lock.
	id        int32 // 0 unless cached
	epoch     int32 // expected of the next request
	owner     owner
	byTopicID bool
	inUse     bool
	usedAt    time.Time
	counted   int // entries, as the cache last counted them
	place     *list.Element

	// Used only by the owner of the session's request.
	entries map[Key]*entry
	bloated bool // it has a name that no topic can have, and would take more memory than is counted
	active  []*entry
	served  []*entry            // scratch space of replied
	acls    metadata.ACLVersion // as of the last request

	mu     sync.Mutex
	woken  []*entry
	parked *request
}

// entry is one partition of a session.
type entry struct {
	session  *session
	key      Key
	position partition.Position
	maxBytes int
	refusal  error // why the leader did not accept a follower's position

	active    bool
	forgotten bool
	watch     partition.Watch
	watching  *partition.Partition // where the watch was last armed

	sentWatermark, sentStart int64 // as the client last heard them
	result                   result
}

func (s *session) update(topic *kmsg.FetchRequestTopic, p *kmsg.FetchRequestTopicPartition) *entry {
	key := Key{Topic: topic.Topic, TopicID: topic.TopicID, Partition: p.Partition}
	e := s.entries[key]
	if e == nil {
		e = &entry{session: s, key: key, sentWatermark: -1, sentStart: -1}
		e.watch.Waker = e
		s.entries[key] = e
		s.bloated = s.bloated || len(key.Topic) > maxTopicBytes
	}
	e.position = partition.Position{
		LeaderEpoch: p.CurrentLeaderEpoch, LastEpoch: p.LastFetchedEpoch, Offset: p.FetchOffset,
		StartOffset: p.LogStartOffset, Watermark: p.HighWatermark,
	}
	e.maxBytes = int(p.PartitionMaxBytes)
	s.activate(e)
	return e
}

func (s *session) forget(topics []kmsg.FetchRequestForgottenTopic) {
	if len(topics) == 0 {
		return
	}
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			key := Key{Topic: topic.Topic, TopicID: topic.TopicID, Partition: index}
			if e := s.entries[key]; e != nil {
				e.forgotten = true
				e.moveWatch(nil)
				delete(s.entries, key)
			}
		}
	}
	s.active = slices.DeleteFunc(s.active, func(e *entry) bool { return e.forgotten })
}

// reauthorize has every entry looked at once after a change to the ACLs. Each look is authorized anyway, but a client
// would not hear that it has lost a right before the partition's next record.
func (s *session) reauthorize(acls metadata.ACLVersion) {
	if s.acls != acls {
		s.acls = acls
		for _, e := range s.entries {
			s.activate(e)
		}
	}
}

func (s *session) activate(e *entry) {
	if !e.active && !e.forgotten {
		e.active = true
		s.active = append(s.active, e)
	}
}

// replied notes what the client has now been told, and keeps active the entries that have more to
// tell. Those that just sent records go last, so that a byte limit starves none of the others.
func (s *session) replied() {
	waiting := s.active[:0]
	for _, e := range s.active {
		res := e.result
		e.result = result{}
		e.sentWatermark, e.sentStart = res.view.HighWatermark, res.view.StartOffset
		if res.view.Diverged { // the reader takes nothing else from such a reply
			e.sentWatermark, e.sentStart = -1, -1
		}
		switch {
		case res.records != nil:
			s.served = append(s.served, e)
		case res.urgent() || e.position.Offset < res.view.Limit:
			waiting = append(waiting, e)
		default:
			e.active = false
		}
	}
	s.active = append(waiting, s.served...)
	s.served = s.served[:0]
}

// close disarms every watch. The session is no longer in use or in the cache.
func (s *session) close() {
	for _, e := range s.entries {
		e.moveWatch(nil)
	}
}

func (e *entry) moveWatch(to *partition.Partition) {
	if e.watching != nil && e.watching != to {
		e.watching.Unwatch(&e.watch)
	}
	e.watching = to
}

// Wake implements partition.Waker.
func (e *entry) Wake() { e.session.resume(e) }

// resume takes over the parked request, if there is one, for news of an entry or of none in particular.
func (s *session) resume(e *entry) {
	s.mu.Lock()
	s.woken = append(s.woken, e)
	r := s.parked
	s.parked = nil
	s.mu.Unlock()
	if r != nil {
		r.drive(false)
	}
}

// expire ends a request's wait, whoever owns it at the moment.
func (s *session) expire(r *request) {
	s.mu.Lock()
	r.expired = true
	parked := s.parked == r
	if parked {
		s.parked = nil
	}
	s.mu.Unlock()
	if parked {
		r.drive(false)
	}
}

func (s *session) activateWoken(r *request) (expired bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.woken {
		if e != nil {
			s.activate(e)
		}
	}
	clear(s.woken)
	s.woken = s.woken[:0]
	return r.expired
}

// park gives the request up, unless something happened since activateWoken.
func (s *session) park(r *request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.woken) > 0 || r.expired {
		return false
	}
	s.parked = r
	return true
}
