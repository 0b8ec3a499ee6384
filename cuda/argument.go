package cuda

import (
	"reflect"
	"sync"

	"github.com/gpupin/gpupin/internal/plain"
)

// plan says how to pass one Go type to a kernel.
type plan struct {
	err      error
	size     int
	memory   bool      // a pointer to a struct that starts with a region
	pointers []uintptr // the offsets of its Ptr values
	bare     bool      // a Ptr by itself, for which null is a mistake
}

var (
	fourBytes  = plan{size: 4}
	eightBytes = plan{size: 8}
	memoryPlan = plan{size: 8, memory: true}
	plans      sync.Map // by reflect.Type
)

func planFor(arg any) *plan {
	switch arg.(type) { // the commonest types are spared the map
	case int32, uint32, float32:
		return &fourBytes
	case int64, uint64, float64, nil:
		return &eightBytes
	case *Buffer[float32], *Buffer[byte], *Buffer[int32], *Image, *Tensor:
		return &memoryPlan
	}
	t := reflect.TypeOf(arg)
	found, ok := plans.Load(t)
	if !ok {
		found, _ = plans.LoadOrStore(t, newPlan(t))
	}
	return found.(*plan)
}

func newPlan(t reflect.Type) *plan {
	if t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct && t.Elem().NumField() > 0 &&
		t.Elem().Field(0).Type == reflect.TypeFor[region]() {
		return &memoryPlan
	}
	if err := plain.Check(t); err != nil {
		return &plan{err: err}
	}
	return &plan{size: int(t.Size()), pointers: pointersIn(t, 0), bare: t == reflect.TypeFor[Ptr]()}
}

func pointersIn(t reflect.Type, at uintptr) []uintptr {
	var offsets []uintptr
	switch {
	case t == reflect.TypeFor[Ptr]():
		offsets = append(offsets, at)
	case t.Kind() == reflect.Array:
		for i := range uintptr(t.Len()) {
			offsets = append(offsets, pointersIn(t.Elem(), at+i*t.Elem().Size())...)
		}
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			offsets = append(offsets, pointersIn(field.Type, at+field.Offset)...)
		}
	}
	return offsets
}
