package differential

import (
	"cmp"
	"crypto/rand"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/shared/wire"
)

var printReplies = flag.Bool("replies", false, "log every reply of Kafka's")

// phase is the state of the clusters that a case needs.
type phase int

const (
	settled phase = iota // as the package comment describes; the case leaves them so
	newborn              // node 0 alone, and without any topic
	spent                // settled, but the case does something that cannot be undone
	guarded              // another pair of clusters, with SASL and an authorizer; see guarded_test.go
)

type testCase struct {
	api        kmsg.Key
	name       string
	script     func(*session)
	phase      phase
	minVersion int16
	newestOnly bool
}

var cases []*testCase

// define adds a case, which runs at every advertised version of the API.
func define(api kmsg.Key, name string, script func(*session)) *testCase {
	c := &testCase{api: api, name: name, script: script}
	cases = append(cases, c)
	return c
}

// since leaves out the versions that cannot express the case.
func (c *testCase) since(version int16) *testCase {
	c.minVersion = version
	return c
}

// once runs the case at the newest version only, because it is slow or cannot be repeated.
func (c *testCase) once() *testCase {
	c.newestOnly = true
	return c
}

func (c *testCase) in(p phase) *testCase {
	c.phase = p
	return c
}

type versionRange struct{ min, max int16 }

type apiVersion struct {
	api     kmsg.Key
	version int16
}

// comparison is one run of the cases.
type comparison struct {
	kafka, klamm *side
	advertised   map[kmsg.Key]versionRange // by Klamm
	id           string                    // in every name, so that runs can share a Kafka
	started      time.Time
	sessions     int

	asked    map[apiVersion]bool
	replies  int
	excused  map[*exception]bool
	casesRun int
}

func newComparison(t *testing.T, layout cluster.Options) *comparison {
	if os.Getenv("KLAMM_COMPAT") == "" && *kafkaFile == "" || testing.Short() {
		t.Skip("run `make test-compat`")
	}
	c := &comparison{
		kafka: kafkaSide(t, layout), klamm: newSide(t, "Klamm", layout),
		id: strings.ToLower(rand.Text()[:6]), started: time.Now(),
		asked: map[apiVersion]bool{}, excused: map[*exception]bool{},
	}
	slices.SortStableFunc(cases, func(a, b *testCase) int { return cmp.Compare(a.api, b.api) })
	return c
}

func TestRepliesEqualKafkas(t *testing.T) {
	c := newComparison(t, threeNodes)
	ownKafka := c.kafka.cluster != nil

	c.prepare(t, (*session).startFirstNode)
	c.advertised = c.klamm.versions
	if ownKafka {
		c.runPhase(t, newborn)
	}
	c.prepare(t, (*session).completeCluster)
	c.runPhase(t, settled)
	if ownKafka {
		c.runPhase(t, spent)
	}
	c.conclude(t, false)
}

// conclude checks the coverage of the guarded cases or of the others, if all of them have run.
func (c *comparison) conclude(t *testing.T, ofGuarded bool) {
	t.Logf("compared %d replies in %d cases, at %d versions of %d APIs",
		c.replies, c.casesRun, len(c.asked), len(c.advertised))
	others := func(test *testCase) bool { return (test.phase == guarded) != ofGuarded }
	if c.casesRun == len(slices.DeleteFunc(slices.Clone(cases), others)) {
		c.checkCoverage(t, ofGuarded)
	}
}

func (c *comparison) prepare(t *testing.T, step func(*session)) {
	if c.onBothSides(t, apiVersion{api: -1}, step); t.Failed() && c.casesRun == 0 {
		t.FailNow()
	}
}

func (c *comparison) runPhase(t *testing.T, p phase) {
	for _, test := range cases {
		if test.phase == p {
			t.Run(wire.APIName(test.api.Int16())+"/"+test.name, func(t *testing.T) { c.runCase(t, test) })
		}
	}
}

// runCase reports each difference once, with the versions that show it.
func (c *comparison) runCase(t *testing.T, test *testCase) {
	c.casesRun++
	versions, ok := c.advertised[test.api]
	if !ok {
		t.Fatal("Klamm does not advertise this API")
	}
	if test.newestOnly {
		versions.min = versions.max
	}
	var found []difference
	foundAt := map[difference][]int16{}
	for version := max(versions.min, test.minVersion); version <= versions.max; version++ {
		kafka, klamm := c.onBothSides(t, apiVersion{test.api, version}, func(s *session) {
			defer s.deleteTopics()
			test.script(s)
		})
		for _, d := range c.compare(t, kafka, klamm) {
			covering := excuse(d)
			for _, e := range covering {
				c.excused[e] = true
			}
			if len(covering) > 0 {
				continue
			}
			if foundAt[d] = append(foundAt[d], version); len(foundAt[d]) == 1 {
				found = append(found, d)
			}
		}
		if kafka.aborted || klamm.aborted {
			break
		}
	}
	for _, d := range found {
		t.Errorf("v%v %s", foundAt[d], d)
	}
}

// onBothSides runs a script against the two clusters at once.
func (c *comparison) onBothSides(t *testing.T, tested apiVersion, script func(*session)) (kafka, klamm *session) {
	c.sessions++
	var running sync.WaitGroup
	start := func(side *side) *session {
		s := newSession(t, c, side, tested)
		running.Go(func() {
			defer s.close()
			script(s)
		})
		return s
	}
	kafka, klamm = start(c.kafka), start(c.klamm)
	running.Wait()
	return kafka, klamm
}

// compare pairs the steps by position. A script that ended early on one side has already failed the test.
func (c *comparison) compare(t *testing.T, kafka, klamm *session) (found []difference) {
	if len(kafka.steps) != len(klamm.steps) {
		t.Errorf("v%d: the script took %d steps with Kafka and %d with Klamm",
			kafka.version, len(kafka.steps), len(klamm.steps))
	}
	for i := range min(len(kafka.steps), len(klamm.steps)) {
		step := kafka.steps[i]
		c.asked[step.apiVersion] = true
		c.replies++
		theirs, ours := kafka.normalise(step.reply), klamm.normalise(klamm.steps[i].reply)
		name := wire.APIName(step.api.Int16()) + ": " + step.label
		if *printReplies {
			t.Logf("v%d %s: %s", step.version, name, theirs)
		}
		for d := range differences("", theirs, ours) {
			d.step = name
			found = append(found, d)
		}
	}
	return found
}

// checkCoverage needs every case to have run.
func (c *comparison) checkCoverage(t *testing.T, ofGuarded bool) {
	for _, api := range slices.Sorted(maps.Keys(c.advertised)) {
		if slices.Contains(securityAPIs, api) != ofGuarded {
			continue
		}
		for version := c.advertised[api].min; version <= c.advertised[api].max; version++ {
			own := slices.ContainsFunc(cases, func(test *testCase) bool { return test.api == api })
			if !own || !c.asked[apiVersion{api, version}] {
				t.Errorf("%s %d is advertised, but has no case", wire.APIName(api.Int16()), version)
			}
		}
	}
	for _, table := range []map[string][]exception{unequalResults, otherDifferences} {
		for row, exceptions := range table {
			for i, e := range exceptions {
				if !c.excused[&exceptions[i]] && isGuardedRow(row) == ofGuarded {
					t.Errorf("%q lists a difference that no longer occurs: %+v", row, e)
				}
			}
		}
	}
}
