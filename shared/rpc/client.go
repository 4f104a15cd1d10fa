package rpc

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/valyala/bytebufferpool"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	defaultMaxResponseBytes = 256 << 20
	tlsAlert                = 21 // the first byte of such a record
)

// ClientOptions configures a Client.
type ClientOptions struct {
	ClientID string
	// MaxResponseBytes limits a response; 0 means 256 MiB.
	MaxResponseBytes int
	// Security is nil for a plain-text listener.
	Security *ClientSecurity
}

// Client is a connection to another node. It is safe for concurrent use and carries one request at a time;
// others wait their turn. A request that fails or is cancelled closes it for good: dial again.
type Client struct {
	addr    string
	options ClientOptions
	socket  net.Conn
	stream  net.Conn // the socket, or TLS on it
	unwatch func()
	turn    chan struct{} // holds a token while the fields below are in use

	reader           *bufio.Reader
	versions         map[int16]kmsg.ApiVersionsResponseApiKey
	correlationID    int32
	lastRequestBytes int
	mustLogin        bool // with SASL, from nextLogin on
	nextLogin        time.Time
}

// Dial connects to addr, learns which API versions it speaks, and authenticates.
func Dial(ctx context.Context, addr string, o ClientOptions) (*Client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return open(ctx, socket, addr, o)
}

// open takes ownership of the socket.
func open(ctx context.Context, socket net.Conn, addr string, o ClientOptions) (*Client, error) {
	stream, err := o.Security.secure(ctx, socket, addr)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	o.MaxResponseBytes = cmp.Or(o.MaxResponseBytes, defaultMaxResponseBytes)
	c := &Client{
		addr:    addr,
		options: o,
		socket:  socket,
		stream:  stream,
		unwatch: watchName(socket, addr, net.DefaultResolver.LookupNetIP),
		turn:    make(chan struct{}, 1),
		reader:  bufio.NewReader(stream),
		// Every server answers version 0, and it says all that is needed.
		versions: map[int16]kmsg.ApiVersionsResponseApiKey{kmsg.ApiVersions.Int16(): {}},
	}
	err = c.Borrow(ctx, kmsg.NewPtrApiVersionsRequest(), func(r kmsg.Response) error {
		resp := r.(*kmsg.ApiVersionsResponse)
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return fmt.Errorf("%s refused ApiVersions: %w", addr, err)
		}
		for _, api := range resp.ApiKeys {
			c.versions[api.ApiKey] = api
		}
		return nil
	})
	if err == nil && o.Security != nil && o.Security.Mechanism != "" {
		err = c.firstLogin(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Do sets req to the highest version that both ends know, sends it and returns the response.
func (c *Client) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return c.exchange(ctx, req, makeFrame)
}

// Borrow is Do for large responses: their []byte fields alias a pooled buffer and are valid only until use
// returns. An error from use is returned as it is and leaves the client open.
func (c *Client) Borrow(ctx context.Context, req kmsg.Request, use func(kmsg.Response) error) error {
	var frame *bytebufferpool.ByteBuffer
	resp, err := c.exchange(ctx, req, func(sizeBytes int) []byte {
		frame = wire.GetBuffer(sizeBytes)
		return frame.B[:sizeBytes]
	})
	if err != nil {
		return err
	}
	defer wire.PutBuffer(frame)
	return use(resp)
}

// Idle waits between requests. It returns nil when ctx is done, leaving the client open, and an error as
// soon as the connection closes. Requests wait until it returns.
func (c *Client) Idle(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil
	}
	// A deadline cannot be set on a closed socket, and then every read fails anyway.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	_, err := c.reader.Peek(1)
	if !stop() {
		<-interrupted
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	c.Close()
	return fmt.Errorf("connection to %s: %w", c.addr, cmp.Or(err, errors.New("bytes arrived without a request")))
}

// Close closes the connection and fails the request under way.
func (c *Client) Close() {
	c.unwatch()
	_ = c.socket.Close()
}

func (c *Client) exchange(
	ctx context.Context, req kmsg.Request, allocate func(sizeBytes int) []byte,
) (kmsg.Response, error) {
	// Closing the socket also ends the turn of any request that this one waits behind.
	defer context.AfterFunc(ctx, c.Close)()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()

	var resp kmsg.Response
	err := ctx.Err()
	if err == nil {
		err = c.authenticate()
	}
	if err == nil {
		resp, err = c.roundTrip(req, allocate)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("%s to %s: %w", wire.APIName(req.Key()), c.addr, cmp.Or(ctx.Err(), err))
	}
	return resp, nil
}

func (c *Client) roundTrip(req kmsg.Request, allocate func(sizeBytes int) []byte) (kmsg.Response, error) {
	if err := c.send(req); err != nil {
		return nil, err
	}
	return c.receive(req, allocate)
}

func (c *Client) send(req kmsg.Request) error {
	api, ok := c.versions[req.Key()]
	if !ok || req.MaxVersion() < api.MinVersion {
		return fmt.Errorf("the peer serves no version that this node speaks; check the address and both "+
			"nodes' releases: %w", kerr.UnsupportedVersion)
	}
	req.SetVersion(min(req.MaxVersion(), api.MaxVersion))
	c.correlationID++

	buf := wire.GetBuffer(c.lastRequestBytes)
	defer wire.PutBuffer(buf)
	buf.B = wire.AppendRequest(buf.B[:wire.SizePrefixBytes], req, c.correlationID, c.options.ClientID)
	binary.BigEndian.PutUint32(buf.B, uint32(len(buf.B)-wire.SizePrefixBytes))
	c.lastRequestBytes = len(buf.B)
	_, err := c.stream.Write(buf.B)
	return err
}

func (c *Client) receive(req kmsg.Request, allocate func(sizeBytes int) []byte) (kmsg.Response, error) {
	prefix, err := c.reader.Peek(wire.SizePrefixBytes)
	if err != nil {
		return nil, err
	}
	sizeBytes := int(binary.BigEndian.Uint32(prefix))
	if c.correlationID == 1 && prefix[0] == tlsAlert {
		return nil, errors.New("the peer answered with TLS; check listener.security.protocol.map")
	}
	if sizeBytes > c.options.MaxResponseBytes {
		return nil, fmt.Errorf("a response of %d bytes exceeds the limit of %d; is this a Kafka listener?",
			sizeBytes, c.options.MaxResponseBytes)
	}
	_, _ = c.reader.Discard(wire.SizePrefixBytes) // cannot fail after Peek
	frame := allocate(sizeBytes)
	if _, err := io.ReadFull(c.reader, frame); err != nil {
		return nil, err
	}
	return wire.DecodeResponse(req, c.correlationID, frame)
}
