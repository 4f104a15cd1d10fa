// Package quota measures clients against their byte-rate quotas, and says how long each has to wait.
//
// It is given the time and the metadata, starts no goroutine, and may be used from any.
package quota

import (
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	// maxAccounts bounds the clients that are measured apart. One that has its whole burst to spend takes no place.
	maxAccounts = 100_000
	// sweepInterval spaces the searches for accounts to forget, while there is no room for more.
	sweepInterval = time.Second
	// maxDelay keeps an absurdly low rate from overflowing a throttle time.
	maxDelay = math.MaxInt32 * time.Millisecond
)

// Meter keeps a token bucket for each user, client id or pair of them that shares one kind of quota.
type Meter struct {
	key   string
	burst time.Duration
	seed  maphash.Seed

	mu          sync.Mutex
	buckets     map[uint64]bucket
	maxAccounts int
	sweptAt     time.Time
	stats       Stats
}

// Stats counts what a Meter has done.
type Stats struct {
	Accounts  int
	Throttles int64
	Delay     time.Duration // the sum of all throttle times
	// Overflows counts the uses of a shared account for want of room.
	Overflows int64
}

// bucket is what an account has spent and the passing of time has not yet paid for.
type bucket struct {
	spentBytes     float64
	at             time.Time
	bytesPerSecond float64
}

func (b bucket) spentBy(now time.Time) float64 {
	return max(b.spentBytes-max(now.Sub(b.at).Seconds(), 0)*b.bytesPerSecond, 0)
}

// NewMeter returns a meter of the quota with this key. A client that has been quiet may spend burst's worth of
// its rate at once.
func NewMeter(key string, burst time.Duration) *Meter {
	return &Meter{
		key: key, burst: burst, seed: maphash.MakeSeed(), buckets: map[uint64]bucket{}, maxAccounts: maxAccounts,
	}
}

// Account is one client's share in a quota.
type Account struct {
	meter *Meter
	// Accounts go by a hash, since a client id may be 32 KiB long.
	id, overflowID uint64
	// BytesPerSecond is the quota.
	BytesPerSecond float64
}

// Account returns false if no quota applies to the client.
func (m *Meter) Account(image *metadata.Image, principal, clientID string) (Account, bool) {
	if image.ClientQuotaCount() == 0 {
		return Account{}, false
	}
	_, user, _ := strings.Cut(principal, ":")
	rate, entity, ok := image.QuotaFor(m.key, user, clientID)
	if !ok {
		return Account{}, false
	}
	type sharers struct {
		entity         metadata.QuotaEntity
		user, clientID string
		overflow       bool
	}
	who := sharers{entity: entity}
	if entity.User.Scope != metadata.QuotaAbsent {
		who.user = user
	}
	if entity.ClientID.Scope != metadata.QuotaAbsent {
		who.clientID = clientID
	}
	return Account{
		meter: m, BytesPerSecond: rate,
		id:         maphash.Comparable(m.seed, who),
		overflowID: maphash.Comparable(m.seed, sharers{entity: entity, overflow: true}),
	}, true
}

// Spend takes bytes from the account, whether or not it has them.
func (a Account) Spend(sizeBytes int, now time.Time) {
	m := a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	id := a.place(now)
	b := m.buckets[id]
	if now.Before(b.at) { // callers read the clock before they queue for the lock
		now = b.at
	}
	m.buckets[id] = bucket{b.spentBy(now) + float64(sizeBytes), now, a.BytesPerSecond}
}

// Check returns what the account may still spend or, if it is in debt, how long its client has to wait.
func (a Account) Check(now time.Time) (leftBytes float64, delay time.Duration) {
	m := a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	id := a.place(now)
	b, known := m.buckets[id]
	if known && b.bytesPerSecond != a.BytesPerSecond { // the debt is paid off at the new rate from now on
		b = bucket{b.spentBy(now), now, a.BytesPerSecond}
		m.buckets[id] = b
	}
	leftBytes = a.BytesPerSecond*m.burst.Seconds() - b.spentBy(now)
	if leftBytes >= 0 {
		return leftBytes, 0
	}
	delay = time.Duration(min(-leftBytes/a.BytesPerSecond, maxDelay.Seconds()) * float64(time.Second))
	if delay < time.Millisecond { // the protocol cannot say less
		return 0, 0
	}
	m.stats.Throttles++
	m.stats.Delay += delay
	return 0, delay
}

// place returns the id of the account's bucket. When there is no room for another, the newcomers under one
// entity share one, so that inventing client ids gains nothing. The caller holds the meter's lock.
func (a Account) place(now time.Time) uint64 {
	m := a.meter
	if _, known := m.buckets[a.id]; known {
		return a.id
	}
	if len(m.buckets) >= m.maxAccounts && now.Sub(m.sweptAt) >= sweepInterval {
		m.sweep(now)
	}
	if len(m.buckets) < m.maxAccounts {
		return a.id
	}
	m.stats.Overflows++
	return a.overflowID
}

func (m *Meter) sweep(now time.Time) {
	m.sweptAt = now
	for id, b := range m.buckets {
		if b.spentBy(now) == 0 {
			delete(m.buckets, id)
		}
	}
}

// Stats also forgets the accounts that owe nothing.
func (m *Meter) Stats(now time.Time) Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	stats := m.stats
	stats.Accounts = len(m.buckets)
	return stats
}
