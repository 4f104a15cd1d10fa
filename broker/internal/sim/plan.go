package sim

import (
	"math/rand/v2"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/txn"
)

// plan is what stays fixed during a run. Seeds differ widely in it, because a fault that is always present
// hides the bugs that need its absence.
type plan struct {
	voters, brokers, dirs int
	topics, partitions    int
	replicas, minISR      int

	moves       bool // an operator changes the layout during the faults
	spares      int  // further brokers, which the operator may add
	leastCopies int  // the operator asks for no smaller minimum ISR or replication factor

	// Each of these is off when zero.
	deletes        bool // clients call DeleteRecords
	retentionAge   time.Duration
	retentionBytes int
	keys           int // of a compacted topic

	// Clients run transactions unless their time-out is zero.
	transactionTimeout, transferPause time.Duration
	protocols                         [tellerCount]txn.Version

	flushMessages      int // 0 leaves it unset
	segmentBytes       int64
	indexIntervalBytes int
	maxOpenFiles       int
	snapshotBytes      int64
	returnLeaders      bool

	sessionTimeout time.Duration
	maxLag         time.Duration
	fetchWait      time.Duration
	fetchBytes     int
	requestTimeout time.Duration // of clients and followers

	latency, syncTime time.Duration // at most, while all is well
	writeInterval     time.Duration // for the whole cluster, on average

	// These apply only while faults are being injected.
	lossChance, delayChance float64 // for each message
	ambushChance            float64 // for each election and ISR proposal
	echoChance              float64 // for each request about a transaction
}

func drawPlan(r *rand.Rand) plan {
	const ms = time.Millisecond
	p := plan{
		voters: oneOf(r, 1, 1, 3, 3, 3, 3, 5), dirs: oneOf(r, 1, 2),
		topics: oneOf(r, 1, 1, 2), partitions: oneOf(r, 1, 1, 2),
		replicas: oneOf(r, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5),

		flushMessages: oneOf(r, 0, 0, 0, 1, 1, 7), segmentBytes: oneOf[int64](r, 600, 4000, 1<<20, 1<<20),
		indexIntervalBytes: oneOf(r, 0, 300, 4096), maxOpenFiles: oneOf(r, 4, 4096),
		snapshotBytes: oneOf[int64](r, 200, 2000, 1<<20), returnLeaders: r.IntN(3) > 0,

		sessionTimeout: oneOf(r, 750*ms, 750*ms, 1500*ms, 3000*ms), maxLag: oneOf(r, 200*ms, 600*ms, 2000*ms, 30000*ms),
		fetchWait: oneOf(r, 150*ms, 500*ms), fetchBytes: oneOf(r, 1, 400, 1<<20, 1<<20),
		requestTimeout: oneOf(r, 700*ms, 2000*ms),

		latency: oneOf(r, ms, 4*ms, 15*ms), syncTime: oneOf(r, ms, 5*ms, 25*ms), writeInterval: 15 * ms,

		lossChance: oneOf(r, 0, 0, 0.001, 0.005), delayChance: oneOf(r, 0, 0.002, 0.02),
		ambushChance: oneOf(r, 0, 0.1, 0.4),
	}
	p.brokers = min(max(p.replicas+oneOf(r, 0, 0, 1), 2), 5)
	p.minISR = min(oneOf(r, 1, 2, 2, 2, 2, 3), p.replicas)
	if p.moves = r.IntN(2) == 0; p.moves {
		p.spares, p.leastCopies = min(oneOf(r, 1, 2, 2), 6-p.brokers), oneOf(r, 1, 2, 2)
		early := r.IntN(p.spares + 1)
		p.brokers, p.spares = p.brokers+early, p.spares-early
	}
	if r.IntN(2) == 0 {
		p.deletes = r.IntN(3) > 0
		p.retentionAge, p.retentionBytes = oneOf(r, 0, 0, 1000*ms, 5000*ms), oneOf(r, 0, 0, 1000, 6000)
	}
	if p.segmentBytes < 1<<20 && r.IntN(3) > 0 {
		p.keys = oneOf(r, 3, 40)
	}
	if r.IntN(3) == 0 {
		p.transactionTimeout, p.transferPause = oneOf(r, 1000*ms, 4000*ms), oneOf(r, 20*ms, 200*ms)
		p.echoChance = oneOf(r, 0, 0.05, 0.3, 0.3)
		for i := range p.protocols {
			p.protocols[i] = oneOf(r, txn.Classic, txn.Version2)
		}
	}
	return p
}

func (p *plan) hasTransactions() bool { return p.transactionTimeout > 0 }

func (p *plan) allPartitions() int {
	if p.hasTransactions() {
		return (p.topics + 1) * p.partitions
	}
	return p.topics * p.partitions
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
