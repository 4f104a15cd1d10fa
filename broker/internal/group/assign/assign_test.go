package assign

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func randomGroup(random *rand.Rand, subscriptions int) Group {
	var g Group
	for i := range 1 + random.IntN(6) {
		g.Topics = append(g.Topics, Topic{[16]byte{byte(i)}, 1 + random.Int32N(20)})
	}
	for range subscriptions {
		g.Subscriptions = append(g.Subscriptions, random.Perm(len(g.Topics))[:1+random.IntN(len(g.Topics))])
	}
	for range 1 + random.IntN(12) {
		g.Members = append(g.Members, Member{Subscription: random.IntN(subscriptions)})
	}
	return g
}

func (g Group) subscribes(member int, p Partition) bool {
	return slices.Contains(g.Subscriptions[g.Members[member].Subscription], int(p.Topic[0]))
}

func (g Group) from(shares [][]Partition) Group {
	g.Members = slices.Clone(g.Members)
	for i, share := range shares {
		g.Members[i].Previous = share
	}
	return g
}

func checkComplete(t *testing.T, g Group, shares [][]Partition) {
	t.Helper()
	var want []Partition
	for _, topic := range g.Topics {
		for index := range topic.Partitions {
			p := Partition{topic.ID, index}
			for m := range g.Members {
				if g.subscribes(m, p) {
					want = append(want, p)
					break
				}
			}
		}
	}
	if got := slices.SortedFunc(slices.Values(slices.Concat(shares...)), Compare); !slices.Equal(got, want) {
		t.Fatalf("assigned %v, want %v", got, want)
	}
	for m, share := range shares {
		if slices.ContainsFunc(share, func(p Partition) bool { return !g.subscribes(m, p) }) {
			t.Fatalf("member %d got a topic that it does not subscribe to: %v", m, share)
		}
	}
}

func TestUniformIsCompleteBalancedAndAtRestWhateverCameBefore(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := randomGroup(random, 1+int(seed%4))
		for i := range g.Members {
			for range random.IntN(30) {
				stray := Partition{[16]byte{byte(random.IntN(7))}, random.Int32N(22) - 1}
				g.Members[i].Previous = append(g.Members[i].Previous, stray)
			}
		}
		checkComplete(t, g, Range(g))
		shares := Uniform(g)
		checkComplete(t, g, shares)
		for rich, share := range shares {
			for poor := range shares {
				couldTake := slices.ContainsFunc(share, func(p Partition) bool { return g.subscribes(poor, p) })
				if couldTake && len(share) > len(shares[poor])+1 {
					t.Fatalf("seed %d: member %d should give to member %d: %v", seed, rich, poor, shares)
				}
			}
		}
		if again := Uniform(g.from(shares)); !reflect.DeepEqual(again, shares) {
			t.Fatalf("seed %d: %v became %v", seed, shares, again)
		}
	}
}

func TestUniformMovesPartitionsOnlyToANewcomerOrFromALeaver(t *testing.T) {
	for seed := range uint64(200) {
		g := randomGroup(rand.New(rand.NewPCG(seed, 0)), 1)
		before := Uniform(g)
		g = g.from(before)
		g.Members = append(g.Members, Member{})
		joined := Uniform(g)
		g = g.from(joined)
		g.Members = g.Members[1:]
		left := Uniform(g)
		within := func(part, whole []Partition) bool {
			return !slices.ContainsFunc(part, func(p Partition) bool { return !slices.Contains(whole, p) })
		}
		for m := range before {
			if !within(joined[m], before[m]) || !within(joined[m+1], left[m]) {
				t.Fatalf("seed %d: %v, then %v, then %v", seed, before, joined, left)
			}
		}
	}
}

func TestRangeCutsEqualTopicsAlike(t *testing.T) {
	a, b := [16]byte{0}, [16]byte{1}
	got := Range(Group{Topics: []Topic{{a, 3}, {b, 3}}, Subscriptions: [][]int{{0, 1}}, Members: make([]Member, 2)})
	want := [][]Partition{{{a, 0}, {a, 1}, {b, 0}, {b, 1}}, {{a, 2}, {b, 2}}}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func BenchmarkUniform200MembersOver2000Partitions(b *testing.B) {
	for _, subscriptions := range []int{1, 200} {
		b.Run(fmt.Sprint(subscriptions, "subscriptions"), func(b *testing.B) {
			random, g := rand.New(rand.NewPCG(1, 0)), Group{}
			for i := range 100 {
				g.Topics = append(g.Topics, Topic{[16]byte{byte(i)}, 20})
			}
			for range subscriptions {
				g.Subscriptions = append(g.Subscriptions, random.Perm(100)[:100-subscriptions/4])
			}
			for i := range 200 {
				g.Members = append(g.Members, Member{Subscription: i % subscriptions})
			}
			for b.Loop() {
				Uniform(g)
			}
		})
	}
}
