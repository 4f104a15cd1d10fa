package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

const (
	dialTimeout = 5 * time.Second
	// askTimeout is longer than a broker waits for the controllers, so that its own reason arrives.
	askTimeout    = 8 * time.Second
	parallelDials = 64
	unknownNode   = -1
)

// answer is what was found at an address.
type answer struct {
	addr      string
	err       error
	refusal   *refusal.Error            // err, if it is one
	expiry    atomic.Pointer[time.Time] // of the certificate, with TLS
	connected atomic.Bool               // something accepted the connection

	clusterID string
	brokers   map[int32]string // the addresses that this listener hands to clients
	node      int32
	listener  string
	others    []Endpoint // the node's other listeners with the same security protocol
}

// dialer visits each address once.
type dialer struct {
	options []kgo.Opt
	answers map[string]*answer
}

func (d *dialer) connect(ctx context.Context, addr string, more ...kgo.Opt) (*kgo.Client, error) {
	if addr == "" || strings.Contains(addr, "/") {
		return nil, errors.New("expected host:port")
	}
	return kgo.NewClient(slices.Concat(d.options, more, []kgo.Opt{kgo.SeedBrokers(addr), kgo.WithContext(ctx)})...)
}

func (d *dialer) visit(ctx context.Context, addrs []string) {
	var visits errgroup.Group
	visits.SetLimit(parallelDials)
	for _, addr := range addrs {
		if d.answers[addr] != nil {
			continue
		}
		a := &answer{addr: addr, node: unknownNode, brokers: map[int32]string{}}
		d.answers[addr] = a
		visits.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			refusals := new(refusal.Watch)
			a.err = refusals.Guard(ctx, func(ctx context.Context) error { return d.interview(ctx, a, refusals) })
			if !errors.As(a.err, &a.refusal) && a.err != nil && ctx.Err() != nil {
				a.err = errors.New("no answer in time")
			}
			return nil
		})
	}
	_ = visits.Wait() // Failures are in the answers.
}

func (a *answer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	if secured, ok := conn.(*tls.Conn); ok && err == nil {
		a.expiry.Store(&secured.ConnectionState().PeerCertificates[0].NotAfter)
	}
	a.connected.CompareAndSwap(false, err == nil)
}

func (d *dialer) interview(ctx context.Context, a *answer, refusals *refusal.Watch) error {
	client, err := d.connect(ctx, a.addr, kgo.WithHooks(a, refusals))
	if err != nil {
		return err
	}
	defer client.Close()
	broker := client.SeedBrokers()[0]
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if metadata.ClusterID != nil {
		a.clusterID = *metadata.ClusterID
	}
	for _, b := range metadata.Brokers {
		a.brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	a.identify(ctx, broker)
	return nil
}

// identify asks for the settings of every broker. No request asks a broker who it is, but it describes only
// itself. If it refuses them all, the node stays unknown.
func (a *answer) identify(ctx context.Context, broker *kgo.Broker) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, id := range slices.Sorted(maps.Keys(a.brokers)) {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(id)),
			ConfigNames: []string{
				"listeners", "advertised.listeners", "controller.listener.names", "listener.security.protocol.map",
			},
		})
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return
	}
	for _, resource := range response.Resources {
		if id, err := strconv.ParseInt(resource.ResourceName, 10, 32); err == nil && resource.ErrorCode == 0 {
			a.node = int32(id)
			a.readListeners(configValues(resource))
		}
	}
}

func configValues(resource kmsg.DescribeConfigsResponseResource) map[string]string {
	values := map[string]string{}
	for _, config := range resource.Configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	return values
}

// readListeners finds the connection's listener by the address that it gave for its own broker.
func (a *answer) readListeners(settings map[string]string) {
	split := func(list string) []string {
		return strings.FieldsFunc(strings.ToUpper(list), func(r rune) bool { return r == ',' || r == ' ' })
	}
	var listeners []Endpoint
	for entry := range strings.SplitSeq(cmp.Or(settings["advertised.listeners"], settings["listeners"]), ",") {
		name, addr, ok := strings.Cut(strings.TrimSpace(entry), "://")
		if name = strings.ToUpper(name); ok && !slices.Contains(split(settings["controller.listener.names"]), name) {
			listeners = append(listeners, Endpoint{Broker: a.node, Listener: name, Address: addr})
		}
	}
	ownHost, ownPort, _ := net.SplitHostPort(a.brokers[a.node])
	var matches []string
	for _, l := range listeners {
		host, port, _ := net.SplitHostPort(l.Address)
		if len(listeners) == 1 || port == ownPort && (host == ownHost || host == "") {
			matches = append(matches, l.Listener)
		} else if host != "" && port != "0" {
			a.others = append(a.others, l)
		}
	}
	if len(matches) == 1 {
		a.listener = matches[0]
	}
	protocol := func(listener string) string {
		for _, entry := range split(settings["listener.security.protocol.map"]) {
			if protocol, ok := strings.CutPrefix(entry, listener+":"); ok {
				return protocol
			}
		}
		return listener
	}
	// The client's settings suit no other protocol, and its password must not go where TLS is missing.
	a.others = slices.DeleteFunc(a.others,
		func(l Endpoint) bool { return protocol(l.Listener) != protocol(a.listener) })
}
