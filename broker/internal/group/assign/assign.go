// Package assign divides the partitions of a consumer group among its members. It is pure.
//
// Each assignor gives every partition that somebody subscribes to to exactly one of its subscribers, and returns
// the members' shares in their order, each sorted by Compare.
package assign

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Partition is a partition of the topic with this id.
type Partition struct {
	Topic [16]byte
	Index int32
}

// Compare orders partitions by topic id and index.
func Compare(a, b Partition) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

// Topic is a topic that can be assigned.
type Topic struct {
	ID         [16]byte
	Partitions int32
}

// Member is one consumer.
type Member struct {
	// Subscription is an index into the group's Subscriptions.
	Subscription int
	// Previous is its last share. It may name partitions that are gone, or that another member names too.
	Previous []Partition
}

// Group is the input of an assignor.
type Group struct {
	Topics []Topic
	// Subscriptions are the different ones that members have, each as distinct indexes into Topics.
	Subscriptions [][]int
	Members       []Member
}

// pool is the topics that have the same subscribers, whose partitions are therefore interchangeable. A group whose
// members all subscribe alike has one.
type pool struct {
	topics  []Topic
	members []int // ascending
}

func (g Group) pools() []*pool {
	users := make([][]int, len(g.Subscriptions))
	for i, m := range g.Members {
		users[m.Subscription] = append(users[m.Subscription], i)
	}
	subscriptions := make([][]int, len(g.Topics))
	for i, topics := range g.Subscriptions {
		for _, topic := range topics {
			subscriptions[topic] = append(subscriptions[topic], i)
		}
	}
	var pools []*pool
	byKey := map[string]*pool{}
	for i, topic := range g.Topics {
		var key []byte
		for _, subscription := range subscriptions[i] {
			key = binary.AppendUvarint(key, uint64(subscription))
		}
		p := byKey[string(key)]
		if p == nil {
			p = new(pool)
			for _, subscription := range subscriptions[i] {
				p.members = append(p.members, users[subscription]...)
			}
			slices.Sort(p.members)
			byKey[string(key)], pools = p, append(pools, p)
		}
		p.topics = append(p.topics, topic)
	}
	return slices.DeleteFunc(pools, func(p *pool) bool { return len(p.members) == 0 })
}

// Range cuts each topic into consecutive ranges, in the order of the members. Topics of equal size and with the
// same subscribers are cut alike, which joins by key rely on.
func Range(g Group) [][]Partition {
	shares := make([][]Partition, len(g.Members))
	for _, p := range g.pools() {
		for _, topic := range p.topics {
			each, extra := int(topic.Partitions)/len(p.members), int(topic.Partitions)%len(p.members)
			for i := 0; i < len(p.members) && (each > 0 || i < extra); i++ {
				m := p.members[i]
				for index := i*each + min(i, extra); index < (i+1)*each+min(i+1, extra); index++ {
					shares[m] = append(shares[m], Partition{topic.ID, int32(index)})
				}
			}
		}
	}
	return sorted(shares)
}

func sorted(shares [][]Partition) [][]Partition {
	for _, share := range shares {
		slices.SortFunc(share, Compare)
	}
	return shares
}
