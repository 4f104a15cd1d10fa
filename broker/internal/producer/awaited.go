package producer

import "slices"

// maxAwaited need only cover the producers whose first batches are being verified or repeated at one time.
const maxAwaited = 256

// awaited holds the earliest batch that each unknown producer has offered, oldest first. Such a producer may begin at
// any sequence. But if its first batch fails verification for a moment, the next one in flight must not take its place,
// after which the first could never be stored (KAFKA-14920). Only a leader has any, and they are not in snapshots.
type awaited []Claim

func (a awaited) index(id int64) int {
	return slices.IndexFunc(a, func(c Claim) bool { return c.ProducerID == id })
}

func (a *awaited) note(c Claim) {
	if i := a.index(c.ProducerID); i >= 0 {
		if known := &(*a)[i]; c.Epoch > known.Epoch || c.Epoch == known.Epoch && c.Sequence < known.Sequence {
			*known = c
		}
		return
	}
	if len(*a) == maxAwaited {
		*a = slices.Delete(*a, 0, 1)
	}
	*a = append(*a, c)
}

// first returns the sequence with which a producer must begin, given that of its batch.
func (a awaited) first(id int64, epoch int16, sequence int32) int32 {
	if i := a.index(id); i >= 0 && a[i].Epoch == epoch {
		return min(a[i].Sequence, sequence)
	}
	return sequence
}

func (a *awaited) forget(id int64) {
	if i := a.index(id); i >= 0 {
		if *a = slices.Delete(*a, i, i+1); len(*a) == 0 {
			*a = nil
		}
	}
}
