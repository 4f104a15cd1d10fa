package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
)

// awaitGroup waits until the load's group is in a state, and returns its coordinator.
func (r *rig) awaitGroup(state string, members int) (coordinator *cluster.Node) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("the group is %s with %d members", state, members), func() (err error) {
		if coordinator, err = r.coordinator(group); err != nil {
			return err
		}
		req := kmsg.NewPtrDescribeGroupsRequest()
		req.Groups = []string{group}
		resp, err := ask[*kmsg.DescribeGroupsResponse](r.ctx, coordinator.Addr(), req)
		if err == nil && (resp.Groups[0].State != state || len(resp.Groups[0].Members) != members) {
			err = fmt.Errorf("it is %q with %d", resp.Groups[0].State, len(resp.Groups[0].Members))
		}
		return err
	})
	return coordinator
}

func TestGroupGoesOnWhenItsCoordinatorDiesDuringARebalance(t *testing.T) {
	runIn(t, smoke, full)
	r := start(t, usual())
	r.awaitGroup("Stable", 2)
	r.load.rebalancing.Lock()
	release := sync.OnceFunc(r.load.rebalancing.Unlock)
	defer release()
	r.load.addMember()
	coordinator := r.awaitGroup("PreparingRebalance", 3)
	r.must(coordinator.Kill())
	release()
	r.awaitGroup("Stable", 3)
	r.startNodes(coordinator)
	r.finish()
}

// bookmark commits an offset for a group without members, and returns the coordinator that acknowledged it.
func (r *rig) bookmark(groupID string, offset int64, avoid ...*cluster.Node) (coordinator *cluster.Node) {
	r.t.Helper()
	r.eventually("a commit is acknowledged", func() (err error) {
		if coordinator, err = r.coordinator(groupID); err != nil {
			return err
		} else if slices.Contains(avoid, coordinator) {
			return fmt.Errorf("%s is still named", coordinator)
		}
		ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
		defer cancel()
		conn, err := dial(ctx, coordinator.Addr())
		if err != nil {
			return err
		}
		defer conn.Close()
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group = groupID
		return r.commit(ctx, conn, req, map[int32]int64{0: offset})
	})
	return coordinator
}

func TestReplacedCoordinatorGivesNoOldOffsetAsStable(t *testing.T) {
	runIn(t, smoke, full)
	const groupID = "bookmarks"
	r := start(t, usual().idle())
	r.bookmark(groupID, 0)
	r.awaitHealthy()
	old := r.bookmark(groupID, 1)
	controllers, broker := names(controllerName, r.Controllers()...), names(brokerName, old)
	healIn, healOut := r.silence(controllers, broker), r.silence(broker, controllers)
	current := r.bookmark(groupID, 2, old)

	if offset, err := r.offsetAt(old, groupID, false); offset != 1 || err != nil {
		t.Fatalf("%s knows that it has been replaced: offset %d, error %v", old, offset, err)
	}
	if offset, err := r.offsetAt(old, groupID, true); err == nil {
		t.Errorf("the replaced coordinator calls offset %d stable", offset)
	}
	if offset, err := r.offsetAt(current, groupID, true); offset != 2 || err != nil {
		t.Errorf("its successor gives offset %d, error %v", offset, err)
	}
	healIn()
	healOut()
	r.finish()
}

func TestCommitSurvivesACoordinatorThatLosesPowerRightAfterIt(t *testing.T) {
	runIn(t, smoke, full)
	const groupID = "bookmarks" // it has no members, so no later commit covers up a loss
	r := start(t, usual())
	for offset := range int64(3) {
		coordinator := r.bookmark(groupID, offset)
		r.must(coordinator.Kill())
		r.must(dropTails(coordinator))
		// Any answer ends the wait, and the checker judges it.
		r.must(r.reachOffsets(groupID, slices.Repeat([]int64{history.NoOffset}, int(r.partitions))))
		r.startNodes(coordinator)
		r.awaitRecovery()
	}
	r.finish()
}
