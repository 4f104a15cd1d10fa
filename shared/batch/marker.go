package batch

// The key of a marker's record is a version (2 bytes) and a type (2). Its value is a version (2) and the
// coordinator's epoch (4). Later versions may only add fields.
const (
	markerKeyBytes   = 4
	markerValueBytes = 6

	abortType  = 0
	commitType = 1
)

// Marker ends a producer's transaction on one partition.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
}

// Batch returns the marker's control batch, at base offset 0 and leader epoch -1.
func (m Marker) Batch(nowMs int64) Batch {
	var key [markerKeyBytes]byte
	var value [markerValueBytes]byte
	if m.Commit {
		be.PutUint16(key[2:], commitType)
	}
	be.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	builder := Builder{Producer: &Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, BaseSequence: -1}}
	builder.Append(nowMs, key[:], value[:])
	b := builder.Finish()
	be.PutUint16(b[attributesAt:], transactionalFlag|controlFlag)
	b.seal()
	return b
}

// Marker reads a whole batch, and reports whether it holds a marker. It does not check the CRC.
func (b Batch) Marker() (Marker, bool) {
	if !b.IsControl() {
		return Marker{}, false
	}
	s := scanner{keep: true, skipHeaders: true}
	s.open(b)
	defer s.close()
	if !s.next() || len(s.key) < markerKeyBytes || len(s.value) < markerValueBytes {
		return Marker{}, false
	}
	kind := be.Uint16(s.key[2:])
	return Marker{
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
		CoordinatorEpoch: int32(be.Uint32(s.value[2:])), Commit: kind == commitType,
	}, kind == commitType || kind == abortType
}
