package config

import (
	"testing"
	"time"
)

func TestEveryTransactionKeyReachesItsField(t *testing.T) {
	settings := map[string]string{
		"transaction.max.timeout.ms": "1", "transactional.id.expiration.ms": "2",
		"transactional.id.max.per.partition": "3", "transaction.state.log.num.partitions": "4",
		"transaction.state.log.replication.factor": "5", "transaction.state.log.min.isr": "6",
		"transaction.state.log.segment.bytes": "7000000",
	}
	wantEqual(t, "keys", len(settings), len(transactionKeys))
	c, err := FromMap(settings)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "fields", c.Transactions, Transactions{time.Millisecond, 2 * time.Millisecond, 3, 4, 5, 6, 7000000})
}
