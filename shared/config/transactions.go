package config

import "time"

// Transactions holds the settings of the transaction coordinator.
type Transactions struct {
	MaxTimeout         time.Duration
	IDExpiration       time.Duration
	MaxIDsPerPartition int

	// These shape __transaction_state when it is created.
	Partitions        int32
	ReplicationFactor int16 // -1: as many as there are brokers, up to three.
	MinISR            int32
	SegmentBytes      int64
}

var transactionKeys = []row{
	{"transaction.max.timeout.ms", intFrom(1), "900000", "The longest transaction.timeout.ms a producer may ask for."},
	{"transactional.id.expiration.ms", intFrom(1), "604800000", "How long an unused transactional id is kept."},
	{"transactional.id.max.per.partition", intFrom(1), "50000",
		"The most transactional ids in one partition of __transaction_state. Kafka has no such limit."},
	{"transaction.state.log.num.partitions", intFrom(1), "50",
		"Partitions of __transaction_state, when it is created."},
	{"transaction.state.log.replication.factor", replicationFactor.orMinusOne(), "-1",
		"Replicas of __transaction_state. -1: one per broker, up to three. Kafka's default is 3."},
	{"transaction.state.log.min.isr", intFrom(1), "2",
		"min.insync.replicas of __transaction_state, which is capped at its replicas."},
	{"transaction.state.log.segment.bytes", intFrom(1 << 20), "104857600", "Segment size of __transaction_state."},
}

func (c *Config) readTransactions() {
	v := c.values
	c.Transactions = Transactions{
		MaxTimeout:         v.get("transaction.max.timeout.ms").milliseconds(),
		IDExpiration:       v.get("transactional.id.expiration.ms").milliseconds(),
		MaxIDsPerPartition: v.get("transactional.id.max.per.partition").int(),
		Partitions:         int32(v.get("transaction.state.log.num.partitions").int()),
		ReplicationFactor:  int16(v.get("transaction.state.log.replication.factor").int()),
		MinISR:             int32(v.get("transaction.state.log.min.isr").int()),
		SegmentBytes:       v.get("transaction.state.log.segment.bytes").int64(),
	}
}
