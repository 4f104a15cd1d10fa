package api

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/replicas"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// writeOnlyLog starts empty and commits at once.
type writeOnlyLog struct {
	coordinator.Log
	end int64
}

func (*writeOnlyLog) Bounds() (start, end int64)                             { return 0, 0 }
func (*writeOnlyLog) ReadBatches(int64, int) ([]byte, error)                 { return nil, nil }
func (*writeOnlyLog) Witnessed() bool                                        { return true }
func (*writeOnlyLog) MaxBatchBytes() int                                     { return 1 << 20 }
func (l *writeOnlyLog) Append(batch.Batch) (int64, error)                    { l.end++; return l.end, nil }
func (*writeOnlyLog) AwaitCommit(_ int64, _ time.Duration, done func(error)) { done(nil) }

// secretsDenied allows everything but the cluster and resources named "secret".
type secretsDenied struct{}

func (secretsDenied) Allows(a auth.Action) bool {
	return a.Name != "secret" && a.Resource != kmsg.ACLResourceTypeCluster
}

var groupTestTopics = map[string][16]byte{metadata.OffsetsTopic: {1}, "events": {2}, "secret": {3}, "gone": {4}}

// groupClient talks to a server that coordinates every group and holds no replica.
type groupClient struct {
	t      *testing.T
	client *rpc.Client
	groups *coordinator.Coordinator
}

func newGroupClient(t *testing.T) groupClient {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	logger, fs := slog.New(slog.DiscardHandler), vfs.NewMem()
	var records []metadata.Record
	for _, name := range []string{metadata.OffsetsTopic, "events", "secret"} {
		records = append(records, metadata.TopicRecord{ID: groupTestTopics[name], Name: name},
			metadata.PartitionRecord{
				ID:        metadata.PartitionID{TopicID: groupTestTopics[name]},
				Partition: metadata.Partition{Leader: metadata.NoLeader, MinISR: 1, Replicas: []int32{9}},
			})
	}
	image, err := metadata.Empty().Apply(1, records)
	check(err)
	dir, err := datadir.Open(fs, "/data", 1, func() [16]byte { return [16]byte{1} })
	check(err)
	store, err := log.OpenStore(log.StoreOptions{FS: fs, Dirs: []*datadir.Dir{dir}, Logger: logger})
	check(err)
	defaults, err := config.FromMap(nil)
	check(err)
	set := replicas.NewSet(replicas.Options{NodeID: 1, Config: defaults, Store: store, Logger: logger})
	set.Apply(image, metadata.Delta{}, time.Now())

	groups := coordinator.New(coordinator.Options{
		Config: group.Config{
			MaxSessionTimeout: time.Hour, MaxSize: 1, Consumer: group.ConsumerConfig(defaults.ConsumerProtocol),
		},
		Image: set.Image, Logger: logger,
	})
	t.Cleanup(groups.Close)
	groups.Lead(0, new(writeOnlyLog))
	s := &Server{
		config: &config.Config{DeleteTopicEnable: true}, replicas: set, groups: groups, authorizer: secretsDenied{},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	table := rpc.NewTable(append(s.groupAPIs(), s.adminAPIs()...)...)
	server := rpc.Serve(listener, "TEST", table, rpc.ServerOptions{Logger: logger})
	t.Cleanup(func() { server.Close() })
	client, err := rpc.Dial(t.Context(), listener.Addr().String(), rpc.ClientOptions{ClientID: "app"})
	check(err)
	t.Cleanup(client.Close)

	c := groupClient{t, client, groups}
	for c.list(kmsg.ListGroupsRequest{}) != "0" { // until the empty partition is loaded
	}
	return c
}

// cappedRequest makes the client pick an older version.
type cappedRequest struct {
	kmsg.Request
	version int16
}

func (r cappedRequest) MaxVersion() int16 { return r.version }

func (c groupClient) do(version int16, req kmsg.Request) kmsg.Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	resp, err := c.client.Do(ctx, cappedRequest{req, min(version, req.MaxVersion())})
	if err != nil {
		c.t.Fatal(err)
	}
	return resp
}

// expect compares the printed values, which are separated by spaces.
func (c groupClient) expect(want string, got ...any) {
	c.t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		c.t.Errorf("got %q, want %q", text, want)
	}
}

func (c groupClient) list(req kmsg.ListGroupsRequest) string {
	resp := c.do(5, &req).(*kmsg.ListGroupsResponse)
	text := fmt.Sprint(resp.ErrorCode)
	for _, g := range resp.Groups {
		text += " " + g.Group
	}
	return text
}

// commit stores offset 7 for partitions 0 and 1 of each topic, and returns the error codes.
func (c groupClient) commit(version int16, id string, topics ...string) (codes []int16) {
	req := &kmsg.OffsetCommitRequest{Group: id, Generation: -1}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: name, TopicID: groupTestTopics[name],
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7, LeaderEpoch: 2}, {Partition: 1}},
		})
	}
	for _, t := range c.do(version, req).(*kmsg.OffsetCommitResponse).Topics {
		for _, p := range t.Partitions {
			codes = append(codes, p.ErrorCode)
		}
	}
	return codes
}

// fetch asks for partition 0 of each topic. It prints the group's code, then offset/epoch/code of each.
func (c groupClient) fetch(version int16, id string, topics []string) string {
	req := &kmsg.OffsetFetchRequest{Group: id, Groups: []kmsg.OffsetFetchRequestGroup{{Group: id}}}
	if topics != nil {
		req.Topics = make([]kmsg.OffsetFetchRequestTopic, len(topics))
		req.Groups[0].Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(topics))
	}
	for i, name := range topics {
		req.Topics[i] = kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: []int32{0}}
		req.Groups[0].Topics[i] = kmsg.OffsetFetchRequestGroupTopic{
			Topic: name, TopicID: groupTestTopics[name], Partitions: []int32{0},
		}
	}
	resp := c.do(version, req).(*kmsg.OffsetFetchResponse)
	var partitions []kmsg.OffsetFetchResponseTopicPartition
	for _, t := range resp.Topics {
		partitions = append(partitions, t.Partitions...)
	}
	for _, g := range resp.Groups {
		resp.ErrorCode = g.ErrorCode
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				partitions = append(partitions, kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	text := fmt.Sprint(resp.ErrorCode)
	for _, p := range partitions {
		text += fmt.Sprintf(" %d/%d/%d", p.Offset, p.LeaderEpoch, p.ErrorCode)
	}
	return text
}

func (c groupClient) join(version int16, id, memberID string) *kmsg.JoinGroupResponse {
	return c.do(version, &kmsg.JoinGroupRequest{
		Group: id, MemberID: memberID, SessionTimeoutMillis: 600_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("wish")}},
	}).(*kmsg.JoinGroupResponse)
}

func (c groupClient) describe(version int16, ids ...string) []kmsg.DescribeGroupsResponseGroup {
	return c.do(version, &kmsg.DescribeGroupsRequest{Groups: ids}).(*kmsg.DescribeGroupsResponse).Groups
}

func TestMemberLivesItsLifeAtEveryVersion(t *testing.T) {
	c := newGroupClient(t)
	for version := range int16(10) {
		joined := c.join(version, "g", "")
		if version >= 4 {
			c.expect("79 -1", joined.ErrorCode, joined.Generation)
			joined = c.join(version, "g", joined.MemberID)
		}
		id := joined.MemberID
		c.expect("0 1 range true", joined.ErrorCode, joined.Generation, *joined.Protocol, joined.LeaderID == id)
		synced := c.do(version, &kmsg.SyncGroupRequest{
			Group: "g", MemberID: id, Generation: 1, ProtocolType: new("consumer"), Protocol: new("range"),
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
				{MemberID: id, MemberAssignment: []byte("all")},
			},
		}).(*kmsg.SyncGroupResponse)
		beat := c.do(version, &kmsg.HeartbeatRequest{Group: "g", MemberID: id, Generation: 1})
		c.expect("0 all", synced.ErrorCode, string(synced.MemberAssignment))
		c.expect("0", beat.(*kmsg.HeartbeatResponse).ErrorCode)
		g := c.describe(version, "g")[0]
		m := g.Members[0]
		c.expect("Stable app /127.0.0.1 wish", g.State, m.ClientID, m.ClientHost, string(m.ProtocolMetadata))
		full := c.join(version, "g", "late")
		c.expect("81", full.ErrorCode, full.MemberID)

		leave := &kmsg.LeaveGroupRequest{
			Group: "g", MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}},
		}
		c.expect("0", c.do(version, leave).(*kmsg.LeaveGroupResponse).ErrorCode)
		if again := c.do(version, leave).(*kmsg.LeaveGroupResponse); version < 3 {
			c.expect("25", again.ErrorCode)
		} else {
			c.expect("0 25", again.ErrorCode, again.Members[0].ErrorCode)
		}
		twice := &kmsg.DeleteGroupsRequest{Groups: []string{"g", "g"}}
		deleted := c.do(version, twice).(*kmsg.DeleteGroupsResponse)
		c.expect("1 0", len(deleted.Groups), deleted.Groups[0].ErrorCode)
	}
}

func TestOffsetsAreCommittedAndFetchedAtEveryVersion(t *testing.T) {
	c := newGroupClient(t)
	for version := int16(2); version <= 10; version++ {
		id, stored, codes, missing := fmt.Sprint("g", version), "7/2/0", "[0 3 3 3 29 29]", "-1/-1/0"
		if version < 6 {
			stored = "7/-1/0"
		} else if version == 10 {
			codes, missing = "[0 3 100 100 29 29]", "-1/-1/100"
		}
		c.expect(codes, c.commit(version, id, "events", "gone", "secret"))
		fetched := c.fetch(version, id, []string{"events", "gone", "secret"})
		c.expect("0 "+stored+" "+missing+" -1/-1/29", fetched)
		c.expect("0"+strings.Repeat(" "+stored, 1+maxRepeats),
			c.fetch(version, id, slices.Repeat([]string{"events"}, 3*maxRepeats)))
		c.expect("0 "+stored, c.fetch(version, id, nil))
		c.expect("0", c.fetch(version, id, []string{}))
	}
	c.expect("0 7/-1/0", c.fetch(1, "g2", []string{"events"}))

	resp := c.do(8, &kmsg.OffsetFetchRequest{
		Groups: []kmsg.OffsetFetchRequestGroup{
			{Group: "g2"}, {Group: "secret"}, {Group: "g2"}, {Group: "none"},
		},
	}).(*kmsg.OffsetFetchResponse)
	groups := resp.Groups
	c.expect("4 1 30 1", len(groups), len(groups[0].Topics), groups[1].ErrorCode, len(groups[2].Topics))

	removed := c.do(0, &kmsg.OffsetDeleteRequest{Group: "g2", Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: "events", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: 1}, {Partition: 0}}},
	}}).(*kmsg.OffsetDeleteResponse).Topics[0].Partitions
	c.expect("3 0 0", removed[0].ErrorCode, removed[1].ErrorCode, c.fetch(7, "g2", nil))
}

func TestFormerCoordinatorSaysSoWhereEachVersionLooks(t *testing.T) {
	c := newGroupClient(t)
	c.groups.Resign(0)
	c.expect("[16 3]", c.commit(8, "g", "events"))
	c.expect("0 -1/-1/16", c.fetch(1, "g", []string{"events"}))
	c.expect("16 16", c.fetch(2, "g", []string{"events"}), c.fetch(8, "g", []string{"events"}))
	c.expect("16 16", c.join(9, "g", "").ErrorCode, c.describe(5, "g")[0].ErrorCode)
}

func TestMissingGroupIsDeadAndFromVersion6AnError(t *testing.T) {
	c := newGroupClient(t)
	before, after := c.describe(5, slices.Repeat([]string{"g"}, 100)...), c.describe(6, "g")
	c.expect("17 Dead 0", len(before), before[0].State, before[0].ErrorCode)
	c.expect("Dead 69", after[0].State, after[0].ErrorCode)
	c.expect("24", c.join(9, "", "").ErrorCode)
}

func TestListGroupsFiltersByStateAndType(t *testing.T) {
	c := newGroupClient(t)
	c.commit(8, "idle", "events")
	c.join(3, "busy", "")
	c.expect("0 busy idle", c.list(kmsg.ListGroupsRequest{TypesFilter: []string{"Classic"}}))
	c.expect("0 idle", c.list(kmsg.ListGroupsRequest{StatesFilter: []string{" EMPTY", "Stable"}}))
	c.expect("0", c.list(kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}}))
}

func TestEveryGroupAPIAsksTheAuthorizer(t *testing.T) {
	const id = "secret"
	c := newGroupClient(t)
	for _, owner := range []string{id, "g"} {
		c.groups.Commit(group.Commit{
			Identity:  group.Identity{Group: owner, Generation: -1},
			Positions: []group.Position{{TopicPartition: group.TopicPartition{Topic: "secret"}}},
		}, func([]error, error) {})
	}
	c.expect("0 g 0", c.list(kmsg.ListGroupsRequest{}), c.fetch(7, "g", nil))
	deleted := c.do(2, &kmsg.DeleteGroupsRequest{Groups: []string{id}}).(*kmsg.DeleteGroupsResponse)
	codes := slices.Compact([]int16{
		c.join(9, id, "").ErrorCode,
		c.do(4, &kmsg.SyncGroupRequest{Group: id}).(*kmsg.SyncGroupResponse).ErrorCode,
		c.do(4, &kmsg.HeartbeatRequest{Group: id}).(*kmsg.HeartbeatResponse).ErrorCode,
		c.do(5, &kmsg.LeaveGroupRequest{Group: id}).(*kmsg.LeaveGroupResponse).ErrorCode,
		c.commit(9, id, "events")[0],
		c.do(7, &kmsg.OffsetFetchRequest{Group: id}).(*kmsg.OffsetFetchResponse).ErrorCode,
		c.do(0, &kmsg.OffsetDeleteRequest{Group: id}).(*kmsg.OffsetDeleteResponse).ErrorCode,
		c.describe(6, id)[0].ErrorCode,
		deleted.Groups[0].ErrorCode,
	})
	c.expect("[30]", codes)
}
