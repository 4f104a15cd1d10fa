package rpc

import (
	"slices"
	"sync"
	"time"
)

// How long a request that has not reached its handler may keep others waiting for the overdraft.
const stallTimeout = 30 * time.Second

// Frames above this size leave a quarter of a budget to the others. Clients' defaults stay below it.
const largeFrameBytes = 4 << 20

// budget limits the bytes that frames hold, over all connections.
//
// Frames grow as they arrive, so half-read ones could use up the budget and wait for each other for ever.
// Therefore one claim at a time, the one that has waited longest, holds the overdraft: it is taken off the
// books and gets all it asks for. Memory stays within the budget plus one frame.
type budget struct {
	sizeBytes int
	onWait    func() // may be nil, and must not block

	mu        sync.Mutex
	freeBytes int
	waiting   []*claim // oldest first; empty unless there is an overdraft
	overdraft *claim
	stall     *time.Timer
}

// claim is one frame's share of a budget.
type claim struct {
	budget    *budget
	owner     claimant
	large     bool
	heldBytes int
	wantBytes int // above heldBytes while waiting
}

type claimant interface {
	// granted is called under budget.mu when a wait ends.
	granted()
	// stalled is called on a goroutine of its own when the overdraft has lasted stallTimeout and others wait.
	stalled()
}

func (b *budget) open(sizeBytes int, onWait func()) {
	b.sizeBytes, b.freeBytes, b.onWait = sizeBytes, sizeBytes, onWait
}

func (b *budget) isContended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0
}

// grow raises the claim to totalBytes. If it returns false, call it again after granted.
func (cl *claim) grow(totalBytes int) bool {
	b := cl.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if totalBytes <= cl.heldBytes {
		return true
	}
	wasWaiting := cl.wantBytes > cl.heldBytes
	cl.wantBytes = totalBytes
	if wasWaiting {
		return false
	}
	if b.grant(cl) {
		return true
	}
	b.waiting = append(b.waiting, cl)
	if b.onWait != nil {
		b.onWait()
	}
	return false
}

func (cl *claim) release() {
	b := cl.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overdraft == cl {
		b.overdraft = nil
		b.stall.Stop()
	} else {
		b.freeBytes += cl.heldBytes
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(other *claim) bool {
		if other == cl {
			return true
		}
		if !b.grant(other) {
			return false
		}
		other.owner.granted()
		return true
	})
}

func (b *budget) grant(cl *claim) bool {
	availableBytes := b.freeBytes
	if cl.large {
		availableBytes -= b.sizeBytes / 4
	}
	switch needBytes := cl.wantBytes - cl.heldBytes; {
	case b.overdraft == cl:
	case needBytes <= availableBytes:
		b.freeBytes -= needBytes
	case b.overdraft == nil:
		b.freeBytes += cl.heldBytes
		b.overdraft, b.stall = cl, time.AfterFunc(stallTimeout, cl.checkStall)
	default:
		return false
	}
	cl.heldBytes = cl.wantBytes
	return true
}

func (cl *claim) checkStall() {
	b := cl.budget
	b.mu.Lock()
	blocking := b.overdraft == cl && len(b.waiting) > 0
	if b.overdraft == cl {
		b.stall.Reset(stallTimeout)
	}
	b.mu.Unlock()
	if blocking {
		cl.owner.stalled()
	}
}
