package server

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/cleaner"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/config"
)

const (
	// minCleanerBackoff keeps a log.cleaner.backoff.ms of 0 from spinning.
	minCleanerBackoff = 10 * time.Millisecond
	// The cleaner works this long at a stretch and then rests as long. It thereby takes at most half a core,
	// and a request that finds no core free waits for it only briefly.
	cleanerStretch = time.Millisecond
	// maxCleanerRest bounds one wait, so that a raised limit or a shorter back-off soon takes effect.
	maxCleanerRest = time.Second
)

// clean compacts the partitions of compacted topics.
func (s *Server) clean(ctx context.Context) {
	if !s.config.CleanerEnable {
		return
	}
	pacer := cleanerPacer{config: s.replicas.Config}
	pace := func(ctx context.Context, sizeBytes int) {
		s.cleanedBytes.Add(int64(sizeBytes))
		pacer.pace(ctx, sizeBytes)
	}
	options := cleaner.Options{Now: time.Now, Pace: pace, Logger: s.logger, Stats: &s.cleaning}
	rand.Read(options.Secret[:])
	c := cleaner.New(options)
	compacted := func(p *partition.Partition) bool { return p.Config().Compact }
	targets := func() []cleaner.Target { return cleaner.Targets(s.replicas.PartitionsWhere(compacted)) }
	for s.awaitCleanerBackoff(ctx) {
		for c.Round(ctx, targets(), s.replicas.Config().CleanerBufferBytes) {
			if !sleep(ctx, minCleanerBackoff) {
				return
			}
		}
	}
}

func (s *Server) awaitCleanerBackoff(ctx context.Context) bool {
	for began := time.Now(); ; {
		left := max(s.replicas.Config().CleanerBackoff, minCleanerBackoff) - time.Since(began)
		if left <= 0 || !sleep(ctx, min(left, maxCleanerRest)) {
			return ctx.Err() == nil
		}
	}
}

// cleanerPacer holds the cleaner to its share of a core and to log.cleaner.io.max.bytes.per.second.
type cleanerPacer struct {
	config    func() *config.Config
	resumed   time.Time
	owedBytes float64 // read or written, and not waited for yet
}

func (p *cleanerPacer) pace(ctx context.Context, sizeBytes int) {
	p.owedBytes += float64(sizeBytes)
	worked := time.Since(p.resumed)
	if worked < cleanerStretch {
		yieldCore()
		return
	}
	// A long stretch was mostly a wait for the disk or for the next round, which calls for no rest.
	const longestStretch = 20 * cleanerStretch
	worked = min(worked, longestStretch)
	for credit, rest := worked, worked; sleep(ctx, rest); credit = 0 {
		bytesPerSecond := max(p.config().CleanerBytesPerSecond, 1)
		if p.owedBytes -= bytesPerSecond * (credit + rest).Seconds(); p.owedBytes <= 0 {
			break
		}
		rest = time.Duration(min(p.owedBytes/bytesPerSecond, maxCleanerRest.Seconds())*float64(time.Second)) + 1
	}
	p.resumed, p.owedBytes = time.Now(), 0
}
