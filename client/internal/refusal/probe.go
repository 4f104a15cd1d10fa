package refusal

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	probeTimeout   = 2 * time.Second
	maxAnswerBytes = 4 << 10
)

// investigate tells a hang-up that has a cause in the settings from one of a broker that is going down.
func (w way) investigate(ctx context.Context, addr string) *Error {
	offered, err := askMechanisms(ctx, w.dial, addr)
	switch {
	case err == nil && len(offered) > 0 && w.mechanism == "":
		protocol := map[bool]string{false: "SASL_PLAINTEXT", true: "SASL_SSL"}[w.tls]
		return &Error{Kind: SASLRequired,
			Reason: "the broker wants SASL on this port (" + strings.Join(offered, ", ") + ")",
			Advice: "set security.protocol=" + protocol + ", sasl.mechanism and sasl.jaas.config"}
	case err == nil:
		return nil
	case !w.tls && speaksTLS(ctx, w.dial, addr):
		return &Error{Kind: TLSRequired, Reason: "the broker speaks TLS on this port, and the client plaintext",
			Advice: "set security.protocol to SSL or SASL_SSL"}
	case !w.tls:
		return nil
	}
	// Under TLS 1.3 the refusal of a client's certificate can get lost behind a failed write.
	if e := recognize(err); e != nil {
		return e
	}
	if _, err := askMechanisms(ctx, new(net.Dialer).DialContext, addr); err == nil {
		return &Error{Kind: TLSUnexpected, Reason: "the broker speaks plaintext on this port, and the client TLS",
			Advice: "use the port of a TLS listener, or set security.protocol to PLAINTEXT or SASL_PLAINTEXT"}
	}
	return nil
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// converse gives talk a connection that closes when the time is up.
func converse(ctx context.Context, dial dialFunc, addr string, talk func(net.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return talk(conn)
}

func speaksTLS(ctx context.Context, dial dialFunc, addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	err := converse(ctx, dial, addr, func(conn net.Conn) error {
		return tls.Client(conn, &tls.Config{ServerName: host}).Handshake()
	})
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || untrusted || alertIn(err) != ""
}

// askMechanisms asks for a mechanism that does not exist. A listener with SASL then names its own, and one
// without names none.
func askMechanisms(ctx context.Context, dial dialFunc, addr string) (offered []string, _ error) {
	request := kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "NONE"}
	response := kmsg.SASLHandshakeResponse{Version: 1}
	err := converse(ctx, dial, addr, func(conn net.Conn) error {
		// A write that fails leaves the reason, if there is any, to be read.
		_, _ = conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("klamm")).AppendRequest(nil, &request, 0))
		var header struct{ SizeBytes, CorrelationID int32 }
		if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
			return err
		}
		if header.SizeBytes < 4 || header.SizeBytes > maxAnswerBytes || header.CorrelationID != 0 {
			return errors.New("the answer is not a broker's")
		}
		body := make([]byte, header.SizeBytes-4)
		if _, err := io.ReadFull(conn, body); err != nil {
			return err
		}
		return response.ReadFrom(body)
	})
	if err != nil || response.ErrorCode != kerr.UnsupportedSaslMechanism.Code {
		return nil, err
	}
	return response.SupportedMechanisms, nil
}
