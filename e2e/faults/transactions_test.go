package faults

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
	"github.com/klamm-mq/klamm/e2e/internal/proxy"
)

func TestTransfersKeepTheirTotalThroughKillsOfBrokersCoordinatorsAndClients(t *testing.T) {
	runIn(t, smoke, full)
	const tellers = 4
	r := start(t, usual().idle())
	b := r.openBank(tellers)
	kills := int32(6)
	if *suite == full {
		kills = 36
	}
	for i := range kills {
		var victim *cluster.Node
		switch name := tellerName(i % tellers); i % 3 {
		case 0:
			victim = b.awaitCoordinator(name)
		case 1:
			r.eventually("the group has a coordinator", func() (err error) {
				victim, err = r.coordinator(name)
				return err
			})
		default:
			victim = b.ledgerLeader(i / 3 % r.partitions)
		}
		r.must(victim.Kill())
		r.must(dropTails(victim))
		b.awaitTransfers()
		r.startNodes(victim)
		r.awaitHealthy()
	}
	r.finish()
}

// withEachProtocol gives a test a clerk of each protocol in turn, on one cluster.
func withEachProtocol(t *testing.T, test func(*clerk)) {
	runIn(t, smoke, full)
	r := start(t, usual().idle())
	b := r.openBank(0)
	for _, teller := range []int32{version2Teller, classicTeller} {
		test(b.hire(teller))
		r.awaitHealthy()
	}
	r.finish()
}

func (b *bank) ledgerLeader(partition int32) *cluster.Node {
	b.t.Helper()
	var state partitionState
	b.eventually("the ledger has a leader", func() (err error) {
		state, _, err = b.ledgerPartition(partition)
		return err
	})
	return b.Nodes[state.Leader]
}

// without runs a step while a broker is down, after a loss of power.
func (r *rig) without(n *cluster.Node, step func()) {
	r.t.Helper()
	r.must(n.Kill())
	r.must(dropTails(n))
	step()
	r.startNodes(n)
	r.awaitHealthy()
}

func TestTransactionStaysWholeWhenItsCoordinatorMoves(t *testing.T) {
	withEachProtocol(t, func(c *clerk) {
		c.begin(0)
		c.post(0)
		c.postCursor()
		c.without(c.awaitCoordinator(c.name), func() {
			c.post(1)
			c.commit()
		})

		// A commit that only the old coordinator stored loses to an abort at the new one, also once it is back.
		c.prepare(1)
		old := c.awaitCoordinator(c.name)
		heal := c.silence(names(brokerName, old), names(brokerName, except(c.Brokers(), old)...))
		if c.endAt(old, true) == nil {
			c.t.Fatal("a commit was acknowledged that no follower had")
		}
		c.must(old.Kill())
		c.must(c.end(false))
		heal()
		c.startNodes(old)
		c.awaitHealthy()

		c.prepare(2)
		successor := c.hire(c.teller)
		c.without(c.awaitCoordinator(c.name), func() {
			c.wantRefusal(c.end(true), kerr.ProducerFenced)
			successor.prepare(2)
			successor.commit()
		})
	})
}

func TestLateOrUnannouncedProduceIsRefusedAndReadersGoOn(t *testing.T) {
	withEachProtocol(t, func(c *clerk) {
		want := kerr.InvalidProducerEpoch
		if isClassic(c.teller) {
			want = kerr.TransactionAbortable
		}
		c.begin(0)
		c.post(0)
		late := *c
		c.must(c.end(false))
		c.awaitState(c.name, "CompleteAbort")
		refused := func() {
			c.wantRefusal(late.produce(0), want) // behind the abort marker
			c.wantRefusal(late.produce(1), want) // where the transaction never was
		}
		refused()
		c.without(c.ledgerLeader(0), refused)

		c.begin(2)
		c.post(0)
		c.wantRefusal(late.produce(1), want) // nor is the next one there
		c.post(1)
		c.postCursor()
		c.commit()
		c.prepare(0)
		c.commit()
	})
}

func TestDelayedEndTxnOfVersion2EndsNothing(t *testing.T) {
	runIn(t, smoke, full)
	r := start(t, usual().idle())
	c := r.openBank(0).hire(version2Teller)
	for _, commit := range []bool{true, false} {
		c.prepare(0)
		delayed := *c
		if commit {
			c.commit()
		} else {
			r.must(c.end(false))
		}
		c.begin(1)
		c.post(0)
		c.wantRefusal(delayed.end(commit), kerr.ProducerFenced)
		r.without(c.awaitCoordinator(c.name), func() { c.wantRefusal(delayed.end(commit), kerr.ProducerFenced) })
		c.post(1)
		c.postCursor()
		c.commit()
	}
	r.finish()
}

// This is the exposure that the manual states. It also shows that the checker sees a torn transaction.
func TestDelayedEndTxnOfAClassicClientTearsTheNextTransaction(t *testing.T) {
	runIn(t, full)
	b := start(t, usual().idle()).openBank(0)
	c := b.hire(classicTeller)
	c.prepare(0)
	delayed := *c
	c.commit()
	c.begin(1)
	c.post(0)
	c.settle(history.Unknown)
	b.must(delayed.end(true))
	if verdict := b.judge(); !slices.Equal(verdict.Kinds(), []history.Kind{history.Unbalanced, history.Torn}) {
		t.Errorf("the checker found:\n%s", verdict)
	}
}

func TestMarkersAreWrittenAcrossLeaderChangesAndTopicDeletion(t *testing.T) {
	withEachProtocol(t, func(c *clerk) {
		coordinator := c.awaitCoordinator(c.name)
		var leader *cluster.Node
		var partition int32
		c.eventually("another broker leads a partition of the ledger", func() error {
			partition = (partition + 1) % c.partitions
			if coordinator, leader = c.awaitCoordinator(c.name), c.ledgerLeader(partition); leader == coordinator {
				return fmt.Errorf("%s leads partition %d", leader, partition)
			}
			return nil
		})
		doomed := fmt.Sprint("doomed-", c.teller)
		c.createTopicOn(doomed, leader)
		c.prepare(partition)
		c.add(doomed, 0)

		heal := c.network.Cut(proxy.Reset, links(names(brokerName, coordinator), names(brokerName, leader))...)
		c.must(leader.Pause()) // in case the coordinator has moved meanwhile
		c.commit()
		c.must(leader.Kill())
		heal()
		c.eventually("the ledger's new leader has the marker", c.caughtUp)
		c.awaitState(c.name, "PrepareCommit") // the other topic has no leader

		coordinator = c.awaitCoordinator(c.name)
		c.must(coordinator.Restart(c.ctx))
		c.awaitState(c.name, "PrepareCommit")
		c.deleteTopic(doomed)
		c.awaitState(c.name, "CompleteCommit")
		c.prepare(partition)
		c.commit()
		c.startNodes(leader)
	})
}

func (r *rig) createTopicOn(name string, n *cluster.Node) {
	r.t.Helper()
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: 1000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{n.ID}}},
	}}}
	r.eventually(name+" is created", func() error {
		resp, err := ask[*kmsg.CreateTopicsResponse](r.ctx, n.Addr(), req)
		if err != nil || resp.Topics[0].ErrorCode == kerr.TopicAlreadyExists.Code {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
}

func (r *rig) deleteTopic(name string) {
	r.t.Helper()
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: 1000, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
	r.eventually(name+" is deleted", func() error {
		resp, err := ask[*kmsg.DeleteTopicsResponse](r.ctx, running(r.Brokers())[0].Addr(), req)
		if err != nil || resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
}
