package transport

import (
	"time"

	"github.com/klamm-mq/klamm/shared/rpc"
)

// ServeMoving is Serve with each connection moving to the next loop after every turn.
func ServeMoving(listeners []Listener, t *rpc.Table, o Options) (*Server, error) {
	return serve(listeners, t, o, func(loop int, _ *meter, _, _ time.Duration) int { return (loop + 1) % o.Loops })
}
