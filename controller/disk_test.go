package controller

import (
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klamm-mq/klamm/controller/core"
)

func TestPulsesLastAsLongAsTheWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each = core.PulseInterval
		var pulses []time.Duration
		took, err := pulseDuring(func() error {
			time.Sleep(2*each + each/2)
			return io.ErrShortWrite
		}, func(storing time.Duration) { pulses = append(pulses, storing) })
		if took != 2*each+each/2 || !errors.Is(err, io.ErrShortWrite) ||
			!slices.Equal(pulses, []time.Duration{each, 2 * each}) {
			t.Errorf("took %v with the error %v and pulses at %v", took, err, pulses)
		}
	})
}
