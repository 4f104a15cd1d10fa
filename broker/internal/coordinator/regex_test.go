package coordinator

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/klamm-mq/klamm/broker/internal/group"
)

func TestASlowMatchThatIsAskedForAgainLeavesRoomForOtherGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, release := newBroker(t), make(chan struct{})
		var started atomic.Int32
		ask := func(groupID string, want int32) {
			t.Helper()
			b.Resolve(group.Lookup{Group: groupID, Regex: "events"}, func(string) bool {
				started.Add(1)
				<-release
				return true
			})
			if synctest.Wait(); started.Load() != want {
				t.Errorf("%d matches have started, want %d", started.Load(), want)
			}
		}
		for range maxLookups {
			ask("slow", 1)
		}
		ask("other", 2)
		close(release)
		synctest.Wait()
		ask("slow", 3)
	})
}
