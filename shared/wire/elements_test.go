package wire

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func eachRequest(visit func(kmsg.Request)) {
	for key := range int16(kmsg.MaxKey + 1) {
		if req := kmsg.RequestForKey(key); req != nil {
			for version := range req.MaxVersion() + 1 {
				req = kmsg.RequestForKey(key)
				req.SetVersion(version)
				visit(req)
			}
		}
	}
}

func scatter(r *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		n := r.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			scatter(r, v.Index(i))
		}
	case reflect.Pointer:
		if r.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			scatter(r, v.Elem())
		}
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			tags.Set(99, make([]byte, r.IntN(4)))
			return
		}
		for _, field := range v.Fields() {
			scatter(r, field)
		}
	default:
		vary(v, 1+r.IntN(2))
	}
}

// allocated counts the list items and unknown tags in v, apart from ids, which cost no more than their bytes.
func allocated(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind == reflect.Uint8 || kind == reflect.Array {
			return 0
		}
		for i := range v.Len() {
			n += 1 + allocated(v.Index(i))
		}
	case reflect.Pointer:
		return allocated(v.Elem())
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			return tags.Len()
		}
		for field, value := range v.Fields() {
			if field.Name != "ReplicaState" { // itself tagged
				n += allocated(value)
			}
		}
	default:
	}
	return n
}

func scattered(r *rand.Rand, req kmsg.Request) []byte {
	version := req.GetVersion()
	scatter(r, reflect.ValueOf(req).Elem())
	req.SetVersion(version)
	return req.AppendTo(nil)
}

func decodedElements(key, version int16, body []byte) int {
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	_ = req.ReadFrom(body) // what it allocated before failing counts too
	return allocated(reflect.ValueOf(req))
}

func TestLearnedLayoutsReadEveryRequestAsKmsgDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	eachRequest(func(req kmsg.Request) {
		for range 10 {
			body, l := scattered(r, req), layoutOf(req.Key(), req.GetVersion())
			s := elementScanner{Reader: kbin.Reader{Src: body}, flexible: l.flexible}
			s.skip(&l.root)
			want := decodedElements(req.Key(), req.GetVersion(), body)
			if !s.Ok() || len(s.Src) > 0 || s.elements < want {
				t.Errorf("%T v%d: %d of %d elements, %d bytes left, ok=%v",
					req, req.GetVersion(), s.elements, want, len(s.Src), s.Ok())
				return
			}
		}
	})
}

func TestRequestWithTooManyElementsIsRefusedBeforeItIsDecoded(t *testing.T) {
	for _, topics := range []int{MaxElements, MaxElements + 1} {
		body := append(kbin.AppendInt32(nil, int32(topics)), make([]byte, 2*topics+4)...)
		req := new(kmsg.DeleteTopicsRequest)
		_, refused := errors.AsType[*LimitError](DecodeRequest(req, 1, body))
		if refused != (topics > MaxElements) || refused != (req.TopicNames == nil) {
			t.Errorf("of %d topics, %d were decoded; refused=%v", topics, len(req.TopicNames), refused)
		}
	}
}

// The scanner must read a damaged body as kmsg does too, or elements could hide from it.
func FuzzElements(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	eachRequest(func(req kmsg.Request) {
		if version := req.GetVersion(); version == 0 || version == req.MaxVersion() {
			f.Add(uint8(req.Key()), uint8(version), scattered(r, req))
		}
	})
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		l := layoutOf(int16(key), int16(version))
		if l == nil {
			return
		}
		if counted, decoded := l.count(body), decodedElements(int16(key), int16(version), body); counted < decoded {
			t.Errorf("counted %d elements, but kmsg decoded %d", counted, decoded)
		}
	})
}
