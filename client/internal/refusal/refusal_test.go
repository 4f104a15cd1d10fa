package refusal

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The refusals that need a broker are tested against real ones in e2e.

func kindOf(t *testing.T, addr string, config *tls.Config) Kind {
	t.Helper()
	watch := new(Watch)
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DialTLSConfig(config), kgo.WithHooks(watch))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	err = watch.Guard(t.Context(), client.Ping)
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	} else if err == nil {
		t.Fatal("the client was served")
	}
	return ""
}

func startTLS(t *testing.T, config *tls.Config) (addr string, roots *x509.CertPool) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS, server.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots = x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return strings.TrimPrefix(server.URL, "https://"), roots
}

func TestEachFailureOfTLSHasItsKind(t *testing.T) {
	addr, roots := startTLS(t, &tls.Config{MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert})
	for want, config := range map[Kind]*tls.Config{
		TLSRequired:          nil,
		CertificateUntrusted: {RootCAs: x509.NewCertPool()},
		CertificateWrongName: {RootCAs: roots, ServerName: "other.invalid"},
		CertificateExpired:   {RootCAs: roots, Time: func() time.Time { return time.Now().AddDate(500, 0, 0) }},
		TLSFailed:            {RootCAs: roots, MaxVersion: tls.VersionTLS12},
		ClientCertificate:    {RootCAs: roots},
	} {
		if got := kindOf(t, addr, config); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// A proxy in front of a broker that is down looks like this, and a consumer must wait through it.
func TestAHangUpAloneIsNoRefusal(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	for _, config := range []*tls.Config{nil, {}} {
		if got := kindOf(t, listener.Addr().String(), config); got != "" {
			t.Errorf("got %q", got)
		}
	}
}
