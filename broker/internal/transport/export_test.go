package transport

import (
	"time"

	"github.com/klamm-mq/klamm/shared/rpc"
)

// ServeMoving is Serve with each connection moving to the next loop after every turn.
func ServeMoving(listeners []Listener, t *rpc.Table, o Options) (*Server, error) {
	return serve(listeners, t, o, restless{newBalancer(o.Loops)})
}

type restless struct{ *balancer }

func (r restless) place(from int, _ *connMeter, _ time.Duration) int {
	return (from + 1) % len(r.meters)
}
