package follower

import (
	"context"

	"github.com/klamm-mq/klamm/shared/rpc"
)

// Dial connects to another broker as a fetcher does. It may be called from any goroutine.
func (m *Manager) Dial(ctx context.Context, brokerID int32) (*rpc.Client, error) {
	return m.opts.dial(ctx, brokerID)
}
