package sim

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutantSeeds = flag.Uint64("mutant-seeds", 0, "how many seeds a mutant may survive; 0 skips the mutants")

// A mutant is the production code with one rule switched off.
type mutant struct {
	name  string
	edits []edit
}

// An edit replaces text that must occur exactly once in a file, named from the repository's root.
type edit struct{ file, old, new string }

const (
	leaderGo      = "broker/internal/replication/leader.go"
	proposalGo    = "broker/internal/replication/proposal.go"
	followGo      = "broker/internal/partition/follow.go"
	changeGo      = "controller/internal/decide/change.go"
	electionGo    = "controller/internal/decide/election.go"
	moveGo        = "controller/internal/decide/reassignment.go"
	startGo       = "broker/internal/partition/start.go"
	readGo        = "broker/internal/partition/read.go"
	retentionGo   = "broker/internal/log/retention.go"
	applyGo       = "broker/internal/replicas/apply.go"
	sieveGo       = "broker/internal/cleaner/sieve.go"
	producerTxnGo = "broker/internal/producer/transactions.go"
	registerGo    = "controller/internal/decide/register.go"
)

var mutants = []mutant{
	{"1 watermark waits for the ISR", []edit{{leaderGo, "f.joining || l.inISR(f.id) {", "f.joining {"}}},
	{"1 proposed additions count", []edit{{leaderGo, "; f.proposed || f.joining", "; f.joining"}}},
	{"1 no advance below min ISR", []edit{{leaderGo, "if l.UnderMinISR() {", "if false {"}}},

	{"2 join at the watermark", []edit{{proposalGo, "f.end >= l.watermark && ", ""}}},
	{"2 join at the epoch start, and caught up", []edit{
		{proposalGo, "f.end >= l.epochStart && ", ""},
		{proposalGo, "if f.lagging(", "if l.inISR(f.id) && f.lagging("}}},
	{"2 controller checks broker epoch", []edit{{"controller/internal/decide/alter_partition.go",
		"if !vouched && ", "if false && !vouched && "}}},
	{"2 proposal names the epoch that fetched", []edit{
		{proposalGo, "usable && epoch == f.brokerEpoch", "usable && epoch >= 0"},
		{proposalGo, "f.proposed = true", "f.proposed = true\nepoch, _ = l.opts.Brokers.BrokerEpoch(f.id)"}}},
	{"2 unclear proposal stays pending", []edit{{proposalGo, "l.proposal.inFlight = false", "l.settleProposal()"}}},
	{"2 proposal needs the partition epoch", []edit{{"controller/internal/decide/alter_partition.go",
		"case proposal.PartitionEpoch < c.PartitionEpoch:", "case false:"}}},

	{"3 truncate by epoch, not watermark", []edit{{"broker/internal/partition/partition.go",
		"p.endEpoch(kerr.NotLeaderForPartition, &woken)", `p.endEpoch(kerr.NotLeaderForPartition, &woken)
		if state.Leader >= 0 && state.Leader != p.opts.Replication.NodeID {
			_ = p.log.Truncate(p.watermark)
			p.flush.synced, p.flush.held = min(p.flush.synced, p.watermark), min(p.flush.held, p.watermark)
		}`}}},
	{"3 diverge by epoch, not length", []edit{{"broker/internal/replication/divergence.go",
		"found < lastEpoch || end < offset", "end < offset"}}},
	{"3 cut where the epoch ends on both", []edit{{"broker/internal/replication/divergence.go",
		"return min(end, d.EndOffset)", "return max(min(end, 0), d.EndOffset)"}}},
	{"3 fetch needs the leader epoch", []edit{{"broker/internal/partition/partition.go",
		"case leaderEpoch >= 0 && leaderEpoch < state.LeaderEpoch:", "case false:"}}},
	{"3 latest offset withheld", []edit{{leaderGo, "return l.watermark >= l.epochStart", "return true"}}},

	{"4 leavers stay eligible", []edit{{changeGo, "c.ELR = without(c.union(c.ELR, c.ISR), isr...)", "c.ELR = nil"}}},
	{"4 ELR cleared at min ISR", []edit{{changeGo,
		"c.ELR, c.LastKnown = nil, nil", "c.ELR, c.LastKnown = without(c.ELR, isr...), nil"}}},
	{"4 last known cleared at min ISR", []edit{{changeGo,
		"c.ELR, c.LastKnown = nil, nil", "c.ELR, c.LastKnown = nil, without(c.LastKnown, isr...)"}}},

	{"5 unclean broker leaves the ISR", []edit{{registerGo, "p := c.plan(CauseRegistered, broker)",
		"p := c.plan(CauseRegistered, broker)\nif old != nil && !old.Fenced && disks != intact {\n" +
			"broker.Fenced = false\np.emit(metadata.BrokerRecord{Broker: broker})\n" +
			"resp.BrokerEpoch = broker.Epoch\nreturn p.Decision, resp\n}"}}},
	{"5 unclean broker leaves the ELR", []edit{{registerGo, "if disks != intact {", "if false {"}}},
	{"5 every directory is old, and marked", []edit{
		{registerGo, "kept == len(old.Dirs) && ", ""},
		{"broker/internal/log/store.go", " && slices.Min(epochs) == slices.Max(epochs) {\n\t\ts.cleanEpoch = epochs[0]",
			" {\ns.cleanEpoch = slices.Max(epochs)"}}},
	{"5 remembered as last known", []edit{{changeGo, "c.LastKnown = c.union(c.LastKnown, []int32{id})", ""}}},
	{"5 marker removed, and holds the epoch", []edit{
		{"broker/internal/log/startup.go", "d.file(cleanMarkerName), d.file(repairName))", "d.file(repairName))"},
		{registerGo, " && (marker == old.Epoch || marker == old.CleanEpoch)", ""}}},
	{"5 marker written after syncing", []edit{{"broker/internal/log/store.go",
		"failures = append(failures, d.finish())", "_ = d"}}},

	{"6 elect only from ISR and ELR", []edit{{electionGo,
		"slices.IndexFunc(c.ELR, c.usable); i >= 0 {\n\t\tc.leadAlone(c.ELR[i], FromELR)",
		"slices.IndexFunc(c.Replicas, c.usable); i >= 0 {\n\t\tc.leadAlone(c.Replicas[i], FromELR)"}}},
	{"6 recover only without an ELR", []edit{{electionGo, "len(c.ELR) == 0 && c.recover()", "c.recover()"}}},
	{"6 wait for the last known", []edit{{electionGo,
		"len(c.unreported(c.awaited())) > 0", "len(c.unreported(only(c.Replicas, c.usable))) > 0"}}},
	{"6 longest log", []edit{{electionGo,
		"longest := only(c.longestLogs(), c.usable)", "longest := only(c.witnesses(), c.usable)"}}},
	{"6 a higher epoch alone does not win", []edit{{electionGo, "return best == emptyLog ||", "return true ||"}}},
	{"6 reports end with their process", []edit{{"controller/internal/decide/reports.go",
		" || end.brokerEpoch != broker.Epoch", ""}}},

	{"7 cut at the first bad batch", []edit{{"broker/internal/log/recover.go",
		"err := w.checkCRC(); err != nil || header", "err := error(nil); header"}}},

	{"move: leader takes in new replicas", []edit{{leaderGo,
		"l.state = state\n\t\tl.addFollowers()", "l.state = state"}}},
	{"move: new replicas are in sync", []edit{{moveGo,
		"len(without(needed, c.ISR...)) == 0 && c.mayKeepOnly(target)", "len(needed) >= 0"}}},
	{"move: remaining ISR meets the minimum", []edit{{moveGo, " == 0 && c.mayKeepOnly(target)", " == 0"}}},
	{"move: cancelling keeps the holders", []edit{{moveGo, "case c.mayKeepOnly(origin):", "case true:"}}},
	{"move: dropping begins an epoch", []edit{{changeGo,
		"|| slices.ContainsFunc(c.was.Replicas, dropped)", "|| slices.ContainsFunc(c.Replicas, dropped)"}}},
	{"move: dropped log is deleted", []edit{{applyGo, "\t\ts.deleteLog(p.ID())\n", ""}}},
	{"move: stray log is deleted", []edit{{applyGo,
		"case state != nil && !slices.Contains(state.Replicas, s.opts.NodeID):", "case false:"}}},
	{"move: lower minimum clears the ELR", []edit{{changeGo,
		"if minISR != c.MinISR || slices", "if c.MinISR = minISR; slices"}}},
	{"move: unregistered broker distrusted", []edit{
		{"controller/internal/decide/unregister.go", "c.distrust(id)", ""},
		{registerGo, "return suspect // a broker", "return intact // a broker"}}},

	{"start: retention stops at the watermark", []edit{{startGo,
		"limits, p.log.StableOffset(p.log.HighWatermark())", "limits, p.log.StableOffset(p.log.EndOffset())"}}},
	{"start: deletion stops at the watermark", []edit{{startGo,
		"offset > view.HighWatermark:", "offset > p.log.EndOffset():"}}},
	{"start: deletion waits for followers", []edit{{leaderGo, "start = min(start, f.start)", "_ = f"}}},
	{"start: followers follow it", []edit{{followGo, "if leader.StartOffset > from.StartOffset {", "if false {"}}},
	{"start: follower behind begins there", []edit{{followGo,
		"from.Offset < view.StartOffset || from.LastEpoch < 0", "false"}}},
	{"start: follower keeps the epoch before", []edit{{followGo,
		"view.StartOffset, view.Divergence.Epoch)", "view.StartOffset, -1)"}}},
	{"start: may lie inside a batch", []edit{{followGo,
		"len(records) > 0 && batch.Batch(records).BaseOffset() < from.Offset", "false"}}},
	{"start: synced before it moves", []edit{{retentionGo,
		"err := l.syncTo(offset); err != nil", "err := error(nil); err != nil"}}},
	{"start: state outlives its segments", []edit{{retentionGo, "if first > l.bounds.first() {", "if false {"}}},

	{"clean: only committed records", []edit{{"broker/internal/cleaner/plan.go",
		"j.stable = t.Log.StableOffset(t.Log.HighWatermark())", "j.stable = t.Log.StableOffset(t.Log.EndOffset())"}}},
	{"clean: an epoch's last batch stays", []edit{{sieveGo,
		"== 0 && !headerMatters && !s.endsEpoch(b)", "== 0 && !headerMatters"}}},
	{"clean: a producer's last batches stay", []edit{{sieveGo,
		"== 0 && !headerMatters && !s.endsEpoch(b) && !s.isRemembered(b)",
		"== 0 && !headerMatters && !s.endsEpoch(b)"}}},

	{"txn: the first batch is verified", []edit{{producerTxnGo,
		"err != nil || e.isOpenIn(c.Epoch) {", "err != nil || true {"}, {producerTxnGo, "!g.issued || ", ""}}},
	{"txn: a marker voids a guard", []edit{{producerTxnGo, "e.txn.MarkerOffset >= g.endOffset", "false"}}},
	{"txn: a marker fences older epochs", []edit{{producerTxnGo,
		"if e != nil && epoch < e.epoch {", "if e != nil && e.txn == nil && epoch < e.epoch {"},
		{"broker/internal/producer/state.go",
			"case e != nil && epoch == knownEpoch:", "case e != nil && epoch <= knownEpoch && e.count > 0:"}}},
	{"txn: a repeated marker ends no later one", []edit{{producerTxnGo, "version >= bumpingVersion && ", "false && "}}},
	{"txn: an earlier coordinator is fenced", []edit{{producerTxnGo,
		"m.CoordinatorEpoch < e.txn.CoordinatorEpoch {", "false {"}}},
	{"txn: stable stops at an open one", []edit{{producerTxnGo,
		"return s.open[0].txn", "return s.open[len(s.open)-1].txn"}}},
	{"txn: stable waits for the marker's commit", []edit{{producerTxnGo,
		"s.ended[0].MarkerOffset < highWatermark", "highWatermark >= 0"}}},
	{"txn: stable moves on", []edit{{producerTxnGo, "s.ended[0].MarkerOffset < highWatermark", "highWatermark < 0"}}},
	{"txn: open ones are in the state", []edit{{"broker/internal/producer/snapshot.go",
		"if e.isOpen() {", "if false {"}}},
	{"txn: aborted ones are in the state", []edit{{"broker/internal/log/state.go",
		"if !s.aborts.isEmpty() {\n\t\tdata", "if false {\n\t\tdata"}}},
	{"txn: aborted ones are cut with the log", []edit{{"broker/internal/log/truncate.go",
		"l.adoptLocked(replayed)", "replayed.aborts = l.aborts\nl.adoptLocked(replayed)"}}},
	{"txn: aborted ones are found from before", []edit{{"broker/internal/log/aborts.go",
		"min(a.FirstOffset, a.StableOffset)", "a.MarkerOffset"}}},
	{"txn: retention stops at an open one", []edit{{startGo,
		"p.log.StableOffset(p.log.HighWatermark())", "p.log.HighWatermark()"}}},
	{"txn: cleaning stops at an open one", []edit{{"broker/internal/cleaner/plan.go",
		"t.Log.StableOffset(t.Log.HighWatermark())", "t.Log.HighWatermark()"}}},
	{"txn: aborted records replace nothing", []edit{{"broker/internal/cleaner/pass.go",
		"err != nil || aborted {", "err != nil || aborted && false {"}}},
	{"txn: markers follow a committed decision", []edit{{"broker/internal/txn/marking.go",
		"decided := s.env.Decided\n", "decided := s.env.Decided\nif !d.handedOut.Swap(true) {\ndecided(d)\n}\n"}}},
	{"txn: a new coordinator resends markers", []edit{{"broker/internal/txn/state.go",
		"s.beginMarking(e, CauseResumed)",
		"s.partitionCount -= len(e.partitions)\ne.partitions = nil\ns.beginMarking(e, CauseResumed)"}}},
	{"txn: a late EndTxn ends nothing", []edit{{"broker/internal/txn/end.go",
		"if err = checkHolder(e, p); err == nil {",
		"if err = checkHolder(e, p); err == nil || e != nil && e.ongoing() && p == e.previous {"}}},

	{"acknowledged only once synced", []edit{{"broker/internal/partition/flush.go",
		"f.held = max(f.held, f.synced)", "f.held = end"}}},
	{"follower vouches only once synced", []edit{{followGo, "if p.flush.held < at.Offset {", "if false {"}}},
	{"producers rebuilt on truncation", []edit{{"broker/internal/log/truncate.go",
		"l.adoptLocked(replayed)", "replayed.producers = l.producers\nl.adoptLocked(replayed)"}}},
	{"retries deduplicated", []edit{{"broker/internal/producer/state.go",
		"if id < 0 && !b.IsTransactional() {", "if !b.IsTransactional() {"}}},
	{"brokers get only committed metadata", []edit{{"controller/core/feed.go",
		"c.entries(after+1, c.committed.Index(),", "c.entries(after+1, c.lastIndex(),"}}},
}

// scripted has part of the name of the test that catches a mutant, where random faults take too long to.
var scripted = map[string]string{
	"3 fetch needs the leader epoch":        "MissedALeaderChange",
	"4 leavers stay eligible":               "LastInSyncOneLosesItsTail",
	"5 every directory is old, and marked":  "DirectoryThatWasReplaced",
	"6 reports end with their process":      "ProcessThatReportedIt",
	"move: cancelling keeps the holders":    "CancellationThatWouldDrop",
	"clean: a producer's last batches stay": "CopiedACompactedLog",
	"txn: an earlier coordinator is fenced": "MarkerOfAnEarlierCoordinator",
}

var caught = regexp.MustCompile(`seed (\d+): ([^:\n]*)`)

func TestEveryMutantIsCaught(t *testing.T) {
	if *mutantSeeds == 0 {
		t.Skip("make sim-mutants runs these")
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			test := cmp.Or(scripted[m.name], "^TestSeeds$")
			out, err := exec.Command("go", "test", "-count=1", "-vet=off", "-timeout=0", "-overlay", m.overlay(t),
				"-run="+test, ".", fmt.Sprint("-first=", *firstSeed), fmt.Sprint("-seeds=", *mutantSeeds),
			).CombinedOutput()
			switch match := caught.FindSubmatch(out); {
			case err == nil:
				fmt.Printf("%-42s SURVIVED\n", m.name)
				t.Errorf("it survived %d seeds", *mutantSeeds)
			case match == nil:
				t.Errorf("it did not run: %v\n%s", err, out)
			case scripted[m.name] != "":
				fmt.Printf("%-42s script %s\n", m.name, test)
			default:
				fmt.Printf("%-42s seed %-5s %s\n", m.name, match[1], match[2])
			}
		})
	}
}

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			for path, source := range m.apply(t) {
				_, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
				must(t, err)
			}
		})
	}
}

// apply returns the edited sources by their paths.
func (m mutant) apply(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, e := range m.edits {
		path, err := filepath.Abs(filepath.Join("..", "..", "..", e.file))
		must(t, err)
		original, err := os.ReadFile(path)
		must(t, err)
		source := cmp.Or(sources[path], string(original))
		if n := strings.Count(source, e.old); n != 1 {
			t.Fatalf("%s holds %q %d times; update the mutant", e.file, e.old, n)
		}
		sources[path] = strings.Replace(source, e.old, e.new, 1)
	}
	return sources
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// overlay writes the edited files outside the checkout, and returns the file that tells the compiler of them.
func (m mutant) overlay(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range m.apply(t) {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	path := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(path, text, 0o600))
	return path
}
