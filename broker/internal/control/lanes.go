package control

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
)

const (
	// Retries come at once, then after firstBackoff, doubling up to maxBackoff. That stays well inside the
	// time a controller allows for replacing a closed connection.
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = 200 * time.Millisecond
)

// A Lane is one connection to one voter. It carries one call at a time.
type Lane struct {
	Voter int32
	Kind  LaneKind
}

// LaneKind separates traffic that must not wait for other traffic.
type LaneKind int

// Heartbeats and Feed run to every voter, Reports and Requests only to the leader.
const (
	Heartbeats LaneKind = iota
	Feed
	Reports  // registration, ISR changes and replica reports
	Requests // forwarded admin requests and producer ids
	laneKinds
)

// A Call is a request to send.
type Call struct {
	Lane    Lane
	ID      uint64
	Request kmsg.Request
}

// ErrUnsent is wrapped by the error of a call that surely never left, because dialling failed.
var ErrUnsent = errors.New("cannot connect")

var (
	errNoAnswer      = errors.New("no answer in time")
	errLeaderChanged = errors.New("the quorum's leader changed")
)

type voter struct {
	config.Voter
	lanes       [laneKinds]lane
	leadingTerm uint64 // zero unless it claimed to lead in its latest word
	trouble     error  // why it was last not reached; nil once it answers
}

type lane struct {
	Lane
	callID   uint64 // zero while idle
	deadline time.Time
	done     func(kmsg.Response, error)
	nextAt   time.Time // no call starts earlier
	failures int       // in a row
}

func newVoter(c config.Voter) *voter {
	v := &voter{Voter: c}
	for kind := range laneKinds {
		v.lanes[kind].Lane = Lane{c.ID, kind}
	}
	return v
}

func (m *Machine) free(l *lane) bool { return l.callID == 0 && m.due(l.nextAt) }

func (m *Machine) call(l *lane, req kmsg.Request, timeout time.Duration, done func(kmsg.Response, error)) {
	m.lastCallID++
	l.callID, l.deadline, l.done = m.lastCallID, m.now.Add(timeout), done
	m.due(l.deadline)
	m.out.Calls = append(m.out.Calls, Call{Lane: l.Lane, ID: l.callID, Request: req})
}

func (l *lane) finish(response kmsg.Response, err error) {
	done := l.done
	l.callID, l.done = 0, nil
	done(response, err)
}

// pace delays the lane's next call after a failure.
func (m *Machine) pace(l *lane, err error) {
	if err == nil {
		l.failures = 0
		return
	}
	l.nextAt = m.now
	if l.failures > 0 {
		l.nextAt = m.now.Add(min(firstBackoff<<min(l.failures-1, 8), maxBackoff))
	}
	l.failures++
}

func (m *Machine) hangUp(l *lane, why error) {
	m.out.Hangups = append(m.out.Hangups, l.Lane)
	if l.callID != 0 {
		l.finish(nil, why)
	}
}

func (m *Machine) expireCalls() {
	for _, v := range m.voters {
		for kind := range laneKinds {
			if l := &v.lanes[kind]; l.callID != 0 && m.due(l.deadline) {
				m.hangUp(l, errNoAnswer)
			}
		}
	}
}

// setLeadingTerm records a voter's claim and follows the claim with the highest term, since a deposed
// leader may not know it yet.
func (m *Machine) setLeadingTerm(v *voter, term uint64) {
	if v.leadingTerm == term {
		return
	}
	v.leadingTerm = term
	var leader *voter
	for _, other := range m.voters {
		if other.leadingTerm > 0 && (leader == nil || other.leadingTerm > leader.leadingTerm) {
			leader = other
		}
	}
	previous := m.leader
	if previous == leader {
		return
	}
	m.leader = leader
	if previous != nil {
		m.hangUp(&previous.lanes[Reports], errLeaderChanged)
		m.leaveRequests(&previous.lanes[Requests])
	}
	for _, other := range m.voters {
		if l := &other.lanes[Requests]; leader != nil && other != leader && l.callID != 0 {
			m.hangUp(l, errLeaderChanged)
		}
	}
	m.logEndsAt = m.now
	m.hurryHeartbeat()
}

// leaveRequests lets a request that cannot be sent again wait on, since a silent leader may only be syncing.
func (m *Machine) leaveRequests(l *lane) {
	if l.callID == 0 {
		m.hangUp(l, errLeaderChanged)
	} else if limit := m.now.Add(silentLeaderWait); limit.Before(l.deadline) {
		l.deadline = limit
	}
}
