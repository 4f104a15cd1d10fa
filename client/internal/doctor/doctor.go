// Package doctor examines a cluster from where the caller stands, and returns what it finds as data.
//
// It changes nothing, and dials only the bootstrap servers and the addresses that the brokers advertise. Its
// functions may be called from any goroutine. A report quotes the cluster, so whoever shows it must escape it.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Severity says how much a finding matters.
type Severity string

// An Error stops some client from working, a Warning may soon, and a Note may well be intended.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Kind names a finding for programs.
type Kind string

// The kinds of finding, besides those of package refusal. docs/cli.md explains each.
const (
	BootstrapUnreachable Kind = "bootstrap-unreachable"
	MixedClusters        Kind = "mixed-clusters"
	Unreachable          Kind = "address-unreachable"
	NotABroker           Kind = "address-not-a-broker"
	WrongCluster         Kind = "address-wrong-cluster"
	WrongBroker          Kind = "address-wrong-broker"
	Swapped              Kind = "address-swapped"
	WrongListener        Kind = "address-wrong-listener"
	BrokerMissing        Kind = "broker-missing"
	NoQuorum             Kind = "quorum-unavailable"
	VoterBehind          Kind = "voter-behind"
	Offline              Kind = "partitions-offline"
	UnderMinISR          Kind = "partitions-under-min-isr"
	UnderReplicated      Kind = "partitions-under-replicated"
	HangingTransactions  Kind = "transactions-hanging"
	CertificateExpiring  Kind = "certificate-expiring"
	Unchecked            Kind = "unchecked"
)

// Finding is one thing that is, or may be, wrong.
type Finding struct {
	Severity Severity `json:"severity"`
	Kind     Kind     `json:"kind"`
	Summary  string   `json:"summary"`
	Advice   string   `json:"advice,omitempty"`

	Node       *int32   `json:"node,omitempty"`
	Listener   string   `json:"listener,omitempty"`
	Address    string   `json:"address,omitempty"`
	Setting    string   `json:"setting,omitempty"`
	Partitions []string `json:"partitions,omitempty"` // the first few
}

// Endpoint is an advertised address that was dialled.
type Endpoint struct {
	Broker   int32  `json:"broker"`
	Listener string `json:"listener"` // empty if no broker would tell
	Address  string `json:"address"`
	Problem  Kind   `json:"problem,omitempty"`
}

// Report is the result of an examination.
type Report struct {
	// Reached is false if no bootstrap server answered. The findings then say only that.
	Reached bool `json:"reached"`
	// Refused is true if a bootstrap server would not accept the client's TLS or SASL, or the client its TLS.
	Refused    bool       `json:"refused"`
	ClusterID  string     `json:"clusterId"`
	Endpoints  []Endpoint `json:"endpoints"`
	Quorum     *Quorum    `json:"quorum"`
	Partitions int        `json:"partitions"`
	Findings   []Finding  `json:"findings"` // the gravest first
}

// Healthy reports whether there is nothing graver than a note.
func (r *Report) Healthy() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity != Note })
}

func (r *Report) add(f Finding) { r.Findings = append(r.Findings, f) }

func (r *Report) unchecked(what string, err error) {
	r.add(Finding{Severity: Warning, Kind: Unchecked, Summary: fmt.Sprintf("Could not check %s: %v.", what, err)})
}

// Examine connects with the given options, which must name no brokers. Each of its steps has a time limit.
func Examine(ctx context.Context, bootstrap []string, options ...kgo.Opt) *Report {
	r := &Report{Endpoints: []Endpoint{}, Findings: []Finding{}}
	d := &dialer{options: options, answers: map[string]*answer{}}
	d.visit(ctx, bootstrap)
	if seeds := r.checkBootstrap(d, bootstrap); len(seeds) > 0 {
		r.checkAddresses(ctx, d, seeds)
		// Advertised addresses may be what is broken, so every question goes to one that is known to work.
		if client, err := d.connect(ctx, seeds[0].addr); err != nil {
			r.unchecked("the quorum and the partitions", err)
		} else {
			r.checkQuorum(ctx, client.SeedBrokers()[0])
			r.checkReplication(ctx, client.SeedBrokers()[0])
			r.checkTransactions(ctx, client)
			client.Close()
		}
	}
	order := []Severity{Error, Warning, Note}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	return r
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }

// checkBootstrap returns the answers from the first cluster that it meets.
func (r *Report) checkBootstrap(d *dialer, bootstrap []string) (seeds []*answer) {
	r.Reached = slices.ContainsFunc(bootstrap, func(addr string) bool { return d.answers[addr].err == nil })
	for _, addr := range bootstrap {
		switch a := d.answers[addr]; {
		case a.refusal != nil:
			r.Refused = true
			r.add(Finding{Severity: Error, Kind: Kind(a.refusal.Kind), Address: addr,
				Advice:  sentence(a.refusal.Advice),
				Summary: fmt.Sprintf("At the bootstrap server %s, %s.", addr, a.refusal.Reason)})
		case a.err != nil:
			f := Finding{Severity: Error, Kind: BootstrapUnreachable, Address: addr,
				Summary: fmt.Sprintf("No broker answers at the bootstrap server %s: %v.", addr, a.err)}
			if r.Reached {
				f.Severity = Warning
			}
			r.add(f)
		case len(seeds) > 0 && a.clusterID != r.ClusterID:
			r.add(Finding{Severity: Error, Kind: MixedClusters, Address: addr, Setting: "bootstrap.servers",
				Summary: fmt.Sprintf("The bootstrap server %s is in cluster %s, but %s is in %s.",
					addr, a.clusterID, seeds[0].addr, r.ClusterID),
				Advice: "A client would use either by chance. List the brokers of one cluster only."})
		default:
			r.ClusterID, seeds = a.clusterID, append(seeds, a)
		}
	}
	return seeds
}
