package group

// Progress is how far a group has got in one topic.
type Progress struct {
	Group, Topic string
	Members      int // of the whole group
	Committed    []Committed
}

// Committed is the offset that a group reads next in a partition.
type Committed struct {
	Partition int32
	Offset    int64
}

// Progress calls visit for each topic in which a group has offsets, with or without members. It shows commits
// that are still being replicated. Groups come in order of id, each whole or not at all: those whose offsets
// would exceed the limit are left out. It returns how many offsets it showed, and how many groups it left out.
func (s *State) Progress(maxOffsets int, visit func(Progress)) (offsets, omittedGroups int) {
	for _, g := range s.sortedGroups() {
		count := 0
		for _, commits := range g.offsets {
			count += len(commits)
		}
		if offsets+count > maxOffsets {
			omittedGroups++
			continue
		}
		offsets += count
		for topic, commits := range g.offsets {
			p := Progress{Group: g.id, Topic: topic, Members: g.size()}
			p.Committed = make([]Committed, 0, len(commits))
			for partition, c := range commits {
				p.Committed = append(p.Committed, Committed{partition, c.Offset.Offset})
			}
			visit(p)
		}
	}
	return offsets, omittedGroups
}
