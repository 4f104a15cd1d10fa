package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"

	kerberos = "GSSAPI"
	keyJAAS  = "sasl.jaas.config"
)

// loginModules has the last part of the class that sasl.jaas.config names for each mechanism.
var loginModules = map[string]string{
	Plain: "PlainLoginModule", ScramSHA256: "ScramLoginModule", ScramSHA512: "ScramLoginModule",
	OAuthBearer: "OAuthBearerLoginModule",
}

// SASL is how a listener's peers authenticate.
type SASL struct {
	Mechanisms    []Mechanism
	MaxTokenBytes int
	FailureDelay  time.Duration
}

// Mechanism is one that a listener offers.
type Mechanism struct {
	Name       string
	MaxSession time.Duration     // 0: no limit.
	Passwords  map[string]Secret // By user, for PLAIN.
	OAuth      *OAuth            // For OAUTHBEARER.
}

func (m Mechanism) sendsSecret() bool { return m.Name == Plain || m.Name == OAuthBearer }

// OAuth is what a bearer token is checked against.
type OAuth struct {
	KeysURL    *url.URL
	TrustStore Store // For that URL.
	KeysMaxAge time.Duration
	Audiences  []string // Empty: any.
	Issuer     string   // Empty: any.
	UserClaim  string
	ClockSkew  time.Duration
}

// Login is what this node authenticates with.
type Login struct {
	Mechanism, User string
	Password        Secret
}

func (v view) sasl(protocol string) *SASL {
	if !strings.HasPrefix(protocol, "SASL_") {
		return nil
	}
	const key = "sasl.enabled.mechanisms"
	s := &SASL{
		MaxTokenBytes: v.get("sasl.server.max.receive.size").int(),
		FailureDelay:  v.get("connection.failed.authentication.delay.ms").milliseconds(),
	}
	names := value(strings.ToUpper(string(v.get(key)))).list()
	if len(names) == 0 {
		v.failOnce(v.find(key), "%s is empty, but listener %s uses SASL", v.find(key), v.listener)
	}
	for i, name := range names {
		if !slices.Contains(names[:i], name) && v.knowsMechanism(v.find(key), name) {
			s.Mechanisms = append(s.Mechanisms, view{v.builder, v.listener, name}.offer())
		}
	}
	return s
}

func (v view) knowsMechanism(key, name string) bool {
	choices := joinWords(slices.Sorted(maps.Keys(loginModules)), "or")
	switch {
	case loginModules[name] != "":
		return true
	case name == kerberos && !v.isSet(key):
		v.failOnce(key, "listener %s uses SASL, but %s is not set, and its default, Kerberos (GSSAPI), is not "+
			"supported; choose %s", v.listener, key, choices)
	case name == kerberos:
		v.failOnce(key, "%s has GSSAPI, but Kerberos is not supported; choose %s", key, choices)
	default:
		v.failOnce(key, "%s has the mechanism %q; choose %s", key, name, choices)
	}
	return false
}

func (v view) offer() Mechanism {
	v.refusePlugins("sasl.server.callback.handler.class")
	m := Mechanism{Name: v.mechanism, MaxSession: v.get("connections.max.reauth.ms").milliseconds()}
	options, ok := v.jaas()
	switch v.mechanism {
	case Plain:
		m.Passwords = map[string]Secret{}
		for option, password := range options {
			if user, isUser := strings.CutPrefix(option, "user_"); isUser {
				m.Passwords[user] = password
			}
		}
		if ok && len(m.Passwords) == 0 {
			v.wantJAAS("offers PLAIN, but has no users", `user_alice="PASSWORD"`)
		}
	case OAuthBearer:
		m.OAuth = v.oauth(options)
	}
	return m
}

// login returns nil after a mistake.
func (v view) login(mechanismKey string) *Login {
	v.mechanism = strings.ToUpper(string(v.builder.get(mechanismKey)))
	if !v.knowsMechanism(mechanismKey, v.mechanism) {
		return nil
	}
	if v.mechanism == OAuthBearer {
		v.fail(mechanismKey, "%s is OAUTHBEARER, which Klamm accepts only from clients; let nodes use SCRAM, PLAIN "+
			"or certificates", mechanismKey)
		return nil
	}
	v.refusePlugins("sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class")
	options, ok := v.jaas()
	l := &Login{Mechanism: v.mechanism, User: string(options["username"]), Password: options["password"]}
	if ok && (l.User == "" || l.Password == "") {
		v.wantJAAS("is dialled by this node, which has no name and password for it",
			`username="NAME" password="PASSWORD"`)
	}
	return l
}

// jaas returns the options of the mechanism's login module, and false after a mistake.
func (v view) jaas() (map[string]Secret, bool) {
	key := v.find(keyJAAS)
	modules, err := parseJAAS(string(v.get(keyJAAS)))
	if err != nil {
		v.failOnce(key, `%s %v; write MODULE required name="value" ...;`, key, err)
		return nil, false
	}
	for _, m := range modules {
		if strings.HasSuffix(m.class, loginModules[v.mechanism]) {
			return m.options, true
		}
	}
	return nil, true
}

func (v view) wantJAAS(problem, options string) {
	key := strings.ToLower(listenerPrefix + v.listener + "." + v.mechanism + "." + keyJAAS)
	family, _, _ := strings.Cut(strings.ToLower(v.mechanism), "-")
	v.fail(key, "listener %s %s; set %s=org.apache.kafka.common.security.%s.%s required %s; (Klamm reads no JAAS file)",
		v.listener, problem, key, family, loginModules[v.mechanism], options)
}

func (v view) oauth(options map[string]Secret) *OAuth {
	const prefix = "sasl.oauthbearer."
	v.refusePlugins(prefix + "jwt.validator.class")
	o := &OAuth{
		KeysMaxAge: v.get(prefix + "jwks.endpoint.refresh.ms").milliseconds(),
		Audiences:  v.get(prefix + "expected.audience").list(),
		Issuer:     string(v.get(prefix + "expected.issuer")),
		UserClaim:  string(v.get(prefix + "sub.claim.name")),
		ClockSkew:  v.get(prefix + "clock.skew.seconds").duration(time.Second),
	}
	if path := options["ssl.truststore.location"]; path != "" {
		o.TrustStore = Store{Setting: v.find(keyJAAS), Path: string(path), Password: options["ssl.truststore.password"]}
	}
	const urlKey = prefix + "jwks.endpoint.url"
	var err error
	if o.KeysURL, err = url.Parse(string(v.get(urlKey))); err != nil || o.KeysURL.User != nil ||
		!slices.Contains([]string{"https", "http", "file"}, o.KeysURL.Scheme) {
		v.failOnce(v.find(urlKey), "listener %s offers OAUTHBEARER, so %s must be an https:, http: or file: URL "+
			"without a password; unsigned tokens are not accepted", v.listener, v.find(urlKey))
	}
	v.wantExpectation("audience", len(o.Audiences) > 0)
	v.wantExpectation("issuer", o.Issuer != "")
	return o
}

func (v view) wantExpectation(claim string, isSet bool) {
	expected, waiver := "sasl.oauthbearer.expected."+claim, "sasl.oauthbearer.allow.unverified."+claim
	if !v.get(waiver).bool() && !isSet {
		v.failOnce(expected, "listener %s offers OAUTHBEARER, so it needs %s; set %s=true to accept any %s",
			v.listener, expected, waiver, claim)
	}
}
