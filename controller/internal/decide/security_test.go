package decide

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// secured applies each decision, and checks the error codes of its reply.
type secured struct {
	Cluster
	t *testing.T
}

func newSecured(t *testing.T) *secured { return &secured{Cluster{Image: metadata.Empty()}, t} }

func (s *secured) expect(want ...*kerr.Error) func(Decision, kmsg.Response) {
	return func(d Decision, resp kmsg.Response) {
		s.t.Helper()
		var got []*kerr.Error
		wire.EachErrorCode(resp, func(code int16) { got = append(got, kerr.TypedErrorForCode(code)) })
		if !slices.Equal(got, want) || len(d.Batches) > 1 {
			s.t.Fatalf("got %.5v in %d entries, want %.5v", got, len(d.Batches), want)
		}
		for _, records := range d.Batches {
			var err error
			if s.Image, err = s.Image.Apply(s.Image.Index()+1, records); err != nil {
				s.t.Fatal(err)
			}
		}
	}
}

type newACL = kmsg.CreateACLsRequestCreation

func readsTopic(name string) newACL {
	return newACL{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		ResourceName: name, Principal: "User:a", Host: "*",
		Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

var everyACL = kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}

func TestABadACLIsRefusedAloneAndARepeatChangesNothing(t *testing.T) {
	s := newSecured(t)
	for _, spoil := range []func(*newACL){
		func(c *newACL) { c.ResourceType = kmsg.ACLResourceTypeAny },
		func(c *newACL) { c.ResourceType = kmsg.ACLResourceTypeCluster },
		func(c *newACL) { c.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		func(c *newACL) { c.Operation = 99 },
		func(c *newACL) { c.PermissionType = 0 },
		func(c *newACL) { c.ResourceName = "" },
		func(c *newACL) { c.ResourceName = strings.Repeat("x", maxSecurityNameSize+1) },
		func(c *newACL) { c.Principal = "a" },
		func(c *newACL) { c.Host = "" },
		func(c *newACL) { c.Host = "10.0.0.0/33" },
	} {
		req := &kmsg.CreateACLsRequest{Creations: []newACL{readsTopic("bad"), readsTopic("t"), readsTopic("t")}}
		spoil(&req.Creations[0])
		if s.expect(kerr.InvalidRequest)(s.CreateACLs(req)); s.Image.ACLCount() != 1 {
			t.Fatalf("%+v left %d ACLs", req.Creations[0], s.Image.ACLCount())
		}
	}
	d, resp := s.DeleteACLs(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{everyACL, {}, everyACL}})
	if s.expect(kerr.InvalidRequest)(d, resp); len(resp.Results[2].MatchingACLs) != 1 || s.Image.ACLCount() != 0 {
		t.Errorf("two filters for one ACL gave %+v", resp)
	}
}

func TestOneRequestChangesALimitedNumberOfACLs(t *testing.T) {
	s := newSecured(t)
	var all []newACL
	for i := range maxSecurityChanges + 1 {
		all = append(all, readsTopic(strconv.Itoa(i)))
	}
	s.expect(slices.Repeat([]*kerr.Error{kerr.PolicyViolation}, len(all))...)(
		s.CreateACLs(&kmsg.CreateACLsRequest{Creations: all}))
	s.expect()(s.CreateACLs(&kmsg.CreateACLsRequest{Creations: all[1:]}))
	s.expect()(s.CreateACLs(&kmsg.CreateACLsRequest{Creations: all[:1]}))
	s.expect(kerr.InvalidRequest)(
		s.DeleteACLs(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{everyACL}}))
	if s.Image.ACLCount() != len(all) {
		t.Errorf("%d ACLs remain", s.Image.ACLCount())
	}
}

func TestAUserKeepsItsOtherCredentialAndIsSeededOnlyOnce(t *testing.T) {
	type (
		upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
		deletions = []kmsg.AlterUserSCRAMCredentialsRequestDeletion
	)
	s := newSecured(t)
	alter := func(d deletions, u ...upsertion) (Decision, kmsg.Response) {
		return s.AlterScramCredentials(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: d, Upsertions: u})
	}
	seed := []metadata.ScramUser{
		{Name: "u", Credentials: []metadata.ScramCredential{{Mechanism: metadata.ScramSHA512}}},
	}
	s.expect()(s.SeedScramUsers(seed), new(kmsg.EnvelopeResponse))

	good := upsertion{Name: "u", Mechanism: 1, Iterations: 4096, Salt: []byte{1}, SaltedPassword: make([]byte, 32)}
	short := good
	short.SaltedPassword = nil
	s.expect(kerr.UnacceptableCredential)(alter(nil, short))
	s.expect(kerr.DuplicateResource)(alter(deletions{{Name: "u", Mechanism: 2}}, good))
	s.expect(kerr.ResourceNotFound)(alter(deletions{{Name: "u", Mechanism: 1}}))
	if s.expect()(alter(nil, good)); len(s.Image.ScramUser("u").Credentials) != 2 {
		t.Errorf("the user is %+v", s.Image.ScramUser("u"))
	}
	s.expect()(alter(deletions{{Name: "u", Mechanism: 1}}))
	s.expect()(alter(deletions{{Name: "u", Mechanism: 2}}))
	if s.expect()(s.SeedScramUsers(seed), new(kmsg.EnvelopeResponse)); s.Image.ScramUser("u") != nil {
		t.Error("the deleted user is back")
	}
}

func TestAQuotaThatWouldNotBeEnforcedIsRefused(t *testing.T) {
	type op = kmsg.AlterClientQuotasRequestEntryOp
	s := newSecured(t)
	alter := func(kind string, ops ...op) (Decision, kmsg.Response) {
		return s.AlterClientQuotas(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{
			{Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: kind}}, Ops: ops},
		}})
	}
	good := op{Key: metadata.ProducerByteRate, Value: 1000}
	s.expect(kerr.InvalidRequest)(alter("ip", good))
	s.expect(kerr.InvalidRequest)(alter("user", good, op{Key: "request_percentage", Value: 50}))
	for _, value := range []float64{0, -1, 1.5, math.NaN(), math.Inf(1)} {
		s.expect(kerr.InvalidRequest)(alter("user", good, op{Key: metadata.ConsumerByteRate, Value: value}))
	}
	if s.Image.ClientQuotaCount() != 0 {
		t.Error("a refused change was partly made")
	}
	s.expect()(alter("user", good))
	if rate, _, _ := s.Image.QuotaFor(metadata.ProducerByteRate, "anyone", ""); rate != 1000 {
		t.Errorf("the default user's rate is %v", rate)
	}
	if s.expect()(alter("user", op{Key: good.Key, Remove: true})); s.Image.ClientQuotaCount() != 0 {
		t.Error("the quota was not removed")
	}
}
