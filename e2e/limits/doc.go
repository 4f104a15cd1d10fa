// Package limits holds only tests. Each starts a broker on loopback with a memory limit of 256 MiB, and has
// clients misbehave in one way while another uses it properly. That client must be served throughout, and the
// broker's peak resident memory must stay within 1.5 times the limit.
//
// `make test-limits` runs them all, in plain text and over TLS. Without -limits only the quick ones run.
package limits
