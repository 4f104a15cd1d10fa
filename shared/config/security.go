package config

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"slices"
	"strings"
)

// Secret is text that formatting and logging do not show.
type Secret string

func (Secret) String() string { return "[hidden]" }

// GoString is for %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText is for structured logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// TLS is one listener's ssl.* settings.
type TLS struct {
	KeyStore, TrustStore Store
	KeyPassword          Secret
	ClientAuth           tls.ClientAuthType
	PrincipalRules       string
	VerifyHost           bool

	MinVersion, MaxVersion uint16
	CipherSuites           []uint16 // Of TLS 1.2. Nil: Go's.
}

// Store is keys or certificates, in a file or as PEM text.
type Store struct {
	Setting       string // The key that gave it, or "" if there is no store.
	Path          string
	PEM, Password Secret
}

// Dial is how this node connects to a listener of other nodes.
type Dial struct {
	Listener string
	TLS      *TLS   // Nil for plain text.
	Login    *Login // Nil without SASL.
}

// Protocol is the listener's entry in listener.security.protocol.map.
func (l Listener) Protocol() string {
	transport := plaintext
	if l.TLS != nil {
		transport = "SSL"
	}
	if l.SASL != nil {
		return "SASL_" + transport
	}
	return transport
}

// resolveSecurity needs the listeners, and the protocol of each. It reads no file.
func (b *builder) resolveSecurity(c *Config, protocols map[string]string, controllerListener string) {
	for _, listeners := range [][]Listener{c.BrokerListeners, c.ControllerListeners} {
		for i := range listeners {
			l := &listeners[i]
			v := view{builder: b, listener: l.Name}
			l.TLS, l.SASL = v.tls(protocols[l.Name]), v.sasl(protocols[l.Name])
			if l.TLS != nil {
				v.checkServerTLS(l.TLS)
			}
			if l.TLS != nil || l.SASL != nil {
				v.refusePlugins("principal.builder.class", "ssl.engine.factory.class")
			}
		}
	}
	if c.IsBroker {
		c.ToBrokers = b.dial(c.InterBrokerListener, protocols, "sasl.mechanism.inter.broker.protocol", c)
	}
	if c.IsBroker || len(c.Voters) > 1 {
		c.ToControllers = b.dial(controllerListener, protocols, "sasl.mechanism.controller.protocol", c)
	}
}

func (b *builder) dial(listener string, protocols map[string]string, mechanismKey string, c *Config) Dial {
	v := view{builder: b, listener: listener}
	d := Dial{Listener: listener, TLS: v.tls(protocols[listener])}
	if !strings.HasPrefix(protocols[listener], "SASL_") {
		return d
	}
	served := slices.Concat(c.BrokerListeners, c.ControllerListeners)
	at := slices.IndexFunc(served, func(l Listener) bool { return l.Name == listener })
	if at >= 0 && !b.sound(v.find("sasl.enabled.mechanisms")) {
		return d
	}
	d.Login = v.login(mechanismKey)
	if at >= 0 && d.Login != nil &&
		!slices.ContainsFunc(served[at].SASL.Mechanisms,
			func(m Mechanism) bool { return m.Name == d.Login.Mechanism }) {
		b.fail(mechanismKey, "%s is %s, which sasl.enabled.mechanisms of listener %s lacks",
			mechanismKey, d.Login.Mechanism, listener)
	}
	return d
}

func (v view) tls(protocol string) *TLS {
	if !strings.HasSuffix(protocol, "SSL") {
		return nil
	}
	t := &TLS{
		KeyStore:       v.store("ssl.keystore", "ssl.keystore.key", "ssl.keystore.certificate.chain"),
		TrustStore:     v.store("ssl.truststore", "ssl.truststore.certificates"),
		KeyPassword:    Secret(v.get("ssl.key.password")),
		PrincipalRules: string(v.get("ssl.principal.mapping.rules")),
		VerifyHost:     v.get("ssl.endpoint.identification.algorithm") != "",
	}
	// Kafka's SASL listeners once ignored the key, so they still do unless it is set for them by name.
	if name := "ssl.client.auth"; protocol == "SSL" || v.find(name) != name {
		t.ClientAuth = map[value]tls.ClientAuthType{
			"requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert,
		}[v.get(name)]
	}
	v.resolveVersions(t)
	return t
}

func (v view) store(prefix string, inlineKeys ...string) Store {
	v.get(prefix + ".type") // The content tells the format.
	location := prefix + ".location"
	s := Store{Path: string(v.get(location)), Password: Secret(v.get(prefix + ".password"))}
	for _, name := range inlineKeys {
		if text := v.get(name); text != "" {
			s.Setting, s.PEM = cmp.Or(s.Setting, v.find(name)), s.PEM+Secret(text)+"\n"
		}
	}
	switch {
	case s.Path != "" && s.PEM != "":
		v.failOnce(s.Setting, "%s and %s are both set for listener %s; keep one", s.Setting, v.find(location),
			v.listener)
	case s.Path != "":
		s.Setting = v.find(location)
		if v.sound(s.Setting) {
			s.Path = v.absolute(s.Setting, s.Path)
		}
	}
	return s
}

func (v view) checkServerTLS(t *TLS) {
	if t.KeyStore.Setting == "" {
		v.fail(keyListeners, "listener %s uses TLS, but has no certificate; set ssl.keystore.location", v.listener)
	}
	if t.ClientAuth != tls.NoClientCert && t.TrustStore.Setting == "" {
		v.fail(v.find("ssl.client.auth"), "listener %s asks for client certificates, so it needs "+
			"ssl.truststore.location", v.listener)
	}
}

// resolveVersions turns a version off if none of its suites is allowed, as Java does.
func (v view) resolveVersions(t *TLS) {
	const versionsKey, suitesKey = "ssl.enabled.protocols", "ssl.cipher.suites"
	versions, names := v.get(versionsKey).list(), v.get(suitesKey).list()
	has12, has13 := len(names) == 0, len(names) == 0
	for _, suite := range tls.CipherSuites() {
		switch {
		case !slices.Contains(names, suite.Name):
		case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
			has13 = true
		default:
			has12, t.CipherSuites = true, append(t.CipherSuites, suite.ID)
		}
	}
	has12, has13 = has12 && slices.Contains(versions, "TLSv1.2"), has13 && slices.Contains(versions, "TLSv1.3")
	t.MinVersion, t.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	switch {
	case !has12 && !has13:
		v.failOnce(v.find(versionsKey), "%s and %s leave nothing that Klamm speaks; allow TLSv1.2 or TLSv1.3 with a "+
			"suite such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or TLS_AES_128_GCM_SHA256",
			v.find(versionsKey), v.find(suitesKey))
	case !has12:
		t.MinVersion = tls.VersionTLS13
	case !has13:
		t.MaxVersion = tls.VersionTLS12
	}
}

// refusePlugins accepts Kafka's own classes, whose work Klamm does itself.
func (v view) refusePlugins(names ...string) {
	for _, name := range names {
		if class := v.get(name); class != "" && !strings.HasPrefix(string(class), "org.apache.kafka.") {
			v.failOnce(v.find(name), "%s is not supported: Klamm runs no Java plug-ins, so %s would not decide "+
				"who may connect; remove the key", v.find(name), class)
		}
	}
}

// logSecurityNotices warns of a door left open beside locked ones.
func (c *Config) logSecurityNotices(logger *slog.Logger) {
	listeners := slices.Concat(c.BrokerListeners, c.ControllerListeners)
	if !slices.ContainsFunc(listeners, func(l Listener) bool { return l.Protocol() != plaintext }) {
		return
	}
	for _, l := range listeners {
		switch bound, _ := parseAddress(l.Addr); {
		case bound.isLoopback():
		case l.Protocol() == plaintext:
			logger.Warn("a listener is open to anyone who can reach it, although others are secured", "listener",
				l.Name)
		case l.TLS == nil && slices.ContainsFunc(l.SASL.Mechanisms, Mechanism.sendsSecret):
			logger.Warn("passwords or tokens cross the network in plain text; use SASL_SSL", "listener", l.Name)
		}
	}
}
