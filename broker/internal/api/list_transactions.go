package api

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// maxIDPatternBytes bounds the work of matching every transactional id.
const maxIDPatternBytes = 4096

func (s *Server) listTransactions(call *rpc.Call, req *kmsg.ListTransactionsRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		var all []txn.Description
		listed := make(chan error, 1)
		s.transactions.List(func(list []txn.Description, err error) {
			all = list
			listed <- err
		})
		if err := <-listed; err != nil {
			return &kmsg.ListTransactionsResponse{ErrorCode: wire.ErrorCode(err)}
		}
		filter, err := newTransactionFilter(req, time.Now())
		if err != nil {
			return &kmsg.ListTransactionsResponse{ErrorCode: wire.ErrorCode(err)}
		}
		resp := &kmsg.ListTransactionsResponse{UnknownStateFilters: filter.unknownStates}
		for _, d := range all {
			if ctx.Err() != nil {
				return &kmsg.ListTransactionsResponse{ErrorCode: kerr.CoordinatorNotAvailable.Code}
			}
			if filter.matches(d) &&
				s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTransactionalId, d.TransactionalID) {
				resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
					TransactionalID: d.TransactionalID, ProducerID: d.Producer.ID, TransactionState: d.Phase.String(),
				})
			}
		}
		slices.SortFunc(resp.TransactionStates, func(a, b kmsg.ListTransactionsResponseTransactionState) int {
			return strings.Compare(a.TransactionalID, b.TransactionalID)
		})
		return resp
	})
}

// transactionFilter is what a ListTransactions asks for. What is empty, negative or nil lets everything pass.
type transactionFilter struct {
	states        asked[string]
	unknownStates []string
	producerIDs   asked[int64]
	longerThanMs  int64
	nowMs         int64
	pattern       *regexp.Regexp
}

func newTransactionFilter(req *kmsg.ListTransactionsRequest, now time.Time) (*transactionFilter, error) {
	f := &transactionFilter{
		states: asked[string]{}, producerIDs: asked[int64]{},
		longerThanMs: req.DurationFilterMillis, nowMs: now.UnixMilli(),
	}
	known := kmsg.TransactionStateStrings()
	for _, state := range req.StateFilters {
		if !f.states.again(state) && !slices.Contains(known, state) {
			f.unknownStates = append(f.unknownStates, state)
		}
	}
	for _, id := range req.ProducerIDFilters {
		f.producerIDs[id] = true
	}
	if pattern := req.TransactionalIDPattern; pattern != nil && *pattern != "" {
		if len(*pattern) > maxIDPatternBytes {
			return nil, kerr.InvalidRegularExpression
		}
		var err error
		if f.pattern, err = regexp.Compile(*pattern); err != nil {
			return nil, kerr.InvalidRegularExpression
		}
		f.pattern.Longest() // so that it matches the whole id if it can
	}
	return f, nil
}

func (f *transactionFilter) matches(d txn.Description) bool {
	return (len(f.states) == 0 || f.states[d.Phase.String()]) &&
		(len(f.producerIDs) == 0 || f.producerIDs[d.Producer.ID]) &&
		(f.longerThanMs < 0 || f.nowMs-d.StartedMs > f.longerThanMs) &&
		(f.pattern == nil || f.pattern.FindString(d.TransactionalID) == d.TransactionalID)
}
