package differential

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// patience is generous because it only ever ends a case that has already failed.
	patience = 3 * time.Minute
	// longMs is for the time-outs in requests that are not meant to time out.
	longMs = 120_000

	clientID = "differential"
	// scopeMark starts the name of every topic and group that belongs to one session.
	scopeMark = "diff-"
)

// decisions are the requests that the controller decides.
var decisions = []kmsg.Key{
	kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.ElectLeaders, kmsg.AlterConfigs,
	kmsg.IncrementalAlterConfigs, kmsg.AlterPartitionAssignments, kmsg.UnregisterBroker,
	kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas,
}

// step is one compared reply: a kmsg.Response, a silence, or what the script observed.
type step struct {
	apiVersion
	label string
	reply any
}

// session is one run of a script against one cluster, on a goroutine of its own.
type session struct {
	apiVersion // under test
	t          *testing.T
	run        *comparison
	side       *side
	prefix     string // of this session's topics and groups; the same on both sides

	conns     map[int32]net.Conn
	unsettled bool
	aborted   bool
	steps     []step
	aliases   aliases
}

func newSession(t *testing.T, run *comparison, side *side, tested apiVersion) *session {
	return &session{
		apiVersion: tested, t: t, run: run, side: side, conns: map[int32]net.Conn{}, aliases: aliases{},
		prefix: fmt.Sprintf("%s%s-%04d-", scopeMark, run.id, run.sessions),
	}
}

func (s *session) close() {
	for _, conn := range s.conns {
		conn.Close()
	}
}

// name makes the name of a topic or a group unique to this session.
func (s *session) name(short string) string { return s.prefix + short }

// ask sends a request to node 0 and has the reply compared. A request of the API under test goes in the version
// under test, and any other in the newest.
func (s *session) ask(label string, req kmsg.Request) any { return s.askAt(0, label, req) }

func (s *session) askAt(node int32, label string, req kmsg.Request) any {
	s.prepare(req, true)
	return s.record(label, req, s.exchange(node, req))
}

// askIn is ask in a version of the script's choice.
func (s *session) askIn(version int16, label string, req kmsg.Request) any {
	s.prepare(req, false)
	req.SetVersion(version)
	return s.record(label, req, s.exchange(0, req))
}

// begin is ask for a request that waits. It goes on a connection of its own, and the result awaits the reply.
func (s *session) begin(label string, req kmsg.Request) func() any {
	s.prepare(req, true)
	return s.detach(label, req)
}

// beginNewest is begin in the newest version, whichever is under test.
func (s *session) beginNewest(label string, req kmsg.Request) func() any {
	s.prepare(req, false)
	return s.detach(label, req)
}

func (s *session) detach(label string, req kmsg.Request) func() any {
	conn := s.dial(0)
	s.conns[-int32(len(s.conns))-1] = conn
	s.write(conn, req)
	return func() any { return s.record(label, req, s.read(conn, req)) }
}

// askInVain is ask for a request that Kafka never answers, which it would take all the patience to find out.
func (s *session) askInVain(label string, req kmsg.Request) {
	s.prepare(req, true)
	conn := s.dial(0)
	defer conn.Close()
	s.write(conn, req)
	if s.side == s.run.kafka {
		s.check(conn.SetDeadline(time.Now().Add(2 * time.Second)))
	}
	s.record(label, req, s.readOrNot(conn, req))
}

// observe has a value compared that the script has derived from replies.
func (s *session) observe(label string, value any) {
	s.steps = append(s.steps, step{s.apiVersion, label, value})
}

// call sends a request in the newest version, and the reply is not compared.
func (s *session) call(node int32, req kmsg.Request) any {
	s.prepare(req, false)
	return s.exchange(node, req)
}

// must is call for a request that has to succeed.
func (s *session) must(node int32, req kmsg.Request) any {
	reply := s.call(node, req)
	if !succeeded(reply) {
		s.abort("%s failed: %s", wire.APIName(req.Key()), s.normalise(reply))
	}
	return reply
}

func (s *session) prepare(req kmsg.Request, tested bool) {
	api := kmsg.Key(req.Key())
	if slices.Contains(decisions, api) {
		s.unsettled = true
	} else if s.unsettled && s.side.live != nil {
		s.settle()
	}
	req.SetVersion(min(s.run.advertised[api].max, req.MaxVersion()))
	if tested && api == s.api {
		req.SetVersion(s.version)
	}
}

func (s *session) record(label string, req kmsg.Request, reply any) any {
	s.steps = append(s.steps, step{apiVersion{kmsg.Key(req.Key()), req.GetVersion()}, label, reply})
	return reply
}

// eventually polls, since neither server announces that it has got somewhere.
func (s *session) eventually(what string, done func() bool) {
	deadline := time.Now().Add(patience)
	for retry := time.Tick(5 * time.Millisecond); !done(); <-retry {
		if time.Now().After(deadline) {
			s.abort("gave up waiting for %s", what)
		}
	}
}

func (s *session) context() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*patience)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *session) check(err error) {
	if err != nil {
		s.abort("%v", err)
	}
}

// abort fails the test and ends the script on this side.
func (s *session) abort(format string, args ...any) {
	s.t.Errorf("v%d, %s, after %d steps: %s", s.version, s.side.Name, len(s.steps), fmt.Sprintf(format, args...))
	s.aborted = true
	runtime.Goexit()
}

// as gives a script the reply that it needs to go on.
func as[R kmsg.Response](s *session, reply any) R {
	typed, ok := reply.(R)
	if !ok {
		s.abort("wanted a %T, but %v", typed, reply)
	}
	return typed
}

// with changes a request in place.
func with[R any](req R, change func(R)) R {
	change(req)
	return req
}

// sorted makes a table of labelled requests run in the same order on both sides.
func sorted[V any](table map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, label := range slices.Sorted(maps.Keys(table)) {
			if !yield(label, table[label]) {
				return
			}
		}
	}
}
