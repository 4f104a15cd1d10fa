package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxElements bounds the items of all lists in one request, and its tagged fields. kmsg only checks that a
// count could fit in the remaining bytes, so it can turn a crafted frame into 40 times its size.
const MaxElements = 1 << 19

// CountElements counts the list items and tagged fields that decoding a request would allocate, without
// allocating them. It stops soon after MaxElements. What is malformed is left for DecodeRequest to report.
func CountElements(frame []byte) int {
	header, rest, err := ParseRequestHeader(frame)
	if err != nil {
		return 0
	}
	l := layoutOf(header.Key, header.Version)
	if l != nil && l.flexible {
		rest, _ = skipTags(rest)
	}
	return l.count(rest)
}

// TooManyElements is the refusal of a request with more than limit elements.
func TooManyElements(key int16, limit int) error {
	return Exceeded("request_elements",
		"a %s request has more than %d topics, partitions and other elements; split it", APIName(key), limit)
}

func checkElements(req kmsg.Request, body []byte) error {
	if len(body) > MaxElements && layoutOf(req.Key(), req.GetVersion()).count(body) > MaxElements {
		return TooManyElements(req.Key(), MaxElements)
	}
	return nil
}

func (l *layout) count(body []byte) int {
	if l == nil {
		return 0
	}
	s := elementScanner{Reader: kbin.Reader{Src: body}, flexible: l.flexible}
	s.skip(&l.root)
	return s.elements
}

type elementScanner struct {
	kbin.Reader
	flexible bool
	elements int
}

func (s *elementScanner) going() bool { return s.Ok() && s.elements <= MaxElements }

func (s *elementScanner) skip(f *shape) {
	switch f.kind {
	case fixedShape:
		s.Span(f.sizeBytes)
	case stringShape:
		if s.flexible {
			s.Span(s.length())
		} else {
			s.Span(max(int(s.Int16()), 0))
		}
	case bytesShape:
		s.Span(s.length())
	case listShape:
		n := s.length()
		if n > len(s.Src) {
			s.Span(n) // fails, as kmsg does before it allocates
			return
		}
		for s.elements += n; n > 0 && s.going(); n-- {
			s.skip(&f.parts[0])
		}
	case optionalShape:
		if s.Int8() != -1 {
			s.skip(&f.parts[0])
		}
	case structShape:
		for i := range f.parts {
			s.skip(&f.parts[i])
		}
		s.skipTags()
	}
}

// length reads the length of a list or of bytes; null is 0.
func (s *elementScanner) length() int {
	if s.flexible {
		return max(int(int32(s.Uvarint())-1), 0) // wraps around as in kmsg
	}
	return max(int(s.Int32()), 0)
}

// skipTags does not look inside: the tagged fields of requests hold only numbers, text and lists of ids.
func (s *elementScanner) skipTags() {
	if !s.flexible {
		return
	}
	for n := s.Uvarint(); n > 0 && s.going(); n-- {
		s.Uvarint()
		s.Span(int(s.Uvarint()))
		s.elements++
	}
}
