package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

// groupsAtOnce bounds the replies that are in memory together.
const groupsAtOnce = 50

var errNoAnswer = errors.New("its coordinator did not answer")

func (l *look) readGroups(ctx context.Context) {
	found := map[string]*Group{}
	l.eachBroker(func(b *Broker) {
		groups := l.listGroups(ctx, b.ID)
		for some := range slices.Chunk(groups, groupsAtOnce) {
			l.describeGroups(ctx, some)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, g := range groups {
			// A coordinator that is handing over lists the group too.
			if g.State != "Dead" && (found[g.ID] == nil || g.Failure == "") {
				found[g.ID] = g
			}
		}
	})
	l.Groups = slices.SortedFunc(maps.Values(found), func(a, b *Group) int { return cmp.Compare(a.ID, b.ID) })
}

func (l *look) listGroups(ctx context.Context, broker int32) (groups []*Group) {
	resp, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, l.conn.Broker(broker))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		l.gap(PartGroups, fmt.Errorf("broker %d: %w", broker, err))
		return nil
	}
	for _, g := range resp.Groups {
		groups = append(groups, &Group{
			ID: g.Group, State: g.GroupState, Protocol: cmp.Or(strings.ToLower(g.GroupType), "classic"),
			Application: g.ProtocolType, Coordinator: broker, ConsumedPerSecond: ask.Unknown, Topics: []string{},
		})
	}
	return groups
}

func (l *look) describeGroups(ctx context.Context, groups []*Group) {
	ctx, cancel := context.WithTimeout(ctx, ask.Timeout)
	defer cancel()
	ids := map[string][]string{}
	var committing []string
	for _, g := range groups {
		ids[g.Protocol] = append(ids[g.Protocol], g.ID)
		if g.Protocol != "share" {
			committing = append(committing, g.ID)
		}
	}
	var classic kadm.DescribedGroups
	var modern kadm.DescribedConsumerGroups
	var classicErr, modernErr error
	if len(ids["classic"]) > 0 { // None would mean all.
		classic, classicErr = l.conn.Admin.DescribeGroups(ctx, ids["classic"]...)
	}
	if len(ids["consumer"]) > 0 {
		modern, modernErr = l.conn.Admin.DescribeConsumerGroups(ctx, ids["consumer"]...)
	}
	offsets := l.conn.Admin.FetchManyOffsets(ctx, committing...)
	for _, g := range groups {
		var err error
		if described, ok := classic[g.ID]; ok {
			err = g.addClassic(described)
		} else if described, ok := modern[g.ID]; ok {
			err = g.addModern(described)
		} else if g.Protocol == "classic" || g.Protocol == "consumer" {
			err = cmp.Or(classicErr, modernErr, errNoAnswer)
		}
		if err = cmp.Or(err, offsets[g.ID].Err); errors.Is(err, kerr.GroupIDNotFound) {
			g.State = "Dead"
		} else if err != nil {
			g.Failure = ask.Explain(err)
		}
		g.addPositions(offsets[g.ID].Fetched)
	}
}

func (g *Group) addClassic(described kadm.DescribedGroup) error {
	if described.Err != nil {
		return described.Err
	}
	g.State, g.Assignor = described.State, described.Protocol
	for _, m := range described.Members {
		assigned := map[string][]int32{}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assignment.Topics {
				assigned[t.Topic] = slices.Sorted(slices.Values(t.Partitions))
			}
		}
		g.addMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, assigned)
	}
	return nil
}

func (g *Group) addModern(described kadm.DescribedConsumerGroup) error {
	if described.Err != nil {
		return described.Err
	}
	g.State, g.Assignor = described.State, described.AssignorName
	for _, m := range described.Members {
		assigned := map[string][]int32{}
		for topic, partitions := range m.Assignment {
			assigned[topic] = slices.Sorted(maps.Keys(partitions))
		}
		g.addMember(m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, assigned)
	}
	return nil
}

func (g *Group) addMember(id string, instance *string, client, host string, assigned map[string][]int32) {
	g.MemberCount++
	g.Members = append(g.Members, Member{
		ID: id, InstanceID: *cmp.Or(instance, new("")), ClientID: client, Host: strings.TrimPrefix(host, "/"),
		Assignment: assigned,
	})
}

func (g *Group) addPositions(committed kadm.OffsetResponses) {
	positions := map[ask.PartitionID]Position{}
	committed.Each(func(o kadm.OffsetResponse) {
		if o.Err == nil && o.At >= 0 {
			positions[ask.PartitionID{Topic: o.Topic, Index: o.Partition}] =
				Position{Topic: o.Topic, Partition: o.Partition, Committed: o.At}
		}
	})
	for i, m := range g.Members {
		for topic, partitions := range m.Assignment {
			for _, index := range partitions {
				id := ask.PartitionID{Topic: topic, Index: index}
				p, ok := positions[id]
				if !ok {
					p = Position{Topic: topic, Partition: index, Committed: ask.Unknown}
				}
				p.Member = &g.Members[i]
				positions[id] = p
			}
		}
	}
	g.Positions = slices.AppendSeq(make([]Position, 0, len(positions)), maps.Values(positions))
	slices.SortFunc(g.Positions, byPartition)
}

// measure works out the lag. Records that retention has deleted do not count, since nobody will read them.
func (g *Group) measure(s *Snapshot) {
	if g.Incomplete = g.Failure != ""; g.Incomplete || len(g.Positions) == 0 {
		g.Lag = ask.Unknown
	}
	for i := range g.Positions {
		position := &g.Positions[i]
		position.End, position.Lag = ask.Unknown, ask.Unknown
		if !slices.Contains(g.Topics[max(len(g.Topics)-1, 0):], position.Topic) {
			g.Topics = append(g.Topics, position.Topic)
		}
		p := s.partition(position.Topic, position.Partition)
		if p == nil || g.Failure != "" {
			continue
		} else if p.Messages() < 0 {
			g.Incomplete = true
			continue
		}
		position.End, position.Lag = p.End, max(p.End-max(position.Committed, p.Start), 0)
		g.Lag += position.Lag
		if position.Member != nil {
			position.Member.Lag += position.Lag
		}
	}
}
