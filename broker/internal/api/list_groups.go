package api

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) listGroups(call *rpc.Call, req *kmsg.ListGroupsRequest) {
	seesAll := s.permittedOnCluster(call, kmsg.ACLOperationDescribe)
	for i, state := range req.StatesFilter {
		req.StatesFilter[i] = strings.TrimSpace(state) // as Kafka does with states, but not with types
	}
	stateMatches, typeMatches := nameFilter(req.StatesFilter), nameFilter(req.TypesFilter)
	s.groups.List(func(groups []kmsg.ListGroupsResponseGroup, err error) {
		groups = slices.DeleteFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool {
			return !stateMatches(g.GroupState) || !typeMatches(g.GroupType) ||
				!seesAll && !s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, g.Group)
		})
		call.Reply(&kmsg.ListGroupsResponse{ErrorCode: wire.ErrorCode(err), Groups: groups})
	})
}

// nameFilter matches any of the names whatever its case, and everything when there are none.
func nameFilter(names []string) func(string) bool {
	set := map[string]bool{}
	for _, name := range names {
		set[strings.ToLower(name)] = true
	}
	return func(name string) bool { return len(set) == 0 || set[strings.ToLower(name)] }
}
