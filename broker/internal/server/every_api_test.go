package server_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/wire"
)

// These tests take their APIs from each listener's ApiVersions, which is derived from its table of handlers. So a new
// handler fails them until it authorizes, or is listed here.
var (
	// beforeLogin are the APIs with which a client authenticates.
	beforeLogin = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
	// listings are a broker's APIs that need not give an error, but must leave the secret out. The old versions of
	// DescribeLogDirs have no room for one.
	listings = []kmsg.Key{kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions, kmsg.DescribeLogDirs}
)

// secret names the topic, the group and the transactional id that the callers have no right to.
const secret = "secret"

// everyRequest returns a request about the secret for each version of each API that a listener has.
func everyRequest(t *testing.T, addr string, topic servertest.Topic) (all []kmsg.Request) {
	private := map[int16]func() kmsg.Request{
		wire.KeyPeer:          func() kmsg.Request { return new(wire.PeerRequest) },
		wire.KeyFeed:          func() kmsg.Request { return new(wire.FeedRequest) },
		wire.KeyReplicaReport: func() kmsg.Request { return new(wire.ReplicaReportRequest) },
	}
	table := servertest.Ask[*kmsg.ApiVersionsResponse](servertest.Dial(t, addr), new(kmsg.ApiVersionsRequest))
	for _, api := range table.ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if slices.Contains(beforeLogin, key) {
			continue
		}
		if key == kmsg.Produce {
			api.MinVersion = 3 // the others are only advertised
		}
		newRequest := key.Request
		if api.ApiKey > kmsg.MaxKey {
			newRequest = private[api.ApiKey]
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			req := newRequest()
			fill(reflect.ValueOf(req).Elem(), topic)
			req.SetVersion(version)
			all = append(all, variants(req)...)
		}
	}
	return all
}

// fill gives every list one item, and makes every name and id that of the secret.
func fill(v reflect.Value, topic servertest.Topic) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(secret)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), topic)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), topic)
	case reflect.Struct:
		if defaulted, ok := v.Addr().Interface().(interface{ Default() }); ok {
			defaulted.Default()
		}
		for field, value := range v.Fields() {
			switch {
			case !field.IsExported():
			case field.Type == reflect.TypeFor[kmsg.ConfigResourceType]():
				value.SetInt(int64(kmsg.ConfigResourceTypeTopic))
			case field.Type == reflect.TypeFor[[16]byte]():
				value.Set(reflect.ValueOf(topic.ID))
			case field.Name == "Records":
				value.SetBytes(servertest.Batch(1, "forged"))
			case field.Name == "Acks":
				value.SetInt(1)
			default:
				fill(value, topic)
			}
		}
	default:
	}
}

// variants returns a request in each of the forms that its handler authorizes in another way.
func variants(req kmsg.Request) []kmsg.Request {
	switch r := req.(type) {
	case *kmsg.ProduceRequest:
		plain := *r
		plain.TransactionID = nil
		return []kmsg.Request{r, &plain}
	case *kmsg.FetchRequest:
		follower, inspector := *r, *r
		follower.ReplicaID, follower.ReplicaState.ID, inspector.ReplicaID, inspector.ReplicaState.ID = 2, 2, -2, -2
		return []kmsg.Request{r, &follower, &inspector}
	case *kmsg.MetadataRequest:
		r.AllowAutoTopicCreation, r.Topics[0].TopicID = true, [16]byte{}
		missing := *r
		missing.Topics = []kmsg.MetadataRequestTopic{{Topic: new(secret + "-2")}}
		return []kmsg.Request{r, &missing}
	case *kmsg.DeleteTopicsRequest:
		byID := *r
		byID.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: r.Topics[0].TopicID}}
		r.Topics[0].TopicID = [16]byte{}
		return []kmsg.Request{r, &byID}
	case *kmsg.FindCoordinatorRequest:
		transactional := *r
		transactional.CoordinatorType = 1
		return []kmsg.Request{r, &transactional}
	case *kmsg.InitProducerIDRequest:
		r.TransactionTimeoutMillis = 1000
	case *kmsg.ListGroupsRequest:
		r.StatesFilter, r.TypesFilter = nil, nil
	case *kmsg.ListTransactionsRequest:
		r.StateFilters, r.ProducerIDFilters = nil, nil
	}
	return []kmsg.Request{req}
}

// state is all that a request could change: the quorum's log, the partitions' logs, and the groups in memory.
func (s *secured) state() string {
	quorum := wantCodes(s.t, logIn(s.t, s.controller, "admin"), &kmsg.DescribeQuorumRequest{
		Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
		},
	}).(*kmsg.DescribeQuorumResponse)
	dirs := wantCodes(s.t, s.admin, &kmsg.DescribeLogDirsRequest{Version: 1}).(*kmsg.DescribeLogDirsResponse)
	groups := wantCodes(s.t, s.admin, &kmsg.ListGroupsRequest{Version: 4}).(*kmsg.ListGroupsResponse)
	return fmt.Sprint(quorum.Topics[0].Partitions[0].HighWatermark, dirs.Dirs[0].Topics, groups.Groups)
}

// refusesEverything sends every request to every listener, as a user or, without a name, before logging in.
func (s *secured) refusesEverything(user string, topic servertest.Topic) {
	before := s.state()
	for _, listener := range []string{"CLIENTS", "NODES", "CONTROLLER"} {
		addr := s.controller
		if listener != "CONTROLLER" {
			addr = s.broker.Addr(listener)
		}
		var c *servertest.Conn
		for _, req := range everyRequest(s.t, addr, topic) {
			if user == "" {
				c = servertest.Dial(s.t, addr)
			} else if c == nil {
				c = logIn(s.t, addr, user)
			}
			c.Send(req)
			frame, err := c.ReadFrame()
			fault := ""
			switch {
			case os.IsTimeout(err), err != nil && user != "" && req.Key() <= kmsg.MaxKey:
				fault = err.Error()
			case err != nil:
				c = nil
			case user == "":
				fault = "it was answered"
			default:
				fault = judge(req, frame, listener != "CONTROLLER" && slices.Contains(listings, kmsg.Key(req.Key())))
			}
			if fault != "" {
				s.t.Errorf("%s %d on %s as %q: %s", wire.APIName(req.Key()), req.GetVersion(), listener, user, fault)
				c = nil
			}
		}
	}
	if after := s.state(); after != before {
		s.t.Errorf("%q changed the cluster from %s to %s", user, before, after)
	}
}

// judge says what is wrong with the reply to an unauthorized request.
func judge(req kmsg.Request, frame []byte, isListing bool) string {
	resp, err := wire.DecodeResponse(req, 1, frame)
	if err != nil {
		return err.Error()
	}
	errs := errorsIn(resp)
	switch {
	case strings.Contains(string(frame), secret) && !strings.Contains(string(req.AppendTo(nil)), secret),
		isListing && strings.Contains(string(frame), secret):
		return "the reply names the secret"
	case len(errs) == 0 && !isListing:
		return "it succeeded"
	}
	for _, err := range errs {
		if !strings.HasSuffix(err.Message, "_AUTHORIZATION_FAILED") {
			return err.Message
		}
	}
	return ""
}

func TestEveryAPIOnEveryListenerRefusesWhoeverLacksTheRight(t *testing.T) {
	s := startSecured(t, nil)
	topic := s.admin.CreateTopic(secret, nil, []int32{1})
	wantCodes(t, s.admin, servertest.ProduceRequest(topic, 0, servertest.Batch(1, secret)))
	s.refusesEverything("", topic)
	s.refusesEverything("nobody", topic) // which must not even create the internal topics

	for kind, req := range []kmsg.Request{
		&kmsg.OffsetCommitRequest{Version: 8, Group: secret, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: secret, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
		}},
		&kmsg.InitProducerIDRequest{TransactionalID: new(secret), TransactionTimeoutMillis: 60_000},
	} {
		servertest.Eventually(t, "the coordinator works", func() bool {
			servertest.Ask[kmsg.Response](s.admin,
				&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: int8(kind)})
			return len(errorsIn(servertest.Ask[kmsg.Response](s.admin, req))) == 0
		})
	}
	for _, resource := range []kmsg.ACLResourceType{
		kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId,
	} {
		wantCodes(t, s.admin, rule(kmsg.ACLPermissionTypeAllow, kmsg.ACLOperationAll, resource, "*", "*"))
		wantCodes(t, s.admin, rule(kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationAll, resource, secret, "*"))
		wantCodes(t, s.admin, rule(kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationAll, resource, secret+"-2", "*"))
	}
	s.refusesEverything("user", topic) // who may do everything to all other names
}
