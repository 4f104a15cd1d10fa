package control

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// heartbeatTimeout is long, because hanging up starts the controller's short count for a closed session,
	// yet leaves time to try a new connection before the default session time-out.
	heartbeatTimeout = 2 * time.Second
	// shutdownPatience bounds a controlled shutdown, from the last sign that leaderships may still be moving.
	shutdownPatience = 5 * time.Second

	firstNoticeAfter = time.Second
	noticeInterval   = 30 * time.Second
)

func (m *Machine) register(l *lane) {
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID = m.o.NodeID, m.o.ClusterID, m.incarnation
	req.LogDirs, req.PreviousBrokerEpoch = m.o.Dirs, m.o.PreviousEpoch
	if m.o.Rack != "" {
		req.Rack = new(m.o.Rack)
	}
	for _, e := range m.o.Endpoints {
		listener := kmsg.NewBrokerRegistrationRequestListener()
		listener.Name, listener.Host, listener.Port = e.Listener, e.Host, uint16(e.Port)
		req.Listeners = append(req.Listeners, listener)
	}
	wire.TagMinISR.Set(&req.UnknownTags, uint64(m.o.Settings.MinISR))
	wire.TagOffsetsReplicas.Set(&req.UnknownTags, uint64(m.o.Settings.OffsetsReplicas))
	wire.TagTransactionsReplicas.Set(&req.UnknownTags, uint64(m.o.Settings.TransactionsReplicas))
	if m.o.Settings.UncleanElection {
		wire.TagUncleanElection.Set(&req.UnknownTags, 1)
	}
	m.call(l, req, reportTimeout, func(r kmsg.Response, err error) {
		if err == nil {
			err = m.registered(r.(*kmsg.BrokerRegistrationResponse))
		}
		m.pace(l, err)
	})
}

func (m *Machine) registered(r *kmsg.BrokerRegistrationResponse) error {
	err := kerr.ErrorForCode(r.ErrorCode)
	switch {
	case err == nil:
		m.epoch = max(m.epoch, r.BrokerEpoch)
	case errors.Is(err, kerr.DuplicateBrokerRegistration):
		m.fail(fmt.Errorf("node.id %d is in use by a running broker; stop that one, or give this one its own id",
			m.o.NodeID))
	case !kerr.IsRetriable(err):
		m.fail(fmt.Errorf("the quorum refused to register broker %d: %w", m.o.NodeID, err))
	}
	return err
}

func (m *Machine) heartbeat(v *voter) {
	l := &v.lanes[Heartbeats]
	if m.epoch == metadata.NoEpoch || !m.free(l) {
		return
	}
	req := kmsg.NewPtrBrokerHeartbeatRequest()
	req.BrokerID, req.BrokerEpoch = m.o.NodeID, m.epoch
	req.CurrentMetadataOffset = int64(m.applied.Index())
	// Unfencing elects this broker where it can, so the quorum must first know which replicas it lacks.
	req.WantFence = m.self(m.applied) == nil || len(m.offline) > 0
	req.WantShutdown = m.shutdown.started
	l.nextAt = m.now.Add(m.o.HeartbeatInterval)
	// The response says nothing that the feed does not.
	m.call(l, req, heartbeatTimeout, func(_ kmsg.Response, err error) {
		m.pace(l, err)
		if err != nil && l.failures == 1 {
			m.hangUp(&v.lanes[Feed], err) // whatever broke this connection has likely broken that one
		}
		v.trouble = err
	})
}

func (m *Machine) hurryHeartbeat() {
	if m.leader != nil {
		m.leader.lanes[Heartbeats].nextAt = time.Time{}
	}
}

type shutdown struct {
	started  bool
	index    uint64 // of the image when deadline was set
	deadline time.Time
	over     bool
	err      error
}

// Shutdown asks the quorum to move this broker's leaderships elsewhere. Stopped tells when that is over.
func (m *Machine) Shutdown() {
	m.shutdown.started = true
	m.hurryHeartbeat()
}

// Stopped reports whether a shutdown is over. The error is set when it ended without a handover.
func (m *Machine) Stopped() (bool, error) { return m.shutdown.over, m.shutdown.err }

// MarkerEpoch is the epoch for the clean-shutdown marker. A broker that never registered keeps its old one.
func (m *Machine) MarkerEpoch() int64 {
	if m.epoch == metadata.NoEpoch {
		return m.o.PreviousEpoch
	}
	return m.epoch
}

func (m *Machine) watchShutdown() {
	s := &m.shutdown
	if !s.started || s.over {
		return
	}
	self := m.self(m.applied)
	if s.deadline.IsZero() || s.index != m.applied.Index() && self != nil && !self.Fenced {
		s.index, s.deadline = m.applied.Index(), m.now.Add(shutdownPatience)
	}
	switch {
	case m.epoch == metadata.NoEpoch, self != nil && self.Fenced && self.ShuttingDown:
		s.over = true
	case m.quorumUnreachable() || m.due(s.deadline):
		s.over, s.err = true, errors.New("no controller quorum answered, so leadership was not handed over")
	}
}

// quorumUnreachable reports whether most voters have failed both a heartbeat and its immediate retry.
func (m *Machine) quorumUnreachable() bool {
	failing := 0
	for _, v := range m.voters {
		if v.lanes[Heartbeats].failures > 1 {
			failing++
		}
	}
	return 2*failing > len(m.voters)
}

// notice paces the log line about what the broker is waiting for.
type notice struct {
	text   string
	at     time.Time
	logged bool
}

func (m *Machine) logWaiting() {
	var text string
	switch {
	case m.shutdown.started:
		return
	case m.leader == nil:
		text = "waiting for a leader of the controller quorum"
	case m.epoch == metadata.NoEpoch:
		text = "waiting to register; the quorum may be waiting for the last session of this node.id to end"
	}
	if text != m.notice.text {
		if m.notice.logged && m.leader != nil {
			m.o.Logger.Info("reached the controller quorum", "leader", m.leader.ID)
		}
		m.notice = notice{text: text, at: m.now.Add(firstNoticeAfter)}
	}
	if text == "" || !m.due(m.notice.at) {
		return
	}
	var unreachable []string
	for _, v := range m.voters {
		if v.trouble != nil {
			unreachable = append(unreachable, fmt.Sprintf("%d@%s: %v", v.ID, v.Addr, v.trouble))
		}
	}
	m.o.Logger.Warn(text, "unreachable", unreachable)
	m.notice.at, m.notice.logged = m.now.Add(noticeInterval), true
}
