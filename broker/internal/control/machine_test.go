package control

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// script plays the voters 0, 1 and 2 to the machine of broker 7.
type script struct {
	*Machine
	t     *testing.T
	now   time.Time
	wake  time.Time
	calls map[Lane]Call
	log   strings.Builder
}

var incarnation = [16]byte{1}

func newScript(t *testing.T) *script {
	s := &script{t: t, now: time.Unix(1e9, 0), calls: map[Lane]Call{}}
	s.Machine = NewMachine(Options{
		NodeID: 7, Voters: []config.Voter{{ID: 0}, {ID: 1}, {ID: 2}}, PreviousEpoch: 3,
		HeartbeatInterval: 250 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	}, incarnation)
	s.step()
	return s
}

// joined is a script whose broker is registered under epoch 5 and unfenced, with voter 0 leading.
func joined(t *testing.T) *script {
	s := newScript(t)
	s.feed(0, 1, metadata.ClusterRecord{ID: "cluster"})
	s.answer(Lane{0, Reports}, &kmsg.BrokerRegistrationResponse{BrokerEpoch: 5}, nil)
	s.feed(0, 1, registration(5, incarnation, false))
	s.apply()
	return s
}

func registration(epoch int64, incarnation [16]byte, fenced bool) metadata.Record {
	return metadata.BrokerRecord{
		Broker: metadata.Broker{ID: 7, Epoch: epoch, Incarnation: incarnation, Fenced: fenced},
	}
}

func (s *script) step() {
	out := s.Step(s.now)
	for _, lane := range out.Hangups {
		delete(s.calls, lane)
	}
	for _, call := range out.Calls {
		s.calls[call.Lane] = call
	}
	s.wake = out.Wake
}

func (s *script) answer(lane Lane, resp kmsg.Response, err error) {
	s.t.Helper()
	call, ok := s.calls[lane]
	if !ok {
		s.t.Fatalf("no call on %+v", lane)
	}
	delete(s.calls, lane)
	s.Answer(s.now, call, resp, err)
	s.step()
}

// feed has a voter claim a term, and send an entry for each record.
func (s *script) feed(voter int32, term uint64, records ...metadata.Record) {
	s.t.Helper()
	resp := &wire.FeedResponse{LeadingTerm: term, ClusterID: "cluster"}
	for _, record := range records {
		resp.Entries = append(resp.Entries, metadata.EncodeRecords([]metadata.Record{record}))
	}
	s.answer(Lane{voter, Feed}, resp, nil)
}

func (s *script) apply() {
	image, _ := s.Image()
	s.Applied(image)
	s.step()
}

// unreachableFor fails every call for a while, stepping only when the machine asks.
func (s *script) unreachableFor(d time.Duration) (calls int) {
	for end := s.now.Add(d); s.now.Before(end); s.step() {
		for len(s.calls) > 0 {
			for lane := range s.calls {
				s.answer(lane, nil, ErrUnsent)
				calls++
				break
			}
		}
		s.now = s.wake
	}
	return calls
}

func (s *script) nextHeartbeat() *kmsg.BrokerHeartbeatRequest {
	s.now = s.now.Add(250 * time.Millisecond)
	for voter := range int32(3) {
		s.answer(Lane{voter, Heartbeats}, new(kmsg.BrokerHeartbeatResponse), nil)
	}
	return s.calls[Lane{0, Heartbeats}].Request.(*kmsg.BrokerHeartbeatRequest)
}

var errPending = errors.New("not answered yet")

func (s *script) forward() *error {
	outcome := new(errPending)
	s.Forward(s.now, "User:a", new(kmsg.DeleteTopicsRequest), func(_ kmsg.Response, err error) { *outcome = err })
	s.step()
	return outcome
}

func TestBrokerSeesNoImageOfAnEarlierIncarnation(t *testing.T) {
	s := newScript(t)
	s.feed(0, 1, metadata.ClusterRecord{ID: "cluster"}, registration(3, [16]byte{9}, false))
	s.answer(Lane{0, Reports}, &kmsg.BrokerRegistrationResponse{BrokerEpoch: 5}, nil)
	if image, _ := s.Image(); image != nil || s.Ready() || !s.nextHeartbeat().WantFence {
		t.Fatal("it acts on the old registration")
	}
	s.feed(0, 1, registration(5, incarnation, true))
	if _, epoch := s.Image(); epoch != 5 || !s.nextHeartbeat().WantFence {
		t.Fatal("it asks to be unfenced before the broker has applied its registration")
	}
	s.ReportOffline([]metadata.PartitionID{{Index: 1}})
	if s.apply(); !s.nextHeartbeat().WantFence {
		t.Fatal("it asks to be unfenced before its offline replicas are known")
	}
	s.answer(Lane{0, Reports}, nil, io.EOF)
	s.answer(Lane{0, Reports}, new(wire.ReplicaReportResponse), nil)
	if beat := s.nextHeartbeat(); beat.WantFence || beat.CurrentMetadataOffset != 3 {
		t.Errorf("heartbeat %+v", beat)
	}
}

func TestLosingTheIDToAnotherProcessIsFatal(t *testing.T) {
	s := joined(t)
	s.feed(0, 1, registration(6, [16]byte{9}, false))
	if image, _ := s.Image(); image != nil || s.Err() == nil || !strings.Contains(s.Err().Error(), "another process") {
		t.Errorf("error %v", s.Err())
	}
}

func TestBeingUnregisteredIsFatalButAnOlderImageIsNot(t *testing.T) {
	s := newScript(t)
	s.feed(0, 1, metadata.ClusterRecord{ID: "cluster"}, registration(3, [16]byte{9}, true))
	s.answer(Lane{0, Reports}, &kmsg.BrokerRegistrationResponse{BrokerEpoch: 5}, nil)
	if s.feed(0, 1, metadata.RemoveBrokerRecord{ID: 7}); s.Err() != nil {
		t.Fatalf("the removal of an earlier process: %v", s.Err())
	}
	s.feed(0, 1, registration(5, incarnation, true), metadata.RemoveBrokerRecord{ID: 7})
	if s.Err() == nil || !strings.Contains(s.Err().Error(), "unregistered") {
		t.Errorf("error %v", s.Err())
	}
}

func TestUnreadableMetadataIsFatal(t *testing.T) {
	s := joined(t)
	s.answer(Lane{0, Feed}, &wire.FeedResponse{LeadingTerm: 1, ClusterID: "cluster", Entries: [][]byte{{1}}}, nil)
	if !errors.Is(s.Err(), metadata.ErrDamaged) {
		t.Errorf("error %v", s.Err())
	}
}

func TestRequestIsSentAgainOnlyIfNothingWasDone(t *testing.T) {
	s := joined(t)
	outcome := s.forward()
	s.answer(Lane{0, Requests}, &kmsg.EnvelopeResponse{ErrorCode: kerr.NotController.Code}, nil)
	s.answer(Lane{0, Requests}, nil, ErrUnsent)
	s.feed(1, 2)
	if _, sent := s.calls[Lane{1, Requests}]; !sent || !errors.Is(*outcome, errPending) {
		t.Fatalf("sent to the new leader: %v; outcome %v", sent, *outcome)
	}
	s.feed(2, 3) // voter 1 is frozen, with the request
	if _, sent := s.calls[Lane{2, Requests}]; sent || !errors.Is(*outcome, kerr.RequestTimedOut) {
		t.Errorf("sent again: %v; outcome %v", sent, *outcome)
	}
}

func TestRequestWaitsForASilentLeaderUntilAnotherLeads(t *testing.T) {
	for name, c := range map[string]struct {
		then func(s *script)
		want error
	}{
		"it answers": {func(s *script) {
			s.feed(0, 1)
			data := wire.AppendResponse(nil, new(kmsg.DeleteTopicsResponse), 0)
			s.answer(Lane{0, Requests}, &kmsg.EnvelopeResponse{ResponseData: data}, nil)
		}, nil},
		"another leads":   {func(s *script) { s.feed(1, 2) }, errLeaderChanged},
		"it stays silent": {func(s *script) { s.now = s.now.Add(silentLeaderWait) }, errNoAnswer},
	} {
		t.Run(name, func(t *testing.T) {
			s := joined(t)
			outcome := s.forward()
			s.now = s.now.Add(heartbeatTimeout)
			if s.step(); s.leader != nil || !errors.Is(*outcome, errPending) {
				t.Fatalf("after a lost heartbeat the leader is %v and the outcome %v", s.leader, *outcome)
			}
			c.then(s)
			if s.step(); !errors.Is(*outcome, c.want) {
				t.Errorf("got %v, want %v", *outcome, c.want)
			}
		})
	}
}

func TestForwardedAnswerWaitsForTheImage(t *testing.T) {
	s := joined(t)
	outcome := s.forward()
	resp := new(kmsg.EnvelopeResponse)
	resp.ResponseData = wire.AppendResponse(nil, new(kmsg.DeleteTopicsResponse), 0)
	wire.TagCommitIndex.Set(&resp.UnknownTags, 3)
	s.answer(Lane{0, Requests}, resp, nil)
	if s.feed(0, 1, metadata.ProducerIDsRecord{Next: 1}); !errors.Is(*outcome, errPending) {
		t.Fatalf("answered before the image was applied: %v", *outcome)
	}
	if s.apply(); *outcome != nil {
		t.Error(*outcome)
	}
}

func TestWithoutAQuorumWritesFailInTimeAndTheBrokerStaysReady(t *testing.T) {
	s := joined(t)
	s.unreachableFor(time.Second)
	forwarded, altered := s.forward(), errPending
	s.AlterISR(s.now, ISRProposal{}, func(err error) { altered = err })
	s.unreachableFor(leaderWait)
	if !errors.Is(*forwarded, kerr.RequestTimedOut) || !errors.Is(altered, kerr.RequestTimedOut) || !s.Ready() {
		t.Errorf("forwarded: %v; altered: %v; ready: %v", *forwarded, altered, s.Ready())
	}
	calls := s.unreachableFor(time.Minute)
	if lines := strings.Count(s.log.String(), "waiting for a leader"); lines != 3 || calls > 2000 {
		t.Errorf("%d log lines and %d calls in a minute", lines, calls)
	}
}

func TestAControllerThatHangsUpOnTheFeedIsExplained(t *testing.T) {
	s := newScript(t)
	s.now = s.now.Add(firstNoticeAfter)
	s.answer(Lane{0, Feed}, nil, io.EOF)
	if !strings.Contains(s.log.String(), "super.users") {
		t.Errorf("logged %q", s.log.String())
	}
}

func TestBrokenHeartbeatConnectionIsReplacedAtOnce(t *testing.T) {
	s := joined(t)
	s.answer(Lane{1, Heartbeats}, nil, io.EOF)
	if _, redialled := s.calls[Lane{1, Heartbeats}]; !redialled {
		t.Error("it waits")
	}
}

func TestShutdownIsBoundedWhenTheQuorumCommitsNothing(t *testing.T) {
	s := joined(t)
	s.Shutdown()
	for range shutdownPatience / (250 * time.Millisecond) {
		if over, _ := s.Stopped(); over || !s.nextHeartbeat().WantShutdown {
			t.Fatal("it gave up early")
		}
	}
	s.nextHeartbeat()
	if over, err := s.Stopped(); !over || err == nil || s.MarkerEpoch() != 5 {
		t.Errorf("over: %v; error %v; epoch %d", over, err, s.MarkerEpoch())
	}
}

func TestBrokerThatNeverRegisteredKeepsItsMarker(t *testing.T) {
	s := newScript(t)
	s.Shutdown()
	s.step()
	if over, err := s.Stopped(); !over || err != nil || s.MarkerEpoch() != 3 {
		t.Errorf("over: %v; error %v; epoch %d", over, err, s.MarkerEpoch())
	}
}
