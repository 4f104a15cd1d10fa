// Package control is a broker's link to the controllers. It registers the broker, heartbeats every voter,
// follows the committed metadata, and carries the broker's requests to the quorum's leader.
//
// Machine is the protocol, with no I/O, clock, randomness or goroutines; one goroutine drives it. Client
// is the driver for real connections, and any goroutine may call it. The broker is only ever handed images
// that hold its own process's registration, so it never acts on a role given to another incarnation.
package control

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Options describe the broker to the quorum.
type Options struct {
	NodeID            int32
	Voters            []config.Voter
	Endpoints         []metadata.Endpoint
	Rack              string
	Dirs              [][16]byte
	ClusterID         string // from the directories; empty when all are new
	PreviousEpoch     int64  // from the clean-shutdown markers; metadata.NoEpoch without them
	Settings          metadata.BrokerSettings
	HeartbeatInterval time.Duration
	Security          *rpc.ClientSecurity // for the driver
	Logger            *slog.Logger
}

// Output is what the driver must do after a Step: first the Hangups, then the Calls.
type Output struct {
	Hangups []Lane    // close the lane's connection, if any; its call need not be answered
	Calls   []Call    // send on the lane's connection, dialling if needed, and report through Answer
	Wake    time.Time // the latest time for the next Step
}

// Machine is the broker's side of the protocol. The driver calls Step after any other method that feeds
// it. Callbacks run inside its methods and must not call back into it.
type Machine struct {
	o           Options
	incarnation [16]byte
	now         time.Time
	out         Output
	lastCallID  uint64
	err         error

	voters []*voter
	leader *voter // nil while no voter claims to lead

	epoch   int64           // metadata.NoEpoch until registered
	image   *metadata.Image // the newest committed metadata
	applied *metadata.Image // the newest that the broker has acted on

	offline   []metadata.PartitionID
	logEnds   []LogEnd
	logEndsAt time.Time // when logEnds is next sent
	proposals []proposal
	requests  []request
	unapplied []answered

	shutdown shutdown
	notice   notice
}

// NewMachine returns the machine of one run of a broker's process, which incarnation identifies.
func NewMachine(o Options, incarnation [16]byte) *Machine {
	m := &Machine{
		o: o, incarnation: incarnation,
		epoch: metadata.NoEpoch, image: metadata.Empty(), applied: metadata.Empty(),
	}
	for _, v := range o.Voters {
		m.voters = append(m.voters, newVoter(v))
	}
	return m
}

// Step expires what is overdue and starts the calls that are due. It does nothing once Err is set.
func (m *Machine) Step(now time.Time) Output {
	m.now = now
	m.out.Wake = now.Add(time.Second)
	if m.err == nil {
		m.expireCalls()
		m.expireQueues()
		for _, v := range m.voters {
			m.pollFeed(v)
			m.heartbeat(v)
		}
		if m.leader != nil {
			m.sendReport(&m.leader.lanes[Reports])
			m.sendRequest(&m.leader.lanes[Requests])
		}
		m.watchShutdown()
		m.logWaiting()
	}
	out := m.out
	m.out = Output{}
	return out
}

// Answer reports the outcome of a call. An error means that the lane's connection is gone.
func (m *Machine) Answer(now time.Time, call Call, response kmsg.Response, err error) {
	m.now = now
	for _, v := range m.voters {
		if l := &v.lanes[call.Lane.Kind]; v.ID == call.Lane.Voter && l.callID == call.ID {
			l.finish(response, err)
		}
	}
}

// Image returns the image that the broker should act on next and its epoch there, or nil when there is
// none yet or the broker is up to date. The driver hands it over at its own pace and then calls Applied.
func (m *Machine) Image() (_ *metadata.Image, brokerEpoch int64) {
	self := m.self(m.image)
	if self == nil || m.image == m.applied || m.err != nil {
		return nil, metadata.NoEpoch
	}
	return m.image, self.Epoch
}

// Applied reports that the broker has acted on an image that Image returned.
func (m *Machine) Applied(image *metadata.Image) {
	m.applied = image
	m.releaseAnswers()
	if m.self(image).Fenced {
		m.hurryHeartbeat() // it is the heartbeat that asks to be unfenced
	}
}

// Ready reports whether the broker has applied an image in which it is unfenced.
func (m *Machine) Ready() bool { return m.self(m.applied).Active() }

// Err is why the broker must stop: another cluster, another process under its id, or unreadable metadata.
func (m *Machine) Err() error { return m.err }

// self returns this process's registration in an image, or nil.
func (m *Machine) self(image *metadata.Image) *metadata.Broker {
	if b := image.Broker(m.o.NodeID); b != nil && b.Incarnation == m.incarnation {
		return b
	}
	return nil
}

func (m *Machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// due reports whether the time has come, and otherwise arranges a Step for it.
func (m *Machine) due(at time.Time) bool {
	if !at.After(m.now) {
		return true
	}
	if at.Before(m.out.Wake) {
		m.out.Wake = at
	}
	return false
}

// LogEnd is how far a local replica of a partition that needs recovery reaches.
type LogEnd = wire.LogEnd
