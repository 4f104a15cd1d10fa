package metadata

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func wantBalanced(t *testing.T, n *tree[int, int]) {
	if n == nil {
		return
	}
	left, right := n.left.height(), n.right.height()
	if n.levels != max(left, right)+1 || left > right+1 || right > left+1 {
		t.Fatalf("key %d has height %d over subtrees of %d and %d", n.key, n.levels, left, right)
	}
	wantBalanced(t, n.left)
	wantBalanced(t, n.right)
}

func TestEveryVersionOfATreeMatchesAMapAndDiffsAgainstAnyOther(t *testing.T) {
	const keys = 200
	rng := rand.New(rand.NewPCG(1, 2))
	trees, models := []*tree[int, int]{nil}, []map[int]int{{}}
	for i := range 2000 {
		next, model, key := trees[i], maps.Clone(models[i]), rng.IntN(keys)
		if rng.IntN(3) == 0 {
			next = next.remove(key)
			delete(model, key)
		} else {
			model[key] = 1 + rng.IntN(3)
			next = next.put(key, model[key])
		}
		wantBalanced(t, next)
		trees, models = append(trees, next), append(models, model)
	}
	for a := range trees {
		b := []int{max(a-1, 0), rng.IntN(len(trees))}[a%2]
		var got, want [][3]int
		diffTrees(trees[a], trees[b], func(key, was, is int) { got = append(got, [3]int{key, was, is}) })
		for key := range keys {
			if value := trees[a].get(key); value != models[a][key] {
				t.Fatalf("version %d has %d at key %d, want %d", a, value, key, models[a][key])
			}
			if models[a][key] != models[b][key] {
				want = append(want, [3]int{key, models[a][key], models[b][key]})
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("versions %d and %d differ by %v, want %v", a, b, got, want)
		}
	}
}

func TestDiffingOneChangeTakesLogarithmicSteps(t *testing.T) {
	const size = 100_000
	var large *tree[int, int]
	for key := range size {
		large = large.put(2*key, 1)
	}
	for key := 0; key < 2*size; key += 997 {
		for _, changed := range []*tree[int, int]{large.put(key, 2), large.remove(key)} {
			if steps := diffTrees(large, changed, func(_, _, _ int) {}); steps > 150 {
				t.Fatalf("a change at key %d took %d steps", key, steps)
			}
		}
	}
}

func TestPuttingManyEqualsPuttingEach(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var atOnce, singly *tree[int, int]
		for range 8 {
			var pairs []pair[int, int]
			for key, left := rng.IntN(400), rng.IntN(1<<rng.IntN(9)); left > 0; left-- {
				key += 1 + rng.IntN(2)
				pairs = append(pairs, pair[int, int]{key, 1 + rng.IntN(1000)})
			}
			atOnce = atOnce.putAll(pairs)
			for _, p := range pairs {
				singly = singly.put(p.key, p.value)
			}
			wantBalanced(t, atOnce)
			diffTrees(singly, atOnce, func(key, want, got int) { t.Fatalf("key %d has %d, want %d", key, got, want) })
		}
	}
}
