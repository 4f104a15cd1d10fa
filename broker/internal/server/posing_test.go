package server_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
)

func TestAClientThatPosesAsAFollowerEvictsNoSession(t *testing.T) {
	s := startSecured(t, map[string]string{"max.incremental.fetch.session.cache.slots": "1"})
	topic := s.admin.CreateTopic("t", nil, []int32{1})
	honest, posing := servertest.FetchRequest(topic, 0), servertest.FetchRequest(topic, 0)
	honest.SessionEpoch, posing.SessionEpoch, posing.ReplicaState.ID = 0, 0, 2
	honest.SessionID = wantCodes(t, s.admin, honest).(*kmsg.FetchResponse).SessionID
	wantCodes(t, logIn(t, s.broker.Addr("CLIENTS"), "nobody"), posing, kerr.TopicAuthorizationFailed)
	honest.SessionEpoch = 1
	wantCodes(t, s.admin, honest)
}
