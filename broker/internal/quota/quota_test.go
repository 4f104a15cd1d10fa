package quota

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/shared/metadata"
)

var (
	start    = time.Unix(1_000_000, 0)
	everyone = metadata.QuotaName{Scope: metadata.QuotaDefault}
	alice    = metadata.QuotaName{Scope: metadata.QuotaNamed, Name: "alice"}
)

func imageWith(t *testing.T, entity metadata.QuotaEntity, bytesPerSecond float64) *metadata.Image {
	image, err := metadata.Empty().Apply(1, []metadata.Record{metadata.ClientQuota{
		Entity: entity, Values: map[string]float64{metadata.ProducerByteRate: bytesPerSecond},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func newMeter() *Meter { return NewMeter(metadata.ProducerByteRate, time.Second) }

func delayOf(a Account, now time.Time) time.Duration {
	_, delay := a.Check(now)
	return delay
}

func TestClientsShareAQuotaIfItsEntityCannotTellThemApart(t *testing.T) {
	for _, c := range []struct {
		entity                         metadata.QuotaEntity
		otherUserPays, otherClientPays bool
	}{
		{metadata.QuotaEntity{User: alice}, false, true},
		{metadata.QuotaEntity{User: everyone}, false, true},
		{metadata.QuotaEntity{ClientID: everyone}, true, false},
		{metadata.QuotaEntity{User: everyone, ClientID: everyone}, false, false},
	} {
		m, image := newMeter(), imageWith(t, c.entity, 1000)
		spender, _ := m.Account(image, "User:alice", "a")
		spender.Spend(3000, start)
		pays := func(principal, clientID string) bool {
			account, ok := m.Account(image, principal, clientID)
			return ok && delayOf(account, start) == 2*time.Second
		}
		if !pays("User:alice", "a") || pays("User:bob", "a") != c.otherUserPays ||
			pays("User:alice", "b") != c.otherClientPays {
			t.Errorf("%+v is shared wrongly", c.entity)
		}
	}
}

func TestClientThatWaitsAsToldGetsItsRate(t *testing.T) {
	const bytesPerSecond = 1e6
	r, now, totalBytes := rand.New(rand.NewPCG(1, 2)), start, 0
	account, _ := newMeter().Account(imageWith(t, metadata.QuotaEntity{User: alice}, bytesPerSecond), "User:alice", "")
	for range 10_000 {
		sizeBytes := r.IntN(1 << r.IntN(23))
		account.Spend(sizeBytes, now)
		totalBytes, now = totalBytes+sizeBytes, now.Add(delayOf(account, now))
	}
	if allowed := bytesPerSecond * (now.Sub(start).Seconds() + 1); math.Abs(float64(totalBytes)-allowed) > 2000 {
		t.Errorf("it sent %d bytes where %.0f are allowed", totalBytes, allowed)
	}
}

func TestRaisedQuotaPaysOffADebtSooner(t *testing.T) {
	m, entity := newMeter(), metadata.QuotaEntity{User: alice}
	low, _ := m.Account(imageWith(t, entity, 1e-9), "User:alice", "")
	high, _ := m.Account(imageWith(t, entity, 1e6), "User:alice", "")
	low.Spend(3_000_000, start)
	before, after := delayOf(low, start), delayOf(high, start)
	if before < maxDelay-time.Second || after != 2*time.Second {
		t.Errorf("delays of %v and then %v", before, after)
	}
}

func TestInventedClientIDsNeitherGrowTheMeterNorEscapeIt(t *testing.T) {
	m, image := newMeter(), imageWith(t, metadata.QuotaEntity{ClientID: everyone}, 1000)
	m.maxAccounts = 10
	var last Account
	for i := range 100 {
		last, _ = m.Account(image, "User:alice", strconv.Itoa(i))
		last.Spend(1000, start)
	}
	if delay, accounts := delayOf(last, start), m.Stats(start).Accounts; delay != 89*time.Second || accounts != 11 {
		t.Errorf("a delay of %v, and %d accounts", delay, accounts)
	}
	if delay := delayOf(last, start.Add(2*time.Second)); delay != 0 {
		t.Errorf("no room was made: a delay of %v", delay)
	}
}

func TestNoQuotaCostsNoAllocation(t *testing.T) {
	m, image := newMeter(), metadata.Empty()
	if n := testing.AllocsPerRun(10, func() { m.Account(image, "User:alice", "a") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
