package config

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	securityProtocol = upperCase(oneOf(plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"))
	storeType        = upperCase(oneOf("PEM", "PKCS12", "JKS"))
)

// upperCase lets choices in upper case be written in any.
func upperCase(r rule) rule {
	return rule{r.kind, r.allows, func(text string) (string, bool) { return r.parse(strings.ToUpper(text)) }}
}

var tlsKeys = []row{
	{"ssl.keystore.location", anyString, null,
		"A PEM or PKCS#12 file with this node's key and certificates. It is read again when it changes."},
	{"ssl.keystore.type", storeType, "JKS", "Accepted, but the format is told from the file's content."},
	{"ssl.keystore.password", anyPassword, null, "The password of a PKCS#12 key store."},
	{"ssl.key.password", anyPassword, null, "The password of an encrypted PEM key."},
	{"ssl.keystore.key", anyPassword, null, "The key as PEM text, instead of a file."},
	{"ssl.keystore.certificate.chain", anyPassword, null, "That key's certificates as PEM text."},
	{"ssl.truststore.location", anyString, null,
		"A PEM or PKCS#12 file with the authorities to trust. It is read again when it changes. Unset: the " +
			"system's, for servers only."},
	{"ssl.truststore.type", storeType, "JKS", "Accepted, but the format is told from the file's content."},
	{"ssl.truststore.password", anyPassword, null, "The password of a PKCS#12 trust store."},
	{"ssl.truststore.certificates", anyPassword, null, "The authorities as PEM text, instead of a file."},
	{"ssl.client.auth", anyCase(kmsg.ConfigTypeString, "none", "requested", "required"), "none",
		"Whether clients show a certificate. A SASL_SSL listener heeds it only with that listener's prefix."},
	{"ssl.principal.mapping.rules", anyString, "DEFAULT", "How a certificate's subject becomes a user's name."},
	{"ssl.endpoint.identification.algorithm", anyCase(kmsg.ConfigTypeString, "https").orEmpty(), "https",
		"Empty: a node does not check that another's certificate names the host that it dialled."},
	{"ssl.enabled.protocols", anyList, "TLSv1.2,TLSv1.3", "The versions of TLS. Older ones are never used."},
	{"ssl.cipher.suites", anyList, "",
		"The cipher suites, by their standard names. Naming one of TLS 1.3 allows all three of them."},
}

var saslKeys = []row{
	{"sasl.enabled.mechanisms", anyList, kerberos,
		"What a SASL listener offers, of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER. It must be set."},
	{"sasl.jaas.config", anyPassword, null, "The users of PLAIN, and this node's own name and password."},
	{"sasl.mechanism.inter.broker.protocol", anyString, kerberos, "How this broker authenticates to others."},
	{"sasl.mechanism.controller.protocol", anyString, kerberos, "How this node authenticates to controllers."},
	{"security.inter.broker.protocol", securityProtocol.orEmpty(), plaintext,
		"Instead of inter.broker.listener.name, if that listener is named after its protocol."},
	{"connections.max.reauth.ms", longFrom(0), "0",
		"A client must authenticate again within this time. 0: only when its token expires."},
	{"connection.failed.authentication.delay.ms", intIn(0, 30000), "100", "A refusal is delayed for this long."},
	{"sasl.server.max.receive.size", intFrom(1024), "524288", "The largest frame before authentication."},
	{"sasl.oauthbearer.jwks.endpoint.url", anyString, null, "The keys that sign tokens: https:, http: or file:."},
	{"sasl.oauthbearer.jwks.endpoint.refresh.ms", longFrom(1), "3600000", "Keys of this age are fetched again."},
	{"sasl.oauthbearer.expected.audience", anyList, "", "A token must be meant for one of these."},
	{"sasl.oauthbearer.expected.issuer", anyString, null, "A token must come from this issuer."},
	{"sasl.oauthbearer.allow.unverified.audience", boolean, "false", "Allows the audience to be left unset."},
	{"sasl.oauthbearer.allow.unverified.issuer", boolean, "false", "Allows the issuer to be left unset."},
	{"sasl.oauthbearer.sub.claim.name", anyString, "sub", "The claim that holds the user's name."},
	{"sasl.oauthbearer.clock.skew.seconds", intFrom(0), "30", "The tolerance for a token's times."},
}
