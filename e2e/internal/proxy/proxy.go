// Package proxy stands in front of Kafka listeners on loopback, so that a test can cut the links between
// chosen peers. A listener is known by the name given to Listen, and whoever dials it by the client id of
// its first request. A Network may be used from any goroutine. It never drops bytes from the middle of a
// connection, which TCP would not do either.
package proxy

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"net"
	"slices"
	"sync"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Link is one direction between two peers.
type Link struct{ From, To string }

// Mode is how a cut shows.
type Mode string

const (
	// Silent holds what From sends to To, closes included, whichever of them dialled. It arrives when
	// the cut is healed.
	Silent Mode = "silent"
	// Reset ends the connections that From has dialled to To, and each new one. What they held is lost.
	Reset Mode = "reset"
)

const bufferBytes = 32 << 10

// Network is a set of proxies and the cuts between their peers.
type Network struct {
	// TLS, if set before Listen, is for listeners that use it. The proxy has to read the client id, so it ends the
	// dialler's TLS and begins its own, with this configuration for both.
	TLS *tls.Config

	running sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond // a cut was healed or a connection ended
	cuts      []*cut
	conns     map[*conn]bool
	listeners []net.Listener
	closed    bool
}

type cut struct {
	mode  Mode
	links []Link
}

// conn is a dialled connection. Its fields change under the network's lock.
type conn struct {
	link    Link // From is empty until the first request has arrived
	sockets []*net.TCPConn
}

// NewNetwork returns a network with no proxies and no cuts.
func NewNetwork() *Network {
	n := &Network{conns: map[*conn]bool{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// Listen returns a new address that leads to target, the listener of the peer with that name.
func (n *Network) Listen(name, target string) (addr string, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners = append(n.listeners, listener)
	n.running.Go(func() {
		for {
			dialler, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			n.running.Go(func() { n.serve(dialler, name, target) })
		}
	})
	return listener.Addr().String(), nil
}

// Cut cuts links until heal is called. Cuts may overlap.
func (n *Network) Cut(mode Mode, links ...Link) (heal func()) {
	added := &cut{mode, links}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = append(n.cuts, added)
	for c := range n.conns {
		if n.isCut(Reset, c.link) {
			n.end(c)
		}
	}
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cuts = slices.DeleteFunc(n.cuts, func(c *cut) bool { return c == added })
		n.changed.Broadcast()
	}
}

// Close ends every proxy and connection, and waits for them.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	for _, listener := range n.listeners {
		listener.Close()
	}
	for c := range n.conns {
		n.end(c)
	}
	n.mu.Unlock()
	n.running.Wait()
}

func (n *Network) serve(dialler *net.TCPConn, name, target string) {
	c := &conn{link: Link{To: name}, sockets: []*net.TCPConn{dialler}}
	n.update(c, func() { n.conns[c] = true })
	front := n.secure(dialler, tls.Server)
	requests := bufio.NewReaderSize(front, bufferBytes)
	from, err := peekClientID(requests)
	n.update(c, func() { c.link.From = from })
	out, back := Link{from, name}, Link{name, from}
	if err != nil || !n.await(c, out) {
		n.hangUp(c)
		return
	}
	dialled, err := net.Dial("tcp", target)
	if err != nil {
		n.await(c, back) // a refusal has to travel too
		n.hangUp(c)
		return
	}
	server, _ := dialled.(*net.TCPConn)
	n.update(c, func() { c.sockets = append(c.sockets, server) })
	rear := n.secure(server, tls.Client)
	n.running.Go(func() { n.relay(c, back, bufio.NewReaderSize(rear, bufferBytes), front) })
	n.relay(c, out, requests, rear)
}

func (n *Network) secure(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) net.Conn {
	if n.TLS == nil {
		return socket
	}
	return side(socket, n.TLS)
}

// peekClientID waits for the first request, which is ApiVersions and so fits the buffer.
func peekClientID(requests *bufio.Reader) (string, error) {
	prefix, err := requests.Peek(wire.SizePrefixBytes)
	if err != nil {
		return "", err
	}
	frame, err := requests.Peek(wire.SizePrefixBytes + int(binary.BigEndian.Uint32(prefix)))
	if err != nil {
		return "", err
	}
	header, _, err := wire.ParseRequestHeader(frame[wire.SizePrefixBytes:])
	return string(header.ClientID), err
}

func (n *Network) relay(c *conn, link Link, from *bufio.Reader, to net.Conn) {
	for {
		_, err := from.Peek(1)
		if !n.await(c, link) || err != nil {
			n.hangUp(c)
			return
		}
		data, _ := from.Peek(from.Buffered())
		// If the receiver is gone, the other direction says so when its link allows.
		_, _ = to.Write(data)
		_, _ = from.Discard(len(data))
	}
}

// await waits until a link carries bytes, and reports whether the connection is still there.
func (n *Network) await(c *conn, link Link) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.conns[c] && n.isCut(Silent, link) {
		n.changed.Wait()
	}
	return n.conns[c]
}

// update changes a connection, and ends it if it may not go on.
func (n *Network) update(c *conn, change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	if n.closed || !n.conns[c] || n.isCut(Reset, c.link) {
		n.end(c)
	}
}

func (n *Network) hangUp(c *conn) { n.update(c, func() { delete(n.conns, c) }) }

func (n *Network) end(c *conn) {
	for _, socket := range c.sockets {
		if n.isCut(Reset, c.link) {
			_ = socket.SetLinger(0) // fails only if it is closed already
		}
		socket.Close()
	}
	delete(n.conns, c)
	n.changed.Broadcast()
}

func (n *Network) isCut(mode Mode, link Link) bool {
	return slices.ContainsFunc(n.cuts, func(c *cut) bool {
		return c.mode == mode && slices.Contains(c.links, link)
	})
}
