package wire

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is how one version of a request lies on the wire. kmsg publishes no schema, so it is learned from
// kmsg's encoder: fields are written in the order of their declaration, and changing one shows whether
// this version has it. So a new API or version needs no code here.
type layout struct {
	root     shape
	flexible bool
}

type shapeKind int8

const (
	fixedShape shapeKind = iota
	stringShape
	bytesShape
	listShape     // of parts[0]
	optionalShape // a byte says whether parts[0] follows
	structShape   // parts, then tagged fields
)

type shape struct {
	kind      shapeKind
	sizeBytes int // of a fixedShape
	parts     []shape
}

var layouts sync.Map // from key and version, as [2]int16, to *layout

// layoutOf returns nil for a request that is not Kafka's.
func layoutOf(key, version int16) *layout {
	id := [2]int16{key, version}
	if known, ok := layouts.Load(id); ok {
		l, _ := known.(*layout)
		return l
	}
	req := kmsg.RequestForKey(key)
	if req == nil || version < 0 || version > req.MaxVersion() {
		return nil
	}
	req.SetVersion(version)
	l := &layout{root: prober{req}.fields(reflect.ValueOf(req).Elem(), true), flexible: req.IsFlexible()}
	layouts.Store(id, l)
	return l
}

// prober changes the parts of a request, and watches its encoding.
type prober struct{ req kmsg.Request }

func (p prober) fields(v reflect.Value, isRoot bool) shape {
	s := shape{kind: structShape}
	for field, value := range v.Fields() {
		if field.Name == "UnknownTags" || isRoot && field.Name == "Version" || !p.isInPlace(value) {
			continue
		}
		s.parts = append(s.parts, p.shapeOf(value))
	}
	return s
}

// isInPlace tells a field that this version writes where it is declared from one that it omits or tags.
// A tagged field takes extra room when it leaves its default.
func (p prober) isInPlace(v reflect.Value) bool {
	original := reflect.New(v.Type()).Elem()
	original.Set(v)
	defer v.Set(original)
	before := p.req.AppendTo(nil)
	vary(v, 1)
	first := p.req.AppendTo(nil)
	vary(v, 2)
	second := p.req.AppendTo(nil)

	if bytes.Equal(before, first) && bytes.Equal(first, second) {
		return false
	}
	if !p.req.IsFlexible() {
		return true
	}
	if v.Kind() == reflect.Pointer && v.Type().Elem().Kind() == reflect.Struct {
		return true
	}
	return len(first)-len(before) == len(second)-len(first)
}

// vary gives v its first or second other value. Text and lists get that many items.
func vary(v reflect.Value, step int) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.String:
		v.SetString("xx"[:step])
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), step, step))
		for i := range step {
			setDefault(v.Index(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		vary(v.Elem(), step)
	case reflect.Array:
		vary(v.Index(0), step)
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			*tags = kmsg.Tags{}
			return
		}
		for _, field := range v.Fields() {
			vary(field, step)
		}
	case reflect.Float64:
		v.SetFloat(float64(step))
	default:
		if v.CanInt() {
			v.SetInt(v.Int() + 1)
		} else {
			v.SetUint(v.Uint() + 1)
		}
	}
}

func setDefault(v reflect.Value) {
	if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
		d.Default()
	}
}

// shapeOf leaves one item in each list, so that what is inside it shows in the encoding.
func (p prober) shapeOf(v reflect.Value) shape {
	switch t := v.Type(); {
	case t.Kind() == reflect.String, t == reflect.TypeFor[*string]():
		return shape{kind: stringShape}
	case t == reflect.TypeFor[[]byte]():
		return shape{kind: bytesShape}
	case t.Kind() == reflect.Slice:
		vary(v, 1)
		return shape{kind: listShape, parts: []shape{p.shapeOf(v.Index(0))}}
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		setDefault(v.Elem())
		return shape{kind: optionalShape, parts: []shape{p.shapeOf(v.Elem())}}
	case t.Kind() == reflect.Struct:
		return p.fields(v, false)
	default:
		return shape{kind: fixedShape, sizeBytes: int(t.Size())}
	}
}
