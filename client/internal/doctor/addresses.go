package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"
)

// checkAddresses judges the addresses that the bootstrap servers hand to clients, and then the other listeners.
func (r *Report) checkAddresses(ctx context.Context, d *dialer, seeds []*answer) {
	for _, seed := range seeds {
		for id, addr := range seed.brokers {
			r.addEndpoint(Endpoint{Broker: id, Listener: seed.listener, Address: addr})
		}
	}
	d.visit(ctx, r.addresses())
	forClients := slices.Clone(r.Endpoints)
	for _, a := range d.answers {
		if a.clusterID == r.ClusterID {
			for _, e := range a.others {
				r.addEndpoint(e)
			}
		}
	}
	d.visit(ctx, r.addresses())
	slices.SortFunc(r.Endpoints, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Listener, b.Listener))
	})
	for i, e := range r.Endpoints {
		kind, what := r.diagnose(d, e)
		if kind == "" {
			r.checkExpiry(e, d.answers[e.Address].expiry.Load())
			continue
		}
		r.Endpoints[i].Problem = kind
		f := Finding{
			Severity: Error, Kind: kind, Node: &e.Broker, Listener: e.Listener, Address: e.Address,
			Setting: "advertised.listeners", Advice: r.advise(d, e, seeds[0]),
			Summary: fmt.Sprintf("Broker %d advertises %s for listener %s, but %s.",
				e.Broker, e.Address, cmp.Or(e.Listener, "(name unknown)"), what),
		}
		if refused := d.answers[e.Address].refusal; refused != nil {
			f.Advice = sentence(refused.Advice) + " If the address is wrong, change advertised.listeners."
		}
		if kind == Unchecked {
			f.Severity, f.Setting, f.Advice = Warning, "", "Doctor needs the right to describe the brokers' settings."
		}
		if !slices.Contains(forClients, e) {
			f.Severity = Note
			f.Advice = "Clients that start as you did do not use this listener, which may be for another network. " +
				"If it should work from here: " + f.Advice
		}
		r.add(f)
	}
}

// checkExpiry gives only a note, since some certificates are meant to live for days.
func (r *Report) checkExpiry(e Endpoint, expiry *time.Time) {
	const notice = 14 * 24 * time.Hour
	if expiry != nil && time.Until(*expiry) < notice {
		r.add(Finding{Severity: Note, Kind: CertificateExpiring,
			Node: &e.Broker, Listener: e.Listener, Address: e.Address,
			Summary: fmt.Sprintf("The certificate of broker %d at %s expires at %s.",
				e.Broker, e.Address, expiry.UTC().Format(time.RFC3339))})
	}
}

func (r *Report) addEndpoint(e Endpoint) {
	same := func(o Endpoint) bool { return o.Broker == e.Broker && o.Address == e.Address }
	if !slices.ContainsFunc(r.Endpoints, same) {
		r.Endpoints = append(r.Endpoints, e)
	}
}

func (r *Report) addresses() (addrs []string) {
	for _, e := range r.Endpoints {
		addrs = append(addrs, e.Address)
	}
	return addrs
}

func (r *Report) diagnose(d *dialer, e Endpoint) (Kind, string) {
	a := d.answers[e.Address]
	switch {
	case a.refusal != nil:
		return Kind(a.refusal.Kind), "there " + a.refusal.Reason
	case a.err != nil && !a.connected.Load():
		return Unreachable, fmt.Sprintf("that cannot be reached from here (%v)", a.err)
	case a.err != nil:
		return NotABroker, fmt.Sprintf("what listens there does not answer as a broker (%v)", a.err)
	case a.clusterID != r.ClusterID:
		return WrongCluster, "a broker of another cluster, " + a.clusterID + ", answers there"
	case a.node == unknownNode:
		return Unchecked, "the broker that answers there would not say which it is"
	case a.node != e.Broker:
		for _, other := range r.Endpoints {
			if b := d.answers[other.Address]; other.Broker == a.node && other.Listener == e.Listener &&
				b.node == e.Broker && b.clusterID == r.ClusterID {
				return Swapped, fmt.Sprintf("broker %d answers there: their addresses are swapped", a.node)
			}
		}
		return WrongBroker, fmt.Sprintf("broker %d answers there", a.node)
	case a.listener != "" && e.Listener != "" && a.listener != e.Listener:
		return WrongListener, "its listener " + a.listener + " answers there"
	}
	return "", ""
}

// advise names an address at which the broker did answer, if there is one.
func (r *Report) advise(d *dialer, e Endpoint, seed *answer) string {
	change := fmt.Sprintf("In advertised.listeners of broker %d, set %s://", e.Broker, cmp.Or(e.Listener, "LISTENER"))
	for _, addr := range slices.Sorted(maps.Keys(d.answers)) {
		if a := d.answers[addr]; a.clusterID == r.ClusterID && a.node == e.Broker && a.listener == e.Listener {
			return change + addr + ", where it answered from here, and restart it."
		}
	}
	advice := change + "HOST:PORT to an address at which clients reach that listener, and restart it. " +
		"If the address is right, check the broker, DNS, firewalls and port mappings."
	if isLoopback(e.Address) && !isLoopback(seed.addr) {
		advice += " A loopback address leads each client to its own machine or container."
	}
	return advice
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
