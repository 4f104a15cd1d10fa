package alert

import (
	"slices"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

func TestAnAlertDoesNotClearBecauseThingsGotWorse(t *testing.T) {
	var told []string
	tracker := NewTracker("c", Rules{}, func(a Alert) { told = append(told, string(a.Status)+" "+string(a.Kind)) })
	for _, step := range []struct {
		partitions watch.Replication
		want       string
	}{
		{watch.Replication{UnderReplicated: 1}, "firing partitions-under-replicated"},
		{watch.Replication{UnderMinISR: 1}, "firing partitions-under-min-isr"},
		{watch.Replication{Offline: 1}, "firing partitions-offline"},
		{watch.Replication{UnderMinISR: 1}, "resolved partitions-offline"},
		{watch.Replication{UnderReplicated: 1}, "resolved partitions-under-min-isr"},
		{watch.Replication{}, "resolved partitions-under-replicated"},
	} {
		told = nil
		tracker.Observe(time.Unix(1, 0), &watch.Snapshot{Totals: watch.Totals{Replication: step.partitions}})
		if !slices.Equal(told, []string{step.want}) {
			t.Errorf("%+v: told %q, want %q", step.partitions, told, step.want)
		}
	}
}

func TestALagAlertOfAVanishedGroupWaitsOnlyForCoordinators(t *testing.T) {
	rule, err := ParseLagRule("0")
	if err != nil {
		t.Fatal(err)
	}
	offline := watch.Replication{Offline: 1}
	for _, c := range []struct {
		offsetsTopic watch.Replication
		want         Status
	}{{offline, Firing}, {watch.Replication{}, Resolved}} {
		var got Status
		tracker := NewTracker("c", Rules{Lag: []LagRule{rule}}, func(a Alert) {
			if a.Kind == watch.Lagging {
				got = a.Status
			}
		})
		tracker.Observe(time.Unix(1, 0), &watch.Snapshot{Groups: []*watch.Group{{ID: "g", Lag: 1}}})
		tracker.Observe(time.Unix(2, 0), &watch.Snapshot{
			Totals: watch.Totals{Replication: offline},
			Topics: []*watch.Topic{{Name: "__consumer_offsets", Replication: c.offsetsTopic}},
		})
		if got != c.want {
			t.Errorf("with the offsets topic at %+v, the alert is %s, want %s", c.offsetsTopic, got, c.want)
		}
	}
}

func TestAGroupsIDIsOneLineOfPlainTextInAChat(t *testing.T) {
	got := chatMarkup.Replace("@all [a](b)\n<c>")
	if want := "@\u200ball [a]\u200b(b)\\n&lt;c&gt;"; got != want {
		t.Errorf("got %+q, want %+q", got, want)
	}
}
