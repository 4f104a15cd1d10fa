package control

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// feedTransferTime is allowed on top of the voter's wait. It doubles with each failure in a row, up to
// eight times, so that a large snapshot gets through a slow link in the end.
const feedTransferTime = 3 * time.Second

func (m *Machine) pollFeed(v *voter) {
	l := &v.lanes[Feed]
	if !m.free(l) {
		return
	}
	req := &wire.FeedRequest{AfterIndex: m.image.Index(), LeadingTerm: v.leadingTerm}
	m.call(l, req, wire.FeedMaxWait+feedTransferTime<<min(l.failures, 3), func(r kmsg.Response, err error) {
		m.pace(l, err)
		if v.trouble = err; err != nil {
			if errors.Is(err, io.EOF) && !errors.Is(err, ErrUnsent) { // the feed's response has no room for a denial
				v.trouble = fmt.Errorf("%w (it hung up; if it is running, see its log, and check that its super.users "+
					"has this node's principal)", err)
			}
			m.setLeadingTerm(v, 0)
			return
		}
		m.followFeed(v, req.AfterIndex, r.(*wire.FeedResponse))
	})
}

func (m *Machine) followFeed(v *voter, afterIndex uint64, r *wire.FeedResponse) {
	m.setLeadingTerm(v, r.LeadingTerm)
	if r.LeadingTerm == 0 {
		return
	}
	if m.o.ClusterID == "" {
		m.o.ClusterID = r.ClusterID
	}
	if r.ClusterID != m.o.ClusterID {
		m.fail(fmt.Errorf("this broker's data belongs to cluster %q, but the controller at %s leads cluster %q; "+
			"correct controller.quorum.voters or log.dirs", m.o.ClusterID, v.Addr, r.ClusterID))
		return
	}
	image, err := advance(m.image, afterIndex, r)
	switch {
	case errors.Is(err, metadata.ErrNewerFormat):
		m.fail(fmt.Errorf("controller %d: %w; upgrade this broker", v.ID, err))
	case err != nil:
		m.fail(fmt.Errorf("cannot follow the metadata of controller %d: %w; restart this broker", v.ID, err))
	default:
		m.adopt(image)
	}
}

// advance skips what image already holds: another voter may have answered since this one was asked.
func advance(image *metadata.Image, afterIndex uint64, r *wire.FeedResponse) (*metadata.Image, error) {
	if len(r.Snapshot) > 0 {
		snapshot, err := metadata.DecodeSnapshot(r.Snapshot)
		if err != nil || snapshot.Index() <= image.Index() {
			return image, err
		}
		return snapshot, nil
	}
	for i, data := range r.Entries {
		index := afterIndex + 1 + uint64(i)
		if index <= image.Index() {
			continue
		}
		var records []metadata.Record
		var err error
		if len(data) > 0 {
			if records, err = metadata.DecodeRecords(data); err != nil {
				return nil, err
			}
		}
		if image, err = image.Apply(index, records); err != nil {
			return nil, err
		}
	}
	return image, nil
}

func (m *Machine) adopt(image *metadata.Image) {
	before, after := m.self(m.image), m.self(image)
	m.image = image
	switch holder := image.Broker(m.o.NodeID); {
	case after != nil:
		m.epoch = after.Epoch
	case m.epoch == metadata.NoEpoch || image.NextBrokerEpoch() <= m.epoch: // its registration is still to come
	case holder != nil:
		m.fail(fmt.Errorf("another process has registered as broker %d; give each broker its own node.id",
			m.o.NodeID))
	case m.shutdown.started:
		m.shutdown.over = true // it leads nothing
	default:
		m.fail(fmt.Errorf("broker %d was unregistered from the cluster; start it again to rejoin", m.o.NodeID))
	}
	if before.Active() && after != nil && after.Fenced && !after.ShuttingDown {
		m.o.Logger.Warn("the quorum missed this broker's heartbeats and fenced it; rejoining")
	}
}
