package control

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// leaderWait is how long work stays queued without a quorum leader to take it. It outlasts an election.
	leaderWait = 5 * time.Second
	// requestTimeout bounds each later stage of a request: the leader's answer, and the wait for the broker
	// to apply its effect.
	requestTimeout = 30 * time.Second
	// silentLeaderWait is what remains of that once the leader is silent, unless another is elected first. It
	// covers the longest syncs of a leader and then a follower that the quorum puts up with.
	silentLeaderWait  = 10 * time.Second
	maxQueuedRequests = 4096
)

var (
	errNoLeader  = fmt.Errorf("%w: no leader of the controller quorum took the request", kerr.RequestTimedOut)
	errQueueFull = fmt.Errorf("%w: too many requests are waiting for the controller", kerr.RequestTimedOut)
)

func unclear(cause error) error {
	return fmt.Errorf("%w: the controller did not answer (%w), so the outcome is unknown",
		kerr.RequestTimedOut, cause)
}

type request struct {
	message  kmsg.Request // an Envelope or AllocateProducerIds
	deadline time.Time
	done     func(kmsg.Response, error)
}

// answered is a response that waits until the broker has applied the write it reports.
type answered struct {
	index    uint64
	deadline time.Time
	release  func()
}

// Forward has the quorum's leader answer an admin request, at the request's own version. It calls done
// once the broker has applied the effect. A request that may have been acted on is never sent again.
func (m *Machine) Forward(now time.Time, principal string, req kmsg.Request, done func(kmsg.Response, error)) {
	m.forward(now, envelop(principal, req), req, done)
}

func envelop(principal string, req kmsg.Request) *kmsg.EnvelopeRequest {
	data := kmsg.NewDefaultPrincipalData()
	data.Type, data.Name, _ = strings.Cut(principal, ":")
	envelope := kmsg.NewPtrEnvelopeRequest()
	envelope.RequestData = wire.AppendRequest(nil, req, 0, "")
	envelope.RequestPrincipal = data.AppendTo(nil)
	return envelope
}

func (m *Machine) forward(
	now time.Time, envelope *kmsg.EnvelopeRequest, req kmsg.Request, done func(kmsg.Response, error),
) {
	m.enqueue(now, envelope, func(r kmsg.Response, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		outer := r.(*kmsg.EnvelopeResponse)
		resp, err := wire.DecodeResponse(req, 0, outer.ResponseData)
		if err != nil {
			done(nil, unclear(err))
			return
		}
		index := wire.TagCommitIndex.Get(&outer.UnknownTags)
		m.unapplied = append(m.unapplied, answered{index, m.now.Add(requestTimeout), func() { done(resp, nil) }})
		m.releaseAnswers()
	})
}

// AllocateProducerIDs obtains count producer ids, from first on, that no one else will be given.
func (m *Machine) AllocateProducerIDs(now time.Time, done func(first int64, count int32, err error)) {
	req := kmsg.NewPtrAllocateProducerIDsRequest()
	req.BrokerID, req.BrokerEpoch = m.o.NodeID, m.epoch
	m.enqueue(now, req, func(r kmsg.Response, err error) {
		if err != nil {
			done(0, 0, err)
			return
		}
		resp := r.(*kmsg.AllocateProducerIDsResponse)
		done(resp.ProducerIDStart, resp.ProducerIDLen, nil)
	})
}

func (m *Machine) enqueue(now time.Time, message kmsg.Request, done func(kmsg.Response, error)) {
	if len(m.requests)+len(m.unapplied) >= maxQueuedRequests {
		done(nil, errQueueFull)
		return
	}
	m.requests = append(m.requests, request{message, now.Add(leaderWait), done})
}

func (m *Machine) sendRequest(l *lane) {
	if len(m.requests) == 0 || !m.free(l) {
		return
	}
	next := m.requests[0]
	m.requests = slices.Delete(m.requests, 0, 1)
	m.call(l, next.message, requestTimeout, func(r kmsg.Response, err error) {
		switch r := r.(type) {
		case *kmsg.EnvelopeResponse:
			err = kerr.ErrorForCode(r.ErrorCode)
		case *kmsg.AllocateProducerIDsResponse:
			err = kerr.ErrorForCode(r.ErrorCode)
		default:
			err = unclear(err)
		}
		if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable {
			m.pace(l, nil) // one client's refusal is no reason to hold up the others
		} else {
			m.pace(l, err)
		}
		if errors.Is(err, ErrUnsent) || errors.Is(err, kerr.NotController) {
			m.requests = slices.Insert(m.requests, 0, next)
			return
		}
		next.done(r, err)
	})
}

func (m *Machine) releaseAnswers() {
	for len(m.unapplied) > 0 && (m.unapplied[0].index <= m.applied.Index() || m.due(m.unapplied[0].deadline)) {
		m.unapplied[0].release()
		m.unapplied = slices.Delete(m.unapplied, 0, 1)
	}
}

// expireQueues relies on each queue being in order of deadline.
func (m *Machine) expireQueues() {
	m.releaseAnswers()
	n := 0
	for ; n < len(m.requests) && m.due(m.requests[n].deadline); n++ {
		m.requests[n].done(nil, errNoLeader)
	}
	m.requests = slices.Delete(m.requests, 0, n)
	for n = 0; n < len(m.proposals) && m.due(m.proposals[n].deadline); n++ {
		m.proposals[n].done(errNoLeader)
	}
	m.proposals = slices.Delete(m.proposals, 0, n)
}
