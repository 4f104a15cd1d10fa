package rpc

import (
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// Frames up to this size draw on no budget, so they never wait; maxCalls limits them.
	smallFrameBytes = 4 << 10
	// A shorter rest of a frame is cheaper to copy with the next read than to read by itself.
	minDirectReadBytes = 16 << 10
	// A frame gets up to leapFactor times what has arrived of it, and beyond maxLeapBytes twice that.
	leapFactor   = 32
	maxLeapBytes = 16 << 20
)

// input is the received bytes that are not yet a whole frame.
type input struct {
	prefix    [8]byte // size, key and version: enough to judge a frame before storing it
	prefixLen int
	partial   *Call
	roomBytes int    // how far the partial frame may fill before it has to grow
	starved   bool   // the partial frame waits for its budget
	stash     []byte // arrived while a limit was reached
}

// Feed takes bytes that the driver has read, and handles the requests they complete. It keeps no reference
// to data. When it returns false the driver stops reading until Link.StartReading.
//
// A driver that never calls Feed and Resume at the same time may pass its socket as more, a reader that
// never blocks. The rest of a large frame is then read straight into place.
func (c *Conn) Feed(data []byte, more io.Reader) (keepReading bool) {
	c.touch()
	if c.tls != nil {
		return c.tls.feed(data, more)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.take(data, more)
	return c.readOnOrPause()
}

func (c *Conn) take(data []byte, more io.Reader) {
	if c.inputEnded {
		return
	}
	if len(c.in.stash) == 0 {
		data = c.ingest(data)
	}
	c.in.stash = append(c.in.stash, data...)
	if more != nil && len(c.in.stash) == 0 {
		c.readDirect(more)
	}
	c.run()
}

// readOnOrPause must be the last step of Feed, since another reader may start as soon as it has paused.
func (c *Conn) readOnOrPause() (keepReading bool) {
	c.paused = c.inputEnded || len(c.in.stash) >= readAheadBytes || len(c.in.stash) > 0 && c.hub.isTight()
	return !c.paused
}

// EndInput says that the peer sends no more. What it has sent is still handled and, if possible, answered.
func (c *Conn) EndInput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endInput()
	c.advance()
}

// ingest moves data into frames, and returns what has to wait for room.
func (c *Conn) ingest(data []byte) (rest []byte) {
	in := &c.in
	for len(data) > 0 {
		if in.partial == nil {
			if !c.hasRoom() {
				return data
			}
			n := copy(in.prefix[in.prefixLen:c.prefixBytes()], data)
			in.prefixLen += n
			data = data[n:]
			if err := c.beginFrame(); err != nil {
				c.logClose(slog.LevelWarn, explainProtocol(in.prefix[:in.prefixLen], err))
				c.endInput()
				return nil
			}
			continue
		}
		room := c.reserve(len(data))
		if room == nil {
			return data
		}
		n := copy(room, data)
		if !c.filled(n) {
			return data[n-1:]
		}
		data = data[n:]
	}
	return nil
}

// beginFrame judges as much of the prefix as has arrived, and starts a frame when it is whole.
func (c *Conn) beginFrame() error {
	in := &c.in
	if in.prefixLen < wire.SizePrefixBytes {
		return nil
	}
	sizeBytes := int(int32(binary.BigEndian.Uint32(in.prefix[:])))
	if c.isStranger() {
		if begun, err := c.beginStrangersFrame(sizeBytes); begun || err != nil {
			return err
		}
	}
	if sizeBytes < wire.MinRequestBytes {
		return fmt.Errorf("a frame of %d bytes cannot hold a request", sizeBytes)
	}
	if limit := c.hub.options.MaxRequestBytes; sizeBytes > limit {
		return wire.Exceeded("frame_bytes", "a frame of %d bytes exceeds socket.request.max.bytes (%d)",
			sizeBytes, limit)
	}
	if in.prefixLen < len(in.prefix) {
		return nil
	}
	key := int16(binary.BigEndian.Uint16(in.prefix[4:]))
	version := int16(binary.BigEndian.Uint16(in.prefix[6:]))
	api, err := c.hub.table.lookup(key, version, sizeBytes)
	if err != nil {
		return err
	}
	in.partial = &Call{conn: c, api: api, key: key, version: version, sizeBytes: sizeBytes}
	in.prefixLen, in.roomBytes = 0, 0
	return nil
}

// explainProtocol hides the limit that another protocol seems to exceed, so that it is not counted.
func explainProtocol(prefix []byte, err error) error {
	switch start := string(prefix[:wire.SizePrefixBytes]); {
	case start[:2] == "\x16\x03":
		return fmt.Errorf("the peer began a TLS handshake, but this listener is plain text: %s", err.Error())
	case start == "GET " || start == "POST" || start == "HEAD" || start == "PUT ":
		return fmt.Errorf("the peer sent HTTP, but this listener speaks the Kafka protocol: %s", err.Error())
	}
	return err
}

// reserve returns the free part of the partial frame, or nil while that waits for its budget.
func (c *Conn) reserve(arrivedBytes int) []byte {
	in, call := &c.in, c.in.partial
	have := in.prefix[wire.SizePrefixBytes:]
	if call.frame != nil {
		have = call.frame.B
	}
	if len(have) < in.roomBytes {
		return have[len(have):in.roomBytes]
	}
	roomBytes := frameRoom(call.sizeBytes, len(have)+arrivedBytes)
	if roomBytes > smallFrameBytes {
		if call.claim == nil {
			call.claim = &claim{budget: c.budgetFor(call.api), owner: call, large: call.sizeBytes > largeFrameBytes}
		}
		if in.starved = !call.claim.grow(roomBytes); in.starved {
			return nil
		}
	}
	grown := wire.GetBuffer(roomBytes)
	grown.B = append(grown.B, have...)
	if call.frame != nil {
		wire.PutBuffer(call.frame)
	}
	call.frame, in.roomBytes = grown, roomBytes
	return grown.B[len(have):roomBytes]
}

// frameRoom returns the memory for a frame of which a part has arrived. It follows that part, not the size
// that the peer claims. Growing copies the part, so a frame leaps to its whole size as early as that allows.
func frameRoom(sizeBytes, receivedBytes int) int {
	leapBytes := min(sizeBytes, maxLeapBytes)
	if receivedBytes*leapFactor < leapBytes {
		leapBytes = min(receivedBytes*leapFactor, leapBytes/leapFactor+1)
	}
	return min(sizeBytes, max(smallFrameBytes, leapBytes, 2*receivedBytes))
}

func (call *Call) granted() { call.conn.link.Wake() }

// filled records that n bytes were put into what reserve returned. If they complete a frame that has to wait
// for its budget, it does not take the last of them, and returns false.
func (c *Conn) filled(n int) (taken bool) {
	call := c.in.partial
	call.frame.B = call.frame.B[:len(call.frame.B)+n]
	if len(call.frame.B) < call.sizeBytes {
		return true
	}
	if !c.payForElements(call) {
		call.frame.B = call.frame.B[:call.sizeBytes-1]
		return false
	}
	c.in.partial = nil
	c.enqueue(call)
	return true
}

func (c *Conn) readDirect(socket io.Reader) {
	call := c.in.partial
	if call == nil || call.frame == nil || call.sizeBytes-len(call.frame.B) < minDirectReadBytes {
		return
	}
	for total := 0; total < turnBytes && c.in.partial == call; {
		room := c.reserve(0)
		if room == nil {
			return
		}
		c.mu.Unlock()
		n, _ := socket.Read(room[:min(len(room), turnBytes)]) // the driver's next read meets any error
		c.mu.Lock()
		if n == 0 || c.in.partial != call {
			return
		}
		if !c.filled(n) {
			c.in.stash = append(c.in.stash, room[n-1])
			return
		}
		total += n
	}
}

func (c *Conn) ingestStash() (progressed bool) {
	stash := c.in.stash
	if len(stash) == 0 {
		return false
	}
	c.in.stash = c.ingest(stash)
	if c.inputEnded && c.in.stash == nil {
		c.dropInput()
	}
	return len(c.in.stash) < len(stash)
}

// A stranger's next frame waits, because the answer to this one decides how it is read.
func (c *Conn) hasRoom() bool {
	return c.calls < maxCalls && c.heldBytes < maxHeldBytes && (c.calls == 0 || !c.isStranger()) &&
		!c.holdsBackFrames()
}

// A starved frame is woken by its budget instead.
func (c *Conn) canIngestStash() bool { return len(c.in.stash) > 0 && !c.in.starved && c.hasRoom() }

// Waiting for half the room keeps a fast sender from pausing at every frame.
func (c *Conn) canUnpause() bool {
	return c.paused && !c.inputEnded && len(c.in.stash) == 0 &&
		c.calls <= maxCalls/2 && c.heldBytes <= maxHeldBytes/2
}

func (c *Conn) endInput() {
	c.inputEnded = true
	c.login.stopDeadline()
	if len(c.in.stash) == 0 {
		c.dropInput()
	}
	c.endSession()
}

func (c *Conn) dropInput() {
	if call := c.in.partial; call != nil {
		call.frame = nil // readDirect may be filling it, so it must not be reused
		call.released = true
		call.freeFrame()
	}
	c.in = input{}
}
