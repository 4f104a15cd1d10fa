package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	keyMaxConnections = "max.connections"
	keyPerIP          = "max.connections.per.ip"
	keyPerIPOverrides = "max.connections.per.ip.overrides"

	// connectionBytes is the memory set aside for each connection: what an idle one over TLS takes.
	connectionBytes = 32 << 10
	maxOpenLogFiles = 4096
)

var (
	connectionOverrides = rule{kmsg.ConfigTypeString, "a list of host:count", func(text string) (string, bool) {
		_, ok := parseOverrides(text)
		return text, ok
	}}
	listenerConnections = regexp.MustCompile(`^listener\.name\.[a-z0-9_-]+\.max\.connections$`)
)

// ConnectionLimits converts to the rpc package's type of that name, which explains the fields.
type ConnectionLimits struct {
	Total                     int
	PerAddress                int
	ByAddress                 map[netip.Addr]int
	ByListener                map[string]int
	ForDescriptors, ForMemory int
}

// runtimeKey returns the row for a name that may be set at run time, or nil if the name is unknown.
func runtimeKey(name string) *key {
	if listenerConnections.MatchString(name) {
		return &key{name, intFrom(0), null, "The most connections to this listener.", honoured, anyBroker}
	}
	return brokerKeys[name]
}

// describedNames lists, in order, every broker key and the listeners' limits that are set.
func (v values) describedNames() []string {
	names := slices.Collect(maps.Keys(brokerKeys))
	for _, level := range [...]map[string]string{v.explicit, v.cluster, v.broker} {
		for name := range level {
			if listenerConnections.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func parseOverrides(text string) (counts map[string]int, ok bool) {
	counts = map[string]int{}
	for _, item := range value(text).list() {
		at := strings.LastIndexByte(item, ':') // an IPv6 address needs no brackets
		count, err := strconv.ParseUint(strings.TrimSpace(item[at+1:]), 10, 31)
		host := strings.Trim(item[:max(at, 0)], "[] ")
		if _, notAddress := netip.ParseAddr(host); err != nil || notAddress != nil && !keyPattern.MatchString(host) {
			return nil, false
		}
		counts[host] = int(count)
	}
	return counts, true
}

func (b *builder) checkConnectionLimits() {
	for name, text := range b.explicit {
		if listenerConnections.MatchString(name) {
			delete(b.explicit, name)
			b.setKnown(runtimeKey(name), strings.TrimSpace(text))
		}
	}
	if b.get(keyPerIP).int() == 0 && b.get(keyPerIPOverrides) == "" && b.sound(keyPerIP, keyPerIPOverrides) {
		b.fail(keyPerIP, "%s is 0, so nobody could connect; raise it or set %s", keyPerIP, keyPerIPOverrides)
	}
}

// BrokerConnections returns the limits of the broker's listeners. It looks up the host names among the
// overrides, and reports those that it had to leave out.
func (c *Config) BrokerConnections(ctx context.Context) (ConnectionLimits, error) {
	// A quarter is left for all else: logs are opened beyond their cache, and a blocked socket takes a second one.
	descriptors := openFileLimit()
	return c.connections(ctx, c.BrokerListeners, descriptors*3/4-c.MaxOpenLogFiles())
}

// ControllerConnections is BrokerConnections for each of the controller's listeners.
func (c *Config) ControllerConnections(ctx context.Context) (ConnectionLimits, error) {
	descriptors := openFileLimit() / len(c.ControllerListeners)
	if !c.IsBroker {
		return c.connections(ctx, c.ControllerListeners, descriptors*3/4)
	}
	// On a combined node the general limits, and most descriptors, are meant for clients.
	return ConnectionLimits{
		ByListener: c.listenerLimits(c.ControllerListeners), ForDescriptors: descriptors / 8, ForMemory: c.affordable(),
	}, nil
}

func (c *Config) connections(ctx context.Context, listeners []Listener, descriptors int) (ConnectionLimits, error) {
	limits := ConnectionLimits{
		Total: c.MaxConnections, PerAddress: c.MaxConnectionsPerIP, ByAddress: map[netip.Addr]int{},
		ByListener: c.listenerLimits(listeners), ForDescriptors: descriptors, ForMemory: c.affordable(),
	}
	overrides, _ := parseOverrides(c.MaxConnectionsOverrides)
	if limits.PerAddress == 0 && len(overrides) > 0 { // without them, not even the operator could undo it
		limits.PerAddress = -1
	}
	var failures error
	for host, count := range overrides {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", keyPerIPOverrides, err))
		}
		for _, address := range addresses {
			limits.ByAddress[address.Unmap().WithZone("")] = count
		}
	}
	return limits, failures
}

func (c *Config) listenerLimits(listeners []Listener) map[string]int {
	limits := map[string]int{}
	for _, l := range listeners {
		name := listenerPrefix + strings.ToLower(l.Name) + "." + keyMaxConnections
		if !listenerConnections.MatchString(name) {
			continue
		}
		if limit, set := c.values.lookup(name); set {
			limits[l.Name] = limit.int()
		}
	}
	return limits
}

func (c *Config) affordable() int { return int(min(c.MemoryLimitBytes/connectionBytes, math.MaxInt32)) }

// MaxOpenLogFiles is the share of the process's descriptors in which logs keep their files open.
func (*Config) MaxOpenLogFiles() int { return min(openFileLimit()/4, maxOpenLogFiles) }

// openFileLimit is the hard limit of the process, to which Go has raised the soft one.
func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// QuotaBurst is for how long a client that has been quiet may bank its quota: the complete ones of Kafka's windows.
func (c *Config) QuotaBurst() time.Duration {
	return time.Duration(saturatingProduct(int64(c.QuotaWindow), int64(max(c.QuotaWindows-1, 1))))
}
