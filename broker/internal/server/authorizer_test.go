package server_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/wire"
)

const allow, deny = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny

func TestRevokingReadEndsAWaitingFetchAndAnIdleSession(t *testing.T) {
	s := startSecured(t, nil)
	topic := s.admin.CreateTopic("t", nil, []int32{1})
	wantCodes(t, s.admin, rule(allow, kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "t", "*"))
	open := func() (*servertest.Conn, *kmsg.FetchRequest) {
		c, req := logIn(t, s.broker.Addr("CLIENTS"), "user"), servertest.FetchRequest(topic, 0)
		req.SessionEpoch = 0
		req.SessionID = wantCodes(t, c, req).(*kmsg.FetchResponse).SessionID
		req.SessionEpoch, req.Topics = 1, nil
		return c, req
	}
	idle, next := open()
	waiting, wait := open()
	wait.MaxWaitMillis = 60_000
	waiting.Send(wait)

	wantCodes(t, s.admin, rule(deny, kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "t", "*"))
	wantCodes(t, idle, next, kerr.TopicAuthorizationFailed)
	wantCodes(t, s.admin, servertest.ProduceRequest(topic, 0, servertest.Batch(1, secret)))
	got := servertest.Receive[*kmsg.FetchResponse](waiting, wait).Topics[0].Partitions[0]
	if got.ErrorCode != kerr.TopicAuthorizationFailed.Code || len(got.RecordBatches) > 0 {
		t.Errorf("the waiting fetch got %+v", got)
	}
}

func TestAForwardedRequestKeepsItsPrincipalAndAddress(t *testing.T) {
	s := startSecured(t, map[string]string{"super.users": "User:node;User:admin;User:user"}) // only on the broker
	user := logIn(t, s.broker.Addr("CLIENTS"), "user")
	topic := s.admin.CreateTopic(secret, nil, []int32{1})
	forwarded := []kmsg.Key{
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
		kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments, kmsg.DescribeQuorum,
		kmsg.UnregisterBroker, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas,
	}
	before := s.state()
	for _, req := range everyRequest(t, s.broker.Addr("CLIENTS"), topic) {
		if slices.Contains(forwarded, kmsg.Key(req.Key())) {
			frame := wire.AppendResponse(nil, servertest.Ask[kmsg.Response](user, req), 1)
			if fault := judge(req, frame, false); fault != "" {
				t.Errorf("%s %d: %s", wire.APIName(req.Key()), req.GetVersion(), fault)
			}
		}
	}
	if after := s.state(); after != before {
		t.Errorf("the cluster changed from %s to %s", before, after)
	}

	remove := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{secret}, TimeoutMillis: 60_000}
	wantCodes(t, s.admin, rule(allow, kmsg.ACLOperationDelete, kmsg.ACLResourceTypeTopic, secret, "192.0.2.1"))
	wantCodes(t, user, remove, kerr.TopicAuthorizationFailed)
	wantCodes(t, s.admin, rule(allow, kmsg.ACLOperationDelete, kmsg.ACLResourceTypeTopic, secret, "127.0.0.1"))
	wantCodes(t, user, remove)
}

func TestAClientWithTheUsualRightsNeedsNoneOnTheCluster(t *testing.T) {
	s := startSecured(t, nil)
	user := logIn(t, s.broker.Addr("CLIENTS"), "user")
	wantCodes(t, user, &kmsg.InitProducerIDRequest{}, kerr.ClusterAuthorizationFailed)
	wantCodes(t, s.admin, rule(allow, kmsg.ACLOperationAll, kmsg.ACLResourceTypeTopic, "own", "*"))
	wantCodes(t, s.admin, rule(allow, kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, "own", "*"))
	wantCodes(t, user, &kmsg.InitProducerIDRequest{})

	topics := []kmsg.CreateTopicsRequestTopic{
		{Topic: secret, NumPartitions: 1, ReplicationFactor: 1}, {Topic: "own", NumPartitions: 1, ReplicationFactor: 1},
	}
	wantCodes(t, user, &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: topics},
		kerr.TopicAuthorizationFailed)
	servertest.Eventually(t, "the group has a coordinator", func() bool {
		return len(errorsIn(servertest.Ask[kmsg.Response](user,
			&kmsg.FindCoordinatorRequest{CoordinatorKey: "own"}))) == 0
	})
	if seen := wantCodes(t, user, &kmsg.MetadataRequest{Version: 1}).(*kmsg.MetadataResponse).Topics; len(seen) != 1 ||
		*seen[0].Topic != "own" {
		t.Errorf("the client sees %+v", seen)
	}
}

func TestAnInitialUserIsStoredAndCanBeDeleted(t *testing.T) {
	s := startSecured(t, nil)
	describe := &kmsg.DescribeUserSCRAMCredentialsRequest{
		Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "node"}},
	}
	wantCodes(t, s.admin, describe)
	wantCodes(t, s.admin, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "node", Mechanism: 1}},
	})
	wantCodes(t, s.admin, describe, kerr.ResourceNotFound)
}
