package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
)

func (s *Server) adminAPIs() []rpc.API {
	return []rpc.API{
		serve(kmsg.NewPtrDescribeClusterRequest, 0, 2, s.describeCluster),
		serve(kmsg.NewPtrDescribeQuorumRequest, 0, 2, s.describeQuorum),
		serve(kmsg.NewPtrUnregisterBrokerRequest, 0, 0, s.unregisterBroker),

		serve(kmsg.NewPtrCreateTopicsRequest, 2, 7, s.createTopics),
		serve(kmsg.NewPtrDeleteTopicsRequest, 1, 6, s.deleteTopics),
		serve(kmsg.NewPtrDeleteRecordsRequest, 0, 2, s.deleteRecords),
		serve(kmsg.NewPtrCreatePartitionsRequest, 0, 3, s.createPartitions),
		serve(kmsg.NewPtrDescribeTopicPartitionsRequest, 0, 0, s.describeTopicPartitions),
		serve(kmsg.NewPtrElectLeadersRequest, 0, 2, s.electLeaders),

		serve(kmsg.NewPtrAlterPartitionAssignmentsRequest, 0, 1, s.alterPartitionAssignments),
		serve(kmsg.NewPtrListPartitionReassignmentsRequest, 0, 0, s.listPartitionReassignments),
		serve(kmsg.NewPtrDescribeLogDirsRequest, 1, 5, s.describeLogDirs),
		serve(kmsg.NewPtrAlterReplicaLogDirsRequest, 1, 2, s.alterReplicaLogDirs),

		serve(kmsg.NewPtrListConfigResourcesRequest, 0, 1, s.listConfigResources),
		serve(kmsg.NewPtrDescribeConfigsRequest, 1, 4, s.describeConfigs),
		serve(kmsg.NewPtrAlterConfigsRequest, 0, 2, s.alterConfigs),
		serve(kmsg.NewPtrIncrementalAlterConfigsRequest, 0, 1, s.incrementalAlterConfigs),

		serve(kmsg.NewPtrDescribeACLsRequest, 1, 3, s.describeACLs),
		serve(kmsg.NewPtrCreateACLsRequest, 1, 3, s.createACLs),
		serve(kmsg.NewPtrDeleteACLsRequest, 1, 3, s.deleteACLs),
		serve(kmsg.NewPtrDescribeUserSCRAMCredentialsRequest, 0, 0, s.describeScramCredentials),
		serve(kmsg.NewPtrAlterUserSCRAMCredentialsRequest, 0, 0, s.alterScramCredentials),
		serve(kmsg.NewPtrDescribeClientQuotasRequest, 0, 1, s.describeClientQuotas),
		serve(kmsg.NewPtrAlterClientQuotasRequest, 0, 1, s.alterClientQuotas),
	}
}
