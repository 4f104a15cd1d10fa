// Package wire encodes what surrounds a Kafka message on a connection: the size prefix and the request
// and response headers. It also holds the messages that only Klamm's own nodes exchange, and the buffer
// pool. Everything is safe for concurrent use. It is not for use outside Klamm.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// SizePrefixBytes is the length of the big-endian size that precedes every frame.
	SizePrefixBytes = 4
	// MinRequestBytes is the smallest request frame: key, version, correlation id and a null client id.
	MinRequestBytes = 10
	// DefaultMaxFrameBytes is Kafka's default socket.request.max.bytes.
	DefaultMaxFrameBytes = 100 << 20
)

var errShortHeader = errors.New("the frame ends inside its header")

// RequestHeader is the part of a request's header that every API and version shares.
type RequestHeader struct {
	Key           int16
	Version       int16
	CorrelationID int32
	ClientID      []byte // aliases the frame
}

// ParseRequestHeader reads the header of a frame without its size prefix. The rest goes to DecodeRequest,
// because only the API and version tell whether tagged fields come before the body.
func ParseRequestHeader(frame []byte) (header RequestHeader, rest []byte, err error) {
	r := kbin.Reader{Src: frame}
	header = RequestHeader{Key: r.Int16(), Version: r.Int16(), CorrelationID: r.Int32()}
	if length := r.Int16(); length != -1 {
		header.ClientID = r.Span(int(length))
	}
	if !r.Ok() {
		return RequestHeader{}, nil, errShortHeader
	}
	return header, r.Src, nil
}

// DecodeRequest fills req from what ParseRequestHeader left. Its []byte fields alias rest.
func DecodeRequest(req kmsg.Request, version int16, rest []byte) error {
	req.SetVersion(version)
	if req.IsFlexible() {
		var err error
		if rest, err = skipTags(rest); err != nil {
			return err
		}
	}
	if err := checkElements(req, rest); err != nil {
		return err
	}
	if err := req.ReadFrom(rest); err != nil {
		return fmt.Errorf("malformed %s v%d request: %w", APIName(req.Key()), version, err)
	}
	return nil
}

// AppendRequest appends req's header and body, without a size prefix, as an Envelope carries them.
func AppendRequest(dst []byte, req kmsg.Request, correlationID int32, clientID string) []byte {
	dst = kbin.AppendInt16(dst, req.Key())
	dst = kbin.AppendInt16(dst, req.GetVersion())
	dst = kbin.AppendInt32(dst, correlationID)
	dst = kbin.AppendString(dst, clientID)
	if req.IsFlexible() {
		dst = append(dst, 0)
	}
	return req.AppendTo(dst)
}

// AppendResponseHeader appends the header of a response to the API key, at a flexible version or not.
func AppendResponseHeader(dst []byte, key int16, flexible bool, correlationID int32) []byte {
	dst = kbin.AppendInt32(dst, correlationID)
	if responseHeaderHasTags(key, flexible) {
		dst = append(dst, 0)
	}
	return dst
}

// AppendResponse appends resp's header and body, without a size prefix, as an Envelope carries them.
func AppendResponse(dst []byte, resp kmsg.Response, correlationID int32) []byte {
	return resp.AppendTo(AppendResponseHeader(dst, resp.Key(), resp.IsFlexible(), correlationID))
}

// DecodeResponse decodes the answer to req from a frame without its size prefix, and checks that it
// carries correlationID. The response's []byte fields alias the frame.
func DecodeResponse(req kmsg.Request, correlationID int32, frame []byte) (kmsg.Response, error) {
	if len(frame) < 4 {
		return nil, errShortHeader
	}
	if got := int32(binary.BigEndian.Uint32(frame)); got != correlationID {
		return nil, fmt.Errorf("response has correlation id %d, expected %d", got, correlationID)
	}
	body := frame[4:]
	if responseHeaderHasTags(req.Key(), req.IsFlexible()) {
		var err error
		if body, err = skipTags(body); err != nil {
			return nil, err
		}
	}
	resp := req.ResponseKind()
	resp.SetVersion(req.GetVersion())
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("malformed %s v%d response: %w", APIName(req.Key()), req.GetVersion(), err)
	}
	return resp, nil
}

// APIName names an API key for a log line or an error.
func APIName(key int16) string {
	if kmsg.RequestForKey(key) == nil {
		return fmt.Sprintf("API key %d", key)
	}
	return kmsg.NameForKey(key)
}

// A client reads the ApiVersions response before it knows what the server speaks, so that header is fixed.
func responseHeaderHasTags(key int16, flexible bool) bool {
	return flexible && key != kmsg.ApiVersions.Int16()
}

func skipTags(data []byte) (rest []byte, err error) {
	r := kbin.Reader{Src: data}
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
	if !r.Ok() {
		return nil, errShortHeader
	}
	return r.Src, nil
}
