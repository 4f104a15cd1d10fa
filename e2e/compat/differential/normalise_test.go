package differential

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// perCluster holds the fields whose values belong to one cluster, by Type.Field or by Field alone. Each becomes what
// must still be equal about it. So do topic ids, member ids, producer ids and session ids, which aliases numbers,
// and the cluster's id, ports and folder wherever a text has them.
var perCluster = map[string]func(s *session, value int64) string{
	"Port": func(s *session, port int64) string { return s.text(strconv.FormatInt(port, 10)) },

	"LogAppendTime":         (*session).timestamp,
	"Timestamp":             (*session).timestamp,
	"FirstTimestamp":        (*session).timestamp,
	"LastTimestamp":         (*session).timestamp,
	"MaxTimestamp":          (*session).timestamp,
	"StartTimestamp":        (*session).timestamp,
	"LastFetchTimestamp":    (*session).timestamp,
	"LastCaughtUpTimestamp": (*session).timestamp,

	// Kafka names a live broker at random.
	"ControllerID": func(_ *session, id int64) string {
		if id == 0 || id == int64(follower) {
			return "<a live broker>"
		}
		return fmt.Sprint(id)
	},

	// Positions in the metadata log, and the state of the disk.
	"ApiVersionsResponse.FinalizedFeaturesEpoch":                    known,
	"DescribeQuorumResponseTopicPartition.LeaderEpoch":              positive,
	"DescribeQuorumResponseTopicPartition.HighWatermark":            positive,
	"DescribeQuorumResponseTopicPartitionReplicaState.LogEndOffset": positive,
	"DescribeLogDirsResponseDir.TotalBytes":                         positive,
	"DescribeLogDirsResponseDir.UsableBytes":                        positive,
}

func known(_ *session, value int64) string {
	if value >= 0 {
		return "<not negative>"
	}
	return fmt.Sprint(value)
}

func positive(_ *session, value int64) string {
	if value > 0 {
		return "<positive>"
	}
	return fmt.Sprint(value)
}

// timestamp tells a server's clock from the times that scripts send, which lie well outside the run.
func (s *session) timestamp(ms int64) string {
	if ms >= s.run.started.UnixMilli() && ms <= time.Now().UnixMilli() {
		return "<now>"
	}
	if since := ms - s.epoch(); since >= 0 && since < time.Minute.Milliseconds() {
		return fmt.Sprint("epoch+", since)
	}
	return fmt.Sprint(ms)
}

// identifiers are the fields that name an element of a list. The first that is set counts.
var identifiers = []string{
	"Topic", "TopicID", "Partition", "Group", "Key", "ResourceName", "Name", "Feature", "MemberID", "NodeID",
	"ReplicaID", "ApiKey", "Dir", "FirstOffset", "RelativeOffset", "User", "TransactionalID", "ProducerID",
}

// hashOrdered holds the lists that Kafka fills from a hash table, so that their order is an accident of the names
// and ids. The order of every other list is compared.
var hashOrdered = []string{
	"MetadataResponse.Brokers", "MetadataResponse.Topics", "MetadataResponseTopic.Partitions",
	"ProduceResponse.Topics", "ProduceResponseTopic.Partitions",
	"JoinGroupResponse.Members", "DescribeGroupsResponseGroup.Members", "ListGroupsResponse.Groups",
	"DeleteGroupsResponse.Groups", "ApiVersionsResponse.FinalizedFeatures", "DeleteTopicsResponse.Topics",
	"OffsetFetchResponse.Topics", "OffsetFetchResponseTopic.Partitions",
	"OffsetFetchResponseGroup.Topics", "OffsetFetchResponseGroupTopic.Partitions",
	"DescribeConfigsResponseResource.Configs", "ListConfigResourcesResponse.ConfigResources",
	"AlterReplicaLogDirsResponseTopic.Partitions", "ElectLeadersResponse.Topics",
	"DescribeLogDirsResponseDir.Topics", "DescribeLogDirsResponseDirTopic.Partitions",
	"ListPartitionReassignmentsResponse.Topics", "ListOffsetsResponse.Topics", "ListOffsetsResponseTopic.Partitions",
	"AlterUserSCRAMCredentialsResponse.Results", "DescribeUserSCRAMCredentialsResponse.Results",
	"DescribeClientQuotasResponseEntry.Values", "AddPartitionsToTxnResponse.Topics",
	"AddPartitionsToTxnResponseTopic.Partitions", "AddPartitionsToTxnResponse.Transactions",
	"AddPartitionsToTxnResponseTransaction.Topics", "AddPartitionsToTxnResponseTransactionTopic.Partitions",
	"WriteTxnMarkersResponse.Markers", "WriteTxnMarkersResponseMarkerTopic.Partitions",
	"DescribeProducersResponseTopicPartition.ActiveProducers", "ListTransactionsResponse.TransactionStates",
	"DescribeTransactionsResponseTransactionState.Topics", "ConsumerGroupHeartbeatResponseAssignment.Topics",
	"ConsumerGroupDescribeResponseGroup.Members",
	"ConsumerGroupDescribeResponse.Groups", "ApiVersionsResponse.SupportedFeatures", "Assignment.TopicPartitions",
}

// hashOrderedWithoutNames are such lists whose elements have no identifier. They are sorted.
var hashOrderedWithoutNames = []string{
	"DescribeACLsResponse.Resources", "DescribeACLsResponseResource.ACLs", "DeleteACLsResponseResult.MatchingACLs",
	"DescribeClientQuotasResponse.Entries", "DescribeClientQuotasResponseEntry.Entity",
	"AlterClientQuotasResponse.Entries", "AlterClientQuotasResponseEntry.Entity",
	"DescribeUserSCRAMCredentialsResponseResult.CredentialInfos",
}

// hashOrderedValues are such lists of numbers or names.
var hashOrderedValues = []string{
	"DescribeTransactionsResponseTransactionStateTopic.Partitions", "AssignmentTopicPartition.Partitions",
	"ConsumerGroupHeartbeatResponseAssignmentTopic.Partitions", "ConsumerGroupDescribeResponseGroupMember.SubscribedTopics",
}

// aliases maps the ids that a cluster has made up to names that depend only on the order in which they appeared.
type aliases map[string]string

func (a aliases) add(id, kind string) {
	for n := 1; a[id] == ""; n++ {
		alias := fmt.Sprintf("<%s #%d>", kind, n)
		taken := false
		for _, other := range a {
			taken = taken || other == alias
		}
		if !taken {
			a[id] = alias
		}
	}
}

// madeUpIDLength is that of a UUID in base 64. The member ids that scripts choose are shorter.
const madeUpIDLength = 22

// learn takes note of the ids that a reply hands out.
func (s *session) learn(reply kmsg.Response) {
	topic := func(name *string, id [16]byte) {
		if name != nil && id != [16]byte{} && id != unknownID && !s.foreign(*name) {
			s.aliases.add(fmt.Sprint(id), "id of "+strings.TrimPrefix(*name, s.prefix))
		}
	}
	switch r := reply.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, t := range r.Topics {
			topic(&t.Topic, t.TopicID)
		}
	case *kmsg.MetadataResponse:
		for _, t := range r.Topics {
			topic(t.Topic, t.TopicID)
		}
	case *kmsg.JoinGroupResponse:
		if r.MemberID != "" && r.MemberID != unknownMember {
			s.aliases.add(r.MemberID, "member")
		}
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if r.MemberID != nil && len(*r.MemberID) >= madeUpIDLength {
			s.aliases.add(*r.MemberID, "member")
		}
	case *kmsg.InitProducerIDResponse:
		if r.ErrorCode == 0 && r.ProducerID >= 0 {
			s.aliases.add(fmt.Sprint("ProducerID ", r.ProducerID), "producer")
		}
	case *kmsg.FetchResponse:
		if r.SessionID != 0 {
			s.aliases.add(fmt.Sprint("SessionID ", r.SessionID), "session")
		}
	}
}

// foreign tells whether a topic or a group belongs to another session. Listings are compared without those.
func (s *session) foreign(name string) bool {
	return strings.HasPrefix(name, scopeMark) && !strings.HasPrefix(name, s.prefix)
}

func (s *session) text(text string) string {
	if alias, ok := s.aliases[text]; ok {
		return alias
	}
	pairs := []string{s.prefix, "", s.side.Dir, "<folder>"}
	if s.side.id != "" {
		pairs = append(pairs, s.side.id, "<cluster id>")
	}
	for port, alias := range s.side.Ports {
		if text == port {
			return alias
		}
		pairs = append(pairs, ":"+port, ":"+alias)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (s *session) normalise(reply any) *tree {
	if silent, ok := reply.(silence); ok {
		return leaf("%s", silent)
	}
	return s.convert("", "", reflect.ValueOf(reply))
}

// convert turns v, the field of that name in a struct of the type owner, into a tree.
func (s *session) convert(owner, field string, v reflect.Value) *tree {
	switch value := v.Interface().(type) {
	case kmsg.Tags:
		return leaf("%d", value.Len())
	case [16]byte:
		return s.uuid(value)
	case []string:
		if field == "SupportedMechanisms" && value != nil { // a hash set
			return leaf("%v", slices.Sorted(slices.Values(value)))
		}
	case []byte:
		if field == "RecordBatches" && len(value) > 0 {
			return s.convert(owner, field, reflect.ValueOf(decodeBatches(value)))
		}
		return bytesLeaf(value)
	}
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return leaf("null")
	case v.Kind() == reflect.Pointer:
		return s.convert(owner, field, v.Elem())
	case v.Kind() == reflect.String:
		return leaf("%q", s.text(v.String()))
	case v.Kind() == reflect.Struct:
		t := branch()
		for f, value := range v.Fields() {
			t.add("."+f.Name, s.convert(v.Type().Name(), f.Name, value))
		}
		return t
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		return s.list(owner, field, v)
	case v.Kind() == reflect.Slice && v.IsNil():
		return leaf("null")
	case slices.Contains(hashOrderedValues, owner+"."+field):
		var values []string
		for _, element := range v.Seq2() {
			values = append(values, s.text(fmt.Sprint(element)))
		}
		return leaf("%v", slices.Sorted(slices.Values(values)))
	case v.CanInt() || v.CanUint():
		return s.number(owner, field, v)
	}
	return leaf("%v", v)
}

// list names the elements. kmsg leaves a list nil if it is null, or if it is empty and cannot be null.
func (s *session) list(owner, field string, v reflect.Value) *tree {
	t := branch()
	t.ordered = !slices.Contains(hashOrdered, owner+"."+field)
	if !v.IsNil() && v.Len() == 0 {
		t.add(" is empty, not null", leaf("true"))
	}
	var children []*tree
	for _, element := range v.Seq2() {
		children = append(children, s.convert(owner, field, element))
	}
	if slices.Contains(hashOrderedWithoutNames, owner+"."+field) {
		slices.SortFunc(children, func(a, b *tree) int { return strings.Compare(a.String(), b.String()) })
	}
	for i, child := range children {
		name := fmt.Sprint(i)
		if !t.ordered {
			name = ""
		}
		for _, identifier := range identifiers {
			id := child.children["."+identifier]
			if id != nil && !slices.Contains([]string{`""`, "null", "none"}, id.value) {
				name = strings.Trim(id.value, `"`)
				break
			}
		}
		if !strings.HasPrefix(name, scopeMark) { // text has taken this session's prefix off
			t.add("["+name+"]", child)
		}
	}
	return t
}

func (s *session) number(owner, field string, v reflect.Value) *tree {
	value := v.Convert(reflect.TypeFor[int64]()).Int()
	if alias, ok := s.aliases[fmt.Sprint(field, " ", value)]; ok {
		return leaf("%s", alias)
	}
	for _, name := range []string{owner + "." + field, field} {
		if replace := perCluster[name]; replace != nil {
			return leaf("%s", replace(s, value))
		}
	}
	if code := kerr.TypedErrorForCode(int16(value)); strings.HasSuffix(field, "ErrorCode") && code != nil &&
		int64(code.Code) == value {
		return leaf("%s", code.Message)
	}
	return leaf("%d", value)
}

func (s *session) uuid(id [16]byte) *tree {
	switch alias, ok := s.aliases[fmt.Sprint(id)]; {
	case ok:
		return leaf("%s", alias)
	case id == [16]byte{}:
		return leaf("none")
	case id == unknownID:
		return leaf("<unknown id>")
	case id == s.side.offline.id:
		return leaf("<id of %s #1>", offlineTopic)
	}
	return leaf("<another id>")
}

func bytesLeaf(b []byte) *tree {
	switch {
	case b == nil:
		return leaf("null")
	case len(b) > 100:
		return leaf("%d bytes with SHA-256 %x", len(b), sha256.Sum256(b))
	}
	return leaf("%q", b)
}
