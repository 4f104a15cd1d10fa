package api

// distinct lists each topic once and each of its partitions once, as Kafka does by gathering a request in a map:
// the last mention of a partition counts, and a topic without partitions drops out. It may change its argument.
func distinct[T, P any, K comparable](topics []T, split func(*T) (K, *[]P), index func(*P) int32) []T {
	count := 0
	for i := range topics {
		_, partitions := split(&topics[i])
		count += len(*partitions)
	}
	if len(topics) == 1 && count > 0 {
		if _, partitions := split(&topics[0]); plainlyDistinct(*partitions, index) {
			return topics
		}
	}
	type place struct {
		topic     int
		partition int32
	}
	out, topicAt, partitionAt := topics[:0], map[K]int{}, make(map[place]int, count)
	for i := range topics {
		name, list := split(&topics[i])
		mentioned := *list
		t, known := topicAt[name]
		if !known && len(mentioned) > 0 {
			*list = mentioned[:0]
			t, topicAt[name], out = len(out), len(out), append(out, topics[i])
		}
		for j := range mentioned {
			_, kept := split(&out[t])
			key := place{t, index(&mentioned[j])}
			if at, repeated := partitionAt[key]; repeated {
				(*kept)[at] = mentioned[j]
			} else {
				partitionAt[key], *kept = len(*kept), append(*kept, mentioned[j])
			}
		}
	}
	return out
}

// plainlyDistinct spares the usual request its maps. It may miss that partitions with high numbers are distinct.
func plainlyDistinct[P any](partitions []P, index func(*P) int32) bool {
	var seen [256]bool
	for i := range partitions {
		low := uint8(index(&partitions[i]))
		if seen[low] {
			return false
		}
		seen[low] = true
	}
	return true
}
