package config

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

const (
	keyListeners       = "listeners"
	keyAdvertised      = "advertised.listeners"
	keyProtocols       = "listener.security.protocol.map"
	keyControllerNames = "controller.listener.names"
	keyInterBroker     = "inter.broker.listener.name"

	keyInterBrokerProtocol = "security.inter.broker.protocol"

	plaintext = "PLAINTEXT"
)

// resolveListeners needs the roles. voterAddr is this node's address among the voters, or "".
func (b *builder) resolveListeners(c *Config, voterAddr string) {
	controllerNames := value(strings.ToUpper(string(b.get(keyControllerNames)))).list()
	if len(controllerNames) == 0 {
		b.fail(keyControllerNames, "%s is empty; name the controllers' listener", keyControllerNames)
	}
	bound, advertised := b.parseEndpoints(keyListeners), b.parseEndpoints(keyAdvertised)
	for _, e := range advertised {
		if e.ip().IsUnspecified() {
			b.fail(keyAdvertised, "%s has %s, which no client can connect to; "+
				"name the host that clients reach this node by", keyAdvertised, e)
		}
	}
	if !b.sound(keyListeners, keyControllerNames) {
		return
	}
	bound = b.completeListeners(c, bound, controllerNames[0], voterAddr)
	b.checkPorts(bound)
	protocols := b.checkProtocols(bound, controllerNames)
	for _, e := range advertised {
		if _, ok := findEndpoint(bound, e.name); !ok {
			b.fail(keyAdvertised, "%s has %s, but listeners has no listener of that name", keyAdvertised, e)
		}
	}
	b.assignListeners(c, bound, advertised, controllerNames)
	if c.IsBroker && len(c.BrokerListeners) > 0 {
		b.resolveInterBroker(c, protocols)
	}
	if b.sound(keyProtocols, keyInterBroker, keyInterBrokerProtocol) {
		b.resolveSecurity(c, protocols, controllerNames[0])
	}
}

func (b *builder) parseEndpoints(name string) []endpoint {
	var endpoints []endpoint
	for _, item := range b.get(name).list() {
		e, ok := parseEndpoint(item)
		if !ok {
			b.fail(name, "%s has the item %q; write NAME://host:port, such as PLAINTEXT://127.0.0.1:9092 "+
				"or PLAINTEXT://[::1]:9092", name, item)
		} else if _, repeated := findEndpoint(endpoints, e.name); repeated {
			b.fail(name, "%s has two listeners named %s; give each its own name", name, e.name)
		} else {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

// completeListeners adds the listeners that the roles need and the operator has said nothing about.
func (b *builder) completeListeners(c *Config, bound []endpoint, controllerName, voterAddr string) []endpoint {
	unset := len(bound) == 0
	if unset && c.IsBroker {
		bound = append(bound, endpoint{plaintext, address{loopback, 9092}})
	}
	_, found := findEndpoint(bound, controllerName)
	if c.IsController && (unset || c.IsBroker && !found && !b.isSet(keyControllerNames)) {
		// Whoever moves the broker's port may be running several nodes, so 9093 is not assumed to be free.
		a := address{host: loopback}
		if voterAddr != "" {
			a, _ = parseAddress(voterAddr)
		} else if unset {
			a.port = 9093
		}
		bound = append(bound, endpoint{controllerName, a})
	}
	var items []string
	for _, e := range bound {
		items = append(items, e.String())
	}
	b.derived[keyListeners] = strings.Join(items, ",")
	return bound
}

// checkPorts lets two listeners share a port only if one is IPv4 and the other IPv6, as Kafka does.
func (b *builder) checkPorts(bound []endpoint) {
	for i, e := range bound {
		for _, other := range bound[:i] {
			dualStack := e.ip().Is4() && other.ip().Is6() || e.ip().Is6() && other.ip().Is4()
			if e.port != 0 && e.port == other.port && !dualStack {
				b.fail(keyListeners, "listeners %s and %s use the same port; give each its own", other, e)
			}
		}
	}
}

// checkProtocols checks the listeners that the node serves, and the one it reaches controllers by.
// It returns the protocols by listener, where a missing one means PLAINTEXT.
func (b *builder) checkProtocols(bound []endpoint, controllerNames []string) map[string]string {
	protocols := b.parseProtocols()
	if !b.sound(keyProtocols) {
		return nil
	}
	names := []string{controllerNames[0]}
	for _, e := range bound {
		if e.name != names[0] {
			names = append(names, e.name)
		}
	}
	blamed := keyListeners
	if b.isSet(keyProtocols) {
		blamed = keyProtocols
	}
	// Controller listeners need no entry unless the operator has both named them and written a map.
	lenient := !b.isSet(keyProtocols) || !b.isSet(keyControllerNames)
	for _, name := range names {
		_, mapped := protocols[name]
		implied := lenient && slices.Contains(controllerNames, name)
		if !mapped && !implied {
			b.fail(blamed, "listener %s has no security protocol; add %[1]s:PLAINTEXT to %s",
				name, keyProtocols)
		}
	}
	return protocols
}

func (b *builder) parseProtocols() map[string]string {
	protocols := map[string]string{}
	for _, item := range b.get(keyProtocols).list() {
		name, protocol, _ := strings.Cut(strings.ToUpper(item), ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		if _, ok := securityProtocol.parse(protocol); !ok {
			b.fail(keyProtocols, "%s has the item %q; write NAME:PROTOCOL, where the protocol is %s",
				keyProtocols, item, securityProtocol.allows)
		} else if earlier, ok := protocols[name]; ok && earlier != protocol {
			b.fail(keyProtocols, "%s gives listener %q two protocols", keyProtocols, name)
		}
		protocols[name] = protocol
	}
	return protocols
}

// assignListeners gives each listener to the role that serves it.
func (b *builder) assignListeners(c *Config, bound, advertised []endpoint, controllerNames []string) {
	for i, name := range controllerNames {
		e, found := findEndpoint(bound, name)
		switch {
		case slices.Contains(controllerNames[:i], name):
			b.fail(keyControllerNames, "%s names %q twice", keyControllerNames, name)
		case found && c.IsController:
			c.ControllerListeners = append(c.ControllerListeners, b.advertise(e, advertised))
		case found:
			b.fail(keyListeners, "listeners has the controller listener %s, but this node is only a broker; "+
				"remove it or set process.roles=broker,controller", name)
		case c.IsController:
			b.fail(keyListeners, "listeners lacks %q, which %s names; add it", name, keyControllerNames)
		}
	}
	for _, e := range bound {
		switch {
		case slices.Contains(controllerNames, e.name):
		case c.IsBroker:
			c.BrokerListeners = append(c.BrokerListeners, b.advertise(e, advertised))
		default:
			b.fail(keyListeners, "listeners has %s, but this node is only a controller; "+
				"remove it or add it to %s", e.name, keyControllerNames)
		}
	}
	if c.IsBroker && len(c.BrokerListeners) == 0 {
		b.fail(keyListeners, "listeners has none for clients; add one such as PLAINTEXT://127.0.0.1:9092")
	}
}

func (b *builder) advertise(e endpoint, advertised []endpoint) Listener {
	public, ok := findEndpoint(advertised, e.name)
	if !ok {
		public = e
	}
	if public.isWildcard() {
		var err error
		if public.host, err = os.Hostname(); err != nil {
			b.fail(keyAdvertised, "this machine's name is unknown (%v); add %s to %s",
				err, e.name, keyAdvertised)
		}
	}
	return Listener{
		Name:           e.name,
		Addr:           e.address.String(),
		AdvertisedHost: public.host,
		AdvertisedPort: int32(cmp.Or(public.port, e.port)),
	}
}

func (b *builder) resolveInterBroker(c *Config, protocols map[string]string) {
	var names []string
	for _, l := range c.BrokerListeners {
		names = append(names, l.Name)
	}
	fallback := plaintext
	protocol := string(b.get(keyInterBrokerProtocol))
	byProtocol := b.isSet(keyInterBrokerProtocol) && protocol != ""
	if len(names) == 1 {
		fallback = names[0]
	} else if byProtocol {
		fallback = protocol
	}
	b.derived[keyInterBroker] = fallback
	c.InterBrokerListener = cmp.Or(strings.ToUpper(string(b.get(keyInterBroker))), fallback)
	if !slices.Contains(names, c.InterBrokerListener) && b.sound(keyInterBroker) {
		b.fail(keyInterBroker, "%s must be one of this broker's listeners (%s), not %q",
			keyInterBroker, joinWords(names, "or"), c.InterBrokerListener)
	} else if actual := protocols[c.InterBrokerListener]; byProtocol && actual != "" && actual != protocol {
		b.fail(keyInterBrokerProtocol, "%s is %s, but brokers reach each other on listener %s, which uses %s",
			keyInterBrokerProtocol, protocol, c.InterBrokerListener, actual)
	}
}
