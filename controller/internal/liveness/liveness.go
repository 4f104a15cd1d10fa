// Package liveness judges from heartbeats and closed connections which brokers are gone. It is pure and
// not safe for concurrent use. Times are readings of a clock that runs only while the controller does,
// so a controller that was paused or starved does not blame the brokers for the gap.
package liveness

import "time"

const (
	// RedialGrace is how long a broker has to replace a closed session. The kernel closes the sockets of
	// a process that dies, and a living broker dials again at once.
	RedialGrace = 400 * time.Millisecond

	// patienceFactor stretches the session time-out when the fault is likelier the controller's network
	// than the brokers.
	patienceFactor = 3
)

// Cause says why a broker is taken for gone.
type Cause string

// The causes, worded for the log.
const (
	SessionClosed Cause = "its connection closed and was not replaced"
	Silent        Cause = "no heartbeat within broker.session.timeout.ms"
)

// Tracker holds one session for each registered broker.
type Tracker struct {
	timeout  time.Duration
	sessions map[int32]*session
}

type session struct {
	epoch    int64
	conn     uint64 // zero until the broker has been heard
	heardAt  time.Duration
	closed   bool
	closedAt time.Duration
	// sparedUntil outlasts the outage that set it, or the first brokers to return would condemn the rest.
	sparedUntil time.Duration
	// aged is what Age has added since heardAt. closedAt and sparedUntil are on the clock that includes it.
	aged time.Duration
	held bool // the reply to its last heartbeat was held up
}

func (s *session) silence(now time.Duration) time.Duration { return now + s.aged - s.heardAt }

// NewTracker returns a tracker that allows a broker to be silent for timeout.
func NewTracker(timeout time.Duration) *Tracker {
	return &Tracker{timeout: timeout, sessions: map[int32]*session{}}
}

// Track starts the session of a registration, unless it is the one already tracked.
func (t *Tracker) Track(id int32, epoch int64, now time.Duration) {
	if s := t.sessions[id]; s == nil || s.epoch != epoch {
		t.sessions[id] = &session{epoch: epoch, heardAt: now}
	}
}

// Heard records a sign of life on conn. Connections are numbered upwards from 1, so a late heartbeat on
// an abandoned one does not take the session back to it.
func (t *Tracker) Heard(id int32, epoch int64, conn uint64, now time.Duration) {
	s := t.sessions[id]
	if s == nil || s.epoch != epoch {
		return
	}
	if !s.closed {
		conn = max(conn, s.conn)
	}
	*s = session{epoch: epoch, conn: conn, heardAt: now}
}

// Closed records the end of a connection.
func (t *Tracker) Closed(conn uint64, now time.Duration) {
	for _, s := range t.sessions {
		if s.conn == conn && !s.closed {
			s.closed, s.closedAt = true, now+s.aged
		}
	}
}

// Age counts time after now for which the clock stood, although heartbeats and closed connections were still being
// queued. It spares the brokers heard at now, whose replies were held up, and with them their next heartbeats.
func (t *Tracker) Age(by, now time.Duration) {
	for _, s := range t.sessions {
		if s.heardAt == now && !s.closed {
			s.held = true
		} else {
			s.aged += by
		}
	}
}

// Presence is what is known of the process behind a registration.
type Presence int

const (
	// Absent means that its session closed or timed out.
	Absent Presence = iota
	// Unknown means that it has not been heard yet, and still has time.
	Unknown
	// Present means that it was heard lately on a connection that is still open.
	Present
)

// Presence also returns when the broker was last heard. It ignores Age, because a heartbeat may still be queued.
func (t *Tracker) Presence(id int32, now time.Duration) (_ Presence, heardAt time.Duration) {
	s := t.sessions[id]
	switch {
	case s == nil:
		return Absent, 0
	case s.closed || now-s.heardAt >= t.timeout:
		return Absent, s.heardAt
	case s.conn == 0:
		return Unknown, s.heardAt
	}
	return Present, s.heardAt
}

// Loss names a broker that is taken for gone.
type Loss struct {
	ID    int32
	Cause Cause
}

// Lost returns those of the unfenced brokers that are gone, in the order given. Every voter calls it
// regularly, leading or not, because it is also how a common outage is noticed.
func (t *Tracker) Lost(unfenced []int32, now time.Duration) []Loss {
	t.noteCommonOutage(unfenced, now)
	timeout := t.timeout
	// Those whose replies were held up may yet turn out to be missing too.
	if most(t.missing(unfenced, now, true), unfenced) {
		timeout *= patienceFactor
	}
	var lost []Loss
	for _, id := range unfenced {
		s := t.sessions[id]
		switch {
		case s == nil, now+s.aged < s.sparedUntil:
		case s.closed && now+s.aged-s.closedAt >= RedialGrace:
			lost = append(lost, Loss{id, SessionClosed})
		case s.silence(now) >= timeout:
			lost = append(lost, Loss{id, Silent})
		}
	}
	return lost
}

// noteCommonOutage grants the long time-out when most brokers fall silent together. A closed connection
// is evidence in itself, so it earns the long time-out only when no broker is left to take over.
func (t *Tracker) noteCommonOutage(unfenced []int32, now time.Duration) {
	missing := t.missing(unfenced, now, false)
	if !most(missing, unfenced) {
		return
	}
	for _, s := range missing {
		if s.sparedUntil == 0 && (!s.closed || len(missing) == len(unfenced)) {
			s.sparedUntil = s.heardAt + patienceFactor*t.timeout
		}
	}
}

func (t *Tracker) missing(unfenced []int32, now time.Duration, orHeld bool) (missing []*session) {
	for _, id := range unfenced {
		if s := t.sessions[id]; s != nil && (s.closed || s.silence(now) >= t.timeout*2/3 || orHeld && s.held) {
			missing = append(missing, s)
		}
	}
	return missing
}

func most(missing []*session, unfenced []int32) bool {
	return len(missing) >= 2 && 2*len(missing) > len(unfenced)
}

// Elected gives the brokers of a common outage one more time-out. A voter that has just won an election
// may be on a network that has just healed.
func (t *Tracker) Elected(now time.Duration) {
	for _, s := range t.sessions {
		if s.sparedUntil != 0 {
			s.sparedUntil = max(s.sparedUntil, now+s.aged+t.timeout)
		}
	}
}
