package metadata

import "slices"

// NoEpoch stands for an unknown broker epoch.
const NoEpoch = -1

// AllBrokers stands in for a broker id where settings are the default of the whole cluster.
const AllBrokers = -1

// Broker is the latest registration under one node id.
type Broker struct {
	ID int32
	// Epoch is unique to this registration and above that of every earlier one in the cluster.
	Epoch int64
	// CleanEpoch is the epoch in the clean-shutdown marker that this registration presented. It is kept
	// until the broker is first unfenced, because until then the broker may not have learnt Epoch and
	// may present the same marker again. Otherwise it is NoEpoch.
	CleanEpoch  int64
	Incarnation [16]byte // identifies the process
	Rack        string
	Endpoints   []Endpoint
	Dirs        [][16]byte // ids of the log directories
	Settings    BrokerSettings

	Fenced       bool
	ShuttingDown bool // stays set until the broker registers again
}

// Endpoint is the advertised address of one listener.
type Endpoint struct {
	Listener string
	Host     string
	Port     int32
}

// BrokerSettings are the topic defaults in a broker's own configuration that the controller enforces.
type BrokerSettings struct {
	MinISR               int32 // min.insync.replicas; 0 when not set
	UncleanElection      bool  // unclean.leader.election.enable
	OffsetsReplicas      int16 // offsets.topic.replication.factor; 0 when not set
	TransactionsReplicas int16 // transaction.state.log.replication.factor; likewise
}

// Active reports whether the broker may lead and be in an ISR. A nil broker may not.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.ShuttingDown }

// Endpoint returns the broker's address on the named listener.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

func (b *Broker) equal(o *Broker) bool {
	return b.ID == o.ID && b.Epoch == o.Epoch && b.CleanEpoch == o.CleanEpoch &&
		b.Incarnation == o.Incarnation && b.Rack == o.Rack && b.Settings == o.Settings &&
		b.Fenced == o.Fenced && b.ShuttingDown == o.ShuttingDown &&
		slices.Equal(b.Endpoints, o.Endpoints) && slices.Equal(b.Dirs, o.Dirs)
}
