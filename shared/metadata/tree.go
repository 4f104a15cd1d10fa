package metadata

import (
	"cmp"
	"iter"
	"slices"
)

// tree is a persistent AVL tree; nil is the empty one. A change copies the path to one key and shares
// the rest, which is what lets diffTrees skip everything that did not change.
type tree[K cmp.Ordered, V comparable] struct {
	left, right *tree[K, V]
	value       V
	key         K
	levels      int8
}

func (t *tree[K, V]) height() int8 {
	if t == nil {
		return 0
	}
	return t.levels
}

// get returns the zero value for an absent key.
func (t *tree[K, V]) get(key K) (value V) {
	for t != nil {
		switch {
		case key == t.key:
			return t.value
		case key < t.key:
			t = t.left
		default:
			t = t.right
		}
	}
	return value
}

func (t *tree[K, V]) put(key K, value V) *tree[K, V] {
	switch {
	case t == nil:
		return &tree[K, V]{key: key, value: value, levels: 1}
	case key < t.key:
		return t.balanced(t.left.put(key, value), t.right)
	case key > t.key:
		return t.balanced(t.left, t.right.put(key, value))
	}
	replaced := *t
	replaced.value = value
	return &replaced
}

// pair is a key with its value.
type pair[K cmp.Ordered, V comparable] struct {
	key   K
	value V
}

// putAll is put for pairs in strictly ascending order. It copies the paths that they share only once.
func (t *tree[K, V]) putAll(pairs []pair[K, V]) *tree[K, V] {
	if len(pairs) == 0 {
		return t
	}
	root := tree[K, V]{key: pairs[len(pairs)/2].key}
	if t != nil {
		root = *t
	}
	byKey := func(p pair[K, V], key K) int { return cmp.Compare(p.key, key) }
	i, found := slices.BinarySearchFunc(pairs, root.key, byKey)
	above := pairs[i:]
	if found {
		root.value, above = above[0].value, above[1:]
	}
	return root.joined(root.left.putAll(pairs[:i]), root.right.putAll(above))
}

// set is put, except that the zero value removes the key.
func (t *tree[K, V]) set(key K, value V) *tree[K, V] {
	if value == *new(V) {
		return t.remove(key)
	}
	return t.put(key, value)
}

// floor returns the node with the highest key that is not above key, or nil.
func (t *tree[K, V]) floor(key K) (node *tree[K, V]) {
	for t != nil {
		if key < t.key {
			t = t.left
		} else {
			node, t = t, t.right
		}
	}
	return node
}

func (t *tree[K, V]) remove(key K) *tree[K, V] {
	switch {
	case t == nil:
		return nil
	case key < t.key:
		return t.balanced(t.left.remove(key), t.right)
	case key > t.key:
		return t.balanced(t.left, t.right.remove(key))
	case t.right == nil:
		return t.left
	}
	next := t.right
	for next.left != nil {
		next = next.left
	}
	return next.balanced(t.left, t.right.remove(next.key))
}

// over puts t's entry above two subtrees.
func (t *tree[K, V]) over(left, right *tree[K, V]) *tree[K, V] {
	levels := max(left.height(), right.height()) + 1
	return &tree[K, V]{left: left, right: right, key: t.key, value: t.value, levels: levels}
}

// balanced is over for subtrees whose heights may differ by two.
func (t *tree[K, V]) balanced(left, right *tree[K, V]) *tree[K, V] {
	switch {
	case left.height() > right.height()+1:
		if inner := left.right; inner.height() > left.left.height() {
			return inner.over(left.over(left.left, inner.left), t.over(inner.right, right))
		}
		return left.over(left.left, t.over(left.right, right))
	case right.height() > left.height()+1:
		if inner := right.left; inner.height() > right.right.height() {
			return inner.over(t.over(left, inner.left), right.over(inner.right, right.right))
		}
		return right.over(t.over(left, right.left), right.right)
	}
	return t.over(left, right)
}

// joined is over for subtrees of any heights.
func (t *tree[K, V]) joined(left, right *tree[K, V]) *tree[K, V] {
	switch {
	case left.height() > right.height()+1:
		return left.balanced(left.left, t.joined(left.right, right))
	case right.height() > left.height()+1:
		return right.balanced(t.joined(left, right.left), right.right)
	}
	return t.over(left, right)
}

// each visits the entries in key order until yield returns false.
func (t *tree[K, V]) each(yield func(K, V) bool) bool {
	return t == nil || t.left.each(yield) && yield(t.key, t.value) && t.right.each(yield)
}

func (t *tree[K, V]) values() iter.Seq[V] {
	return func(yield func(V) bool) {
		t.each(func(_ K, value V) bool { return yield(value) })
	}
}

// diffTrees reports, in key order, each key whose value differs; an absent value is the zero one.
// It returns the number of steps taken, which is O(log n) for each change between related trees.
func diffTrees[K cmp.Ordered, V comparable](before, after *tree[K, V], report func(K, V, V)) (steps int) {
	var absent V
	var a, b cursor[K, V]
	a.push(before)
	b.push(after)
	for ; len(a) > 0 || len(b) > 0; steps++ {
		x, y := a.peek(), b.peek()
		switch {
		case x == y:
			a.pop()
			b.pop()
		case x.unopened > 0 && x.unopened >= y.unopened:
			a.open()
		case y.unopened > 0:
			b.open()
		case y.node == nil || x.node != nil && x.node.key < y.node.key:
			report(x.node.key, x.node.value, absent)
			a.pop()
		case x.node == nil || y.node.key < x.node.key:
			report(y.node.key, absent, y.node.value)
			b.pop()
		default:
			if x.node.value != y.node.value {
				report(x.node.key, x.node.value, y.node.value)
			}
			a.pop()
			b.pop()
		}
	}
	return steps
}

// cursor is a stack of what remains of an in-order walk, the lowest keys on top.
type cursor[K cmp.Ordered, V comparable] []pending[K, V]

type pending[K cmp.Ordered, V comparable] struct {
	node     *tree[K, V]
	unopened int8 // the height when this stands for the whole subtree; 0 for the node's own entry
}

func (c *cursor[K, V]) push(t *tree[K, V]) {
	if t != nil {
		*c = append(*c, pending[K, V]{t, t.levels})
	}
}

func (c *cursor[K, V]) peek() pending[K, V] {
	if len(*c) == 0 {
		return pending[K, V]{}
	}
	return (*c)[len(*c)-1]
}

func (c *cursor[K, V]) pop() { *c = (*c)[:len(*c)-1] }

// open replaces the subtree on top with its three parts.
func (c *cursor[K, V]) open() {
	t := c.peek().node
	c.pop()
	c.push(t.right)
	*c = append(*c, pending[K, V]{node: t})
	c.push(t.left)
}
