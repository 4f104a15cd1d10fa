package log

import (
	"encoding/binary"
	"hash/crc32"
)

// A sealed file starts, in every version, with the CRC of all that follows it and then its version.
const (
	sealedVersionAt = 4
	sealBytes       = 6
)

// unsealed returns the start of a file, to be appended to and then sealed.
func unsealed(version uint16) []byte {
	return binary.BigEndian.AppendUint16(make([]byte, sealedVersionAt), version)
}

func seal(data []byte) []byte {
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[sealedVersionAt:], castagnoli))
	return data
}

// unseal returns what follows the version, or else errNewerFormat or errMismatch.
func unseal(data []byte, version uint16) ([]byte, error) {
	switch {
	case len(data) < sealBytes || binary.BigEndian.Uint32(data) != crc32.Checksum(data[sealedVersionAt:], castagnoli):
		return nil, errMismatch
	case versionOf(data) > version:
		return nil, errNewerFormat
	}
	return data[sealBytes:], nil
}

func versionOf(sealed []byte) uint16 { return binary.BigEndian.Uint16(sealed[sealedVersionAt:]) }

func appendFixed(data []byte, parts ...any) []byte {
	for _, part := range parts {
		data, _ = binary.Append(data, binary.BigEndian, part) // fails only for types without a fixed size
	}
	return data
}

func decodeFixed(data []byte, parts ...any) (rest []byte, err error) {
	for _, part := range parts {
		n, err := binary.Decode(data, binary.BigEndian, part)
		if err != nil {
			return nil, errMismatch
		}
		data = data[n:]
	}
	return data, nil
}
