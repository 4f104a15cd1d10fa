package assign

import (
	"cmp"
	"slices"
	"sort"
)

// maxPasses bounds the balancing of members whose subscriptions overlap in a long chain.
const maxPasses = 16

// Uniform evens out the members' shares as far as their subscriptions allow, and otherwise leaves partitions where
// they are. With equal subscriptions the shares differ by at most one, and no assignment that does so moves fewer.
//
// It first settles how many partitions of each pool a member gets, and only then which ones, so that balancing costs
// nothing per partition and a step that is undone later moves none.
func Uniform(g Group) [][]Partition {
	var pools []*division
	for _, p := range g.pools() {
		pools = append(pools, &division{
			pool: p, kept: make([][]Partition, len(p.members)), quotas: make([]int, len(p.members)),
		})
	}
	// The pools with the fewest choices go first.
	slices.SortStableFunc(pools, func(a, b *division) int { return len(a.members) - len(b.members) })
	loads := make([]int, len(g.Members))
	topics := keepPrevious(g.Members, pools, loads)
	for _, d := range pools {
		d.pour(d.unclaimed, loads, make([]int, len(d.members)))
	}
	for pass, changed := 0, true; changed && pass < maxPasses; pass++ {
		changed = false
		for _, d := range pools {
			changed = d.level(loads) || changed
		}
	}
	shares := make([][]Partition, len(g.Members))
	for _, d := range pools {
		d.deal(topics)
		for i, m := range d.members {
			shares[m] = append(shares[m], d.kept[i]...)
		}
	}
	return sorted(shares)
}

// division is a pool being divided. Its slices are parallel to the pool's members.
type division struct {
	*pool
	kept      [][]Partition
	quotas    []int
	unclaimed int // partitions that nobody had before
}

// claims says which partitions of a topic have a member.
type claims struct {
	in    *division
	taken []bool
}

// keepPrevious starts each member with what it had and may still have.
func keepPrevious(members []Member, pools []*division, loads []int) map[[16]byte]claims {
	topics := map[[16]byte]claims{}
	for _, d := range pools {
		for _, topic := range d.topics {
			topics[topic.ID] = claims{d, make([]bool, topic.Partitions)}
			d.unclaimed += int(topic.Partitions)
		}
	}
	for m, member := range members {
		for _, p := range member.Previous {
			topic := topics[p.Topic]
			if p.Index < 0 || int(p.Index) >= len(topic.taken) || topic.taken[p.Index] {
				continue
			}
			if i, subscribed := slices.BinarySearch(topic.in.members, m); subscribed {
				topic.taken[p.Index], topic.in.kept[i] = true, append(topic.in.kept[i], p)
				topic.in.quotas[i]++
				topic.in.unclaimed--
				loads[m]++
			}
		}
	}
	return topics
}

// pour adds count to the quotas of the least loaded members. Ties go to those below their former quota.
func (d *division) pour(count int, loads, former []int) {
	lowest := loads[slices.MinFunc(d.members, func(a, b int) int { return loads[a] - loads[b] })]
	level := lowest + sort.Search(count, func(rise int) bool {
		needed := 0
		for _, m := range d.members {
			needed += max(0, lowest+rise+1-loads[m])
		}
		return needed > count
	})
	raise := func(i, by int) {
		d.quotas[i] += by
		loads[d.members[i]] += by
		count -= by
	}
	for i, m := range d.members {
		raise(i, max(0, level-loads[m]))
	}
	for _, anyone := range []bool{false, true} {
		for i, m := range d.members {
			if count > 0 && loads[m] == level && (anyone || d.quotas[i] < former[i]) {
				raise(i, 1)
			}
		}
	}
}

// level divides the pool anew, given what its members have of the others, and says whether that changed a quota.
func (d *division) level(loads []int) bool {
	former, total := d.quotas, 0
	for i, m := range d.members {
		loads[m] -= former[i]
		total += former[i]
	}
	d.quotas = make([]int, len(former))
	d.pour(total, loads, former)
	return !slices.Equal(former, d.quotas)
}

// deal brings each member to its quota.
func (d *division) deal(topics map[[16]byte]claims) {
	var wanting []int
	for i, quota := range d.quotas {
		if kept := d.kept[i]; len(kept) < quota {
			wanting = append(wanting, i)
		} else if len(kept) > quota {
			// Giving up the highest indexes takes some of each topic rather than all of one.
			slices.SortStableFunc(kept, func(a, b Partition) int { return cmp.Compare(a.Index, b.Index) })
			for _, p := range kept[quota:] {
				topics[p.Topic].taken[p.Index] = false
			}
			d.kept[i] = kept[:quota]
		}
	}
	for _, topic := range d.topics {
		for index, taken := range topics[topic.ID].taken {
			if taken {
				continue
			}
			i := wanting[0]
			wanting, d.kept[i] = wanting[1:], append(d.kept[i], Partition{topic.ID, int32(index)})
			if len(d.kept[i]) < d.quotas[i] {
				wanting = append(wanting, i)
			}
		}
	}
}
