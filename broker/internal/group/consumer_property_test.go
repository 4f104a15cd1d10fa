package group

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/batch"
)

// veteran is a consumer of the classic protocol, eager or cooperative.
type veteran struct {
	*consumer
	cooperative bool
	names       []string
	owned       []assign.Partition
	ownedIn     int32
	joining     *outcome[Joined]
	syncing     *outcome[Synced]
	assigned    bool
}

func (v *veteran) step() {
	switch {
	case v.joining != nil:
		if o := v.joining; o.done {
			if v.joining = nil; v.succeeded(o.err) {
				v.syncing = v.syncWith(v.lead())
			}
		}
	case v.syncing != nil:
		if o := v.syncing; o.done {
			if v.syncing = nil; v.succeeded(o.err) {
				v.take(o.value.Assignment)
			}
		}
	case v.assigned:
		v.assigned = v.succeeded(v.heartbeat().err)
	default:
		if !v.cooperative {
			v.owned = nil
		}
		says := kmsg.ConsumerMemberMetadata{Version: 3, Topics: v.names, Generation: v.ownedIn}
		for _, t := range v.state.named(v.owned).TopicPartitions {
			says.OwnedPartitions = append(says.OwnedPartitions,
				kmsg.ConsumerMemberMetadataOwnedPartition{Topic: t.Topic, Partitions: t.Partitions})
		}
		v.protocols[0].Metadata = says.AppendTo(nil)
		v.joining = v.join()
	}
}

func (v *veteran) succeeded(err error) bool {
	switch {
	case errors.Is(err, kerr.UnknownMemberID):
		v.MemberID, v.owned = "", nil
	case errors.Is(err, kerr.IllegalGeneration):
		v.owned = nil
	case !slices.Contains([]error{nil, kerr.MemberIDRequired, kerr.RebalanceInProgress, kerr.NotCoordinator}, err):
		v.t.Fatalf("%s got %v", v.name, err)
	}
	return err == nil
}

// lead assigns, if this member is the leader, as a cooperative assignor does: what one member still owns goes to
// another only in a later generation.
func (v *veteran) lead() *kmsg.SyncGroupRequest {
	req := v.syncRequest()
	input := assign.Group{Topics: []assign.Topic{
		{ID: v.topics["a"], Partitions: v.partitions}, {ID: v.topics["b"], Partitions: v.partitions},
	}}
	owners := map[assign.Partition]int{}
	for i, m := range v.joined.Members {
		says, err := readSubscription(m.ProtocolMetadata)
		equal(v.t, "error", err, nil)
		var topics []int
		for _, name := range says.Topics {
			topics = append(topics, int(name[0]-'a'))
		}
		input.Subscriptions = append(input.Subscriptions, topics)
		input.Members = append(input.Members, assign.Member{Subscription: i, Previous: v.state.ownedBy(&says)})
		for _, p := range input.Members[i].Previous {
			owners[p]++
		}
	}
	for i, share := range assign.Uniform(input) {
		m := &consumerMember{profile: profile{protocols: v.protocols}, holding: holding{assigned: partitionEpochs{}}}
		for _, p := range share {
			if owners[p] == 0 || owners[p] == 1 && slices.Contains(input.Members[i].Previous, p) {
				m.assigned[p] = 0
			}
		}
		req.GroupAssignment[i].MemberAssignment = v.state.classicAssignment(m)
	}
	return req
}

// take rejoins at once if it had to give something up.
func (v *veteran) take(raw []byte) {
	var assignment kmsg.ConsumerMemberAssignment
	if len(raw) > 0 {
		equal(v.t, "error", assignment.ReadFrom(raw), nil)
	}
	next := partitionEpochs{}
	for _, t := range assignment.Topics {
		for _, p := range v.state.partitionsOf(t.Topic, t.Partitions) {
			next[p] = 0
		}
	}
	v.assigned = next.hasAll(append([]assign.Partition{}, v.owned...))
	v.owned, v.ownedIn = next.sorted(), v.Generation
}

// seat is a place for one process, of either protocol or none.
type seat struct {
	*modern
	*veteran
}

type mixedWorld struct {
	*rig
	random *rand.Rand
	seats  [6]seat
	// evicted are the members that the coordinator has removed unasked, until they own nothing. They may still read,
	// as in Kafka, but cannot commit.
	evicted map[int]bool
}

func (w *mixedWorld) subscription() []string {
	return [][]string{{"a"}, {"b"}, {"a", "b"}, {"a", "b"}}[w.random.IntN(4)]
}

func (w *mixedWorld) start(slot, modernPercent int) {
	w.ids++
	var instanceID *string
	if slot%3 == 0 {
		instanceID = new(fmt.Sprint("instance", slot))
	}
	if w.random.IntN(100) < modernPercent {
		m := w.modern(fmt.Sprint("m", w.ids))
		m.instanceID, m.names = instanceID, w.subscription()
		m.assignor = []*string{nil, nil, new("range")}[w.random.IntN(3)]
		w.seats[slot] = seat{modern: m}
		return
	}
	v := &veteran{consumer: w.consumer("v"), cooperative: w.random.IntN(3) > 0, names: w.subscription()}
	v.InstanceID, v.version = instanceID, []int16{3, 9}[w.random.IntN(2)]
	w.seats[slot] = seat{veteran: v}
}

func (w *mixedWorld) act(modernPercent int) {
	slot := w.random.IntN(len(w.seats))
	s := w.seats[slot]
	switch n := w.random.IntN(200); {
	case n < 3:
		w.move()
	case n < 4:
		w.log = liveKeys(w.t, w.log)
		w.move()
	case n < 5:
		w.wait(time.Duration(w.random.Int64N(int64(2 * testSession)))) // every heartbeat is lost
	case n < 25:
		w.wait(time.Duration(w.random.Int64N(int64(time.Second))))
	case n < 26 && w.partitions < 8:
		w.partitions++
		w.topicsVersion++
		w.rejoinVeterans()
	case s == seat{}:
		w.start(slot, modernPercent)
	case n < 28:
		w.seats[slot] = seat{} // killed
	case n < 34:
		w.stop(s)
		w.seats[slot] = seat{}
	case s.modern != nil:
		w.actModern(s.modern)
	case n < 37:
		s.veteran.names, s.veteran.assigned, s.joining, s.syncing = w.subscription(), false, nil, nil
	case n < 42 && (s.joining != nil || s.syncing != nil):
		s.joining, s.syncing = nil, nil // the reply is lost
	default:
		s.veteran.step()
	}
}

// rejoinVeterans is what classic consumers do when they see that a topic has grown.
func (w *mixedWorld) rejoinVeterans() {
	for _, s := range w.seats {
		if s.veteran != nil {
			s.veteran.assigned, s.joining, s.syncing = false, nil, nil
		}
	}
}

func (w *mixedWorld) stop(s seat) {
	switch m := s.modern; {
	case s.veteran != nil:
		_ = s.veteran.leave() // it may have been removed already
	case s.instanceID != nil && w.random.IntN(2) == 0:
		m.leave(awayEpoch)
	default:
		m.leave(leaveEpoch)
	}
}

func (w *mixedWorld) actModern(m *modern) {
	switch n := w.random.IntN(100); {
	case n < 3:
		m.names, m.regex = w.subscription(), ""
	case n < 5:
		m.names, m.regex = nil, []string{"a", "a|b"}[w.random.IntN(2)]
	case n < 15:
		w.send(m.request()) // the reply is lost
		m.told = nil
	case n < 25:
		m.resolve()
	default:
		w.beat(m)
	}
}

// beat takes up new partitions before it reports, as clients do, but may be slow to give up old ones.
func (w *mixedWorld) beat(m *modern) {
	if w.random.IntN(2) == 0 {
		m.owned = m.assigned
	}
	revoked := func(p assign.Partition) bool { return !slices.Contains(m.assigned, p) }
	switch err := m.beat().err; {
	case errors.Is(err, kerr.GroupIDNotFound):
		m.reset() // it was removed, and the group went back to the classic protocol
	case err == nil && !slices.ContainsFunc(m.owned, revoked):
		m.owned = m.assigned
	case err == nil:
		m.owned = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(m.owned, m.assigned)), assign.Compare))
	case !errors.Is(err, kerr.FencedMemberEpoch) && !errors.Is(err, kerr.UnknownMemberID) &&
		!errors.Is(err, kerr.UnreleasedInstanceID):
		w.t.Fatalf("%s got %v", m.id, err)
	}
}

func (s seat) reads() (memberID string, partitions []assign.Partition) {
	if s.modern != nil {
		return s.id, s.modern.owned
	} else if s.veteran != nil {
		return s.MemberID, s.veteran.owned
	}
	return "", nil
}

// owners checks that no two clients read one partition, and returns how many partitions are read.
func (w *mixedWorld) owners() int {
	owners, g := map[assign.Partition]string{}, w.state.groups[testGroup]
	for slot, s := range w.seats {
		id, partitions := s.reads()
		isMember := g != nil && (g.byID[id] != nil || g.consumers != nil && g.consumers.members[id] != nil)
		if w.evicted[slot] = len(partitions) > 0 && (w.evicted[slot] || !isMember); w.evicted[slot] {
			w.tellEvicted(s)
			continue
		}
		for _, p := range partitions {
			if other, taken := owners[p]; taken {
				w.t.Fatalf("%s and %s both own %v", other, id, p)
			}
			owners[p] = id
		}
	}
	return len(owners)
}

// tellEvicted has a classic member notice by itself that its session is over, as Java's does.
func (w *mixedWorld) tellEvicted(s seat) {
	if s.veteran != nil {
		s.veteran.owned, s.veteran.assigned, s.joining, s.syncing = nil, false, nil, nil
	}
}

// durableConsumers is what a coordinator move must preserve.
func durableConsumers(s *State) string {
	g := s.groups[testGroup]
	if g == nil || g.consumers == nil {
		return ""
	}
	c := g.consumers
	text := fmt.Sprint(c.epoch, c.targetEpoch, c.arrived, c.topicsHash, c.subscribed, c.votes, c.supporters, c.owned)
	for _, m := range c.sortedMembers() {
		text += fmt.Sprintf("\n%s %x %v %v", m.id, profileValue(&m.profile), m.holding, m.target)
	}
	return text
}

// checkLog replays the log whole, and cut off after one of its last records.
func (w *mixedWorld) checkLog() {
	replayed := w.load()
	equal(w.t, "replayed state", durableConsumers(replayed), durableConsumers(w.state))
	if batches, _ := replayed.Flush(); len(batches) > 0 {
		w.t.Fatalf("the log holds records that belong to nothing")
	}
	var records []batch.Batch
	for _, b := range w.log {
		for record, err := range b.Records() {
			equal(w.t, "error", err, nil)
			records = append(records, batchOf(record.Key, record.Value))
		}
	}
	cut := *w.rig
	cut.log = records[:max(0, len(records)-w.random.IntN(30))]
	if g := cut.load().groups[testGroup]; g != nil && g.consumers != nil {
		held := 0
		for _, m := range g.consumers.members {
			held += len(m.assigned) + len(m.revoking)
		}
		equal(w.t, "partitions held after a cut", held, len(g.consumers.owned))
	}
}

func (w *mixedWorld) checkSettles() {
	wanted, running := map[string]bool{}, 0
	for round := range 4 * int(testRebalance/time.Second) {
		for _, s := range w.seats {
			var names []string
			if s.modern != nil {
				w.beat(s.modern)
				s.resolve()
				names = append(map[string][]string{"a": {"a"}, "a|b": {"a", "b"}}[s.regex], s.modern.names...)
			} else if s.veteran != nil {
				s.veteran.step()
				names = s.veteran.names
			}
			for _, name := range names {
				wanted[name] = true
			}
			if w.owners(); round == 0 && names != nil {
				running++
			}
		}
		w.wait(time.Second)
	}
	equal(w.t, "members", w.state.memberCount, running)
	equal(w.t, "partitions that are read", w.owners(), len(wanted)*int(w.partitions))
	if g := w.state.groups[testGroup]; running > 0 && g.consumers != nil {
		equal(w.t, "state", g.consumers.state(), "Stable")
	} else if running > 0 {
		equal(w.t, "phase", g.phase, stable)
	}

	w.wait(4 * testRebalance)
	left := [4]int{len(w.state.timers), w.state.memberCount, w.state.pendingCount, w.state.offeredBytes}
	equal(w.t, "what a silent group leaves behind", left, [4]int{})
	w.delete()
	equal(w.t, "records of a deleted group", len(liveKeys(w.t, w.log)), 0)
}

func TestNoPartitionHasTwoOwnersAndEveryGroupSettlesAcrossProtocols(t *testing.T) {
	for seed := range uint64(*propertySeeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := &mixedWorld{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), evicted: map[int]bool{}}
			w.config.Consumer.AssignmentInterval = time.Duration(seed%2) * time.Second
			w.config.Consumer.Downgrade = seed%5 != 0
			w.move()
			for range 5 {
				modernPercent := []int{0, 15, 50, 100}[w.random.IntN(4)]
				for range 300 {
					w.act(modernPercent)
					w.owners()
				}
				w.checkLog()
			}
			w.checkSettles()
		})
	}
}

var propertySeeds = flag.Int("seeds", 40, "how many runs the property test of the consumer protocol makes")
