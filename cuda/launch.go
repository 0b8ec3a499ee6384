package cuda

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/gpupin/gpupin/internal/cu"
	"github.com/gpupin/gpupin/internal/plain"
)

// Dim is a size in three dimensions. A Y or Z of 0 means 1.
type Dim struct{ X, Y, Z int }

// Shape is how many threads a launch has: Grid blocks of Block threads each.
type Shape struct {
	Grid, Block Dim
	// SharedBytes is each block's dynamic shared memory, up to the most that the GPU has.
	SharedBytes int

	empty bool
}

// Over returns a shape of at least n threads along x. The kernel must ignore those beyond n. Over(0) launches nothing.
func Over(n int) Shape {
	const block = 256
	return Shape{Grid: Dim{blocks(n, block), 1, 1}, Block: Dim{block, 1, 1}, empty: n == 0}
}

// Over2D is Over for a thread for each pixel.
func Over2D(width, height int) Shape {
	const blockWidth, blockHeight = 32, 8
	return Shape{
		Grid:  Dim{blocks(width, blockWidth), blocks(height, blockHeight), 1},
		Block: Dim{blockWidth, blockHeight, 1},
		empty: min(width, height) == 0,
	}
}

func blocks(threads, block int) int {
	if threads <= 0 {
		return threads
	}
	return (threads-1)/block + 1
}

// String returns the shape as errors give it.
func (s Shape) String() string {
	return fmt.Sprintf("grid %v, block %v, %d shared bytes", s.Grid, s.Block, s.SharedBytes)
}

func (d Dim) forDriver() [3]uint32 {
	return [3]uint32{uint32(d.X), uint32(max(d.Y, 1)), uint32(max(d.Z, 1))}
}

// inRange reports whether nothing is negative, or would change in 32 bits.
func (s *Shape) inRange() bool {
	return uint(s.Grid.X|s.Grid.Y|s.Grid.Z|s.Block.X|s.Block.Y|s.Block.Z|s.SharedBytes) <= math.MaxInt32
}

// Launch queues a kernel. Each argument is one of these:
//
//   - a [Memory], which is passed as its address, and is not released while the kernel is queued;
//   - a [Ptr] to another library's memory, whose GPU the driver is asked for;
//   - a number of fixed size, such as int32 or float32, or an array or struct of those and of Ptr;
//   - nil, for a null pointer.
//
// The kernel and all memory must be on the stream's GPU. Drivers from CUDA 12.4 on also let the number and sizes of
// the arguments be checked. A launch with up to 16 arguments of 256 bytes in all allocates nothing.
func (s *Stream) Launch(k *Kernel, shape Shape, args ...any) error {
	if k == nil || k.module == nil {
		return missing("launch", "the kernel")
	}
	if err := s.hold(k.op); err != nil {
		return err
	}
	defer s.life.Release()
	if !k.module.life.Hold() {
		return closed(k.op, "the kernel's module")
	}
	defer k.module.life.Release()
	switch {
	case k.module.device.card != s.device.card:
		return apart(k.op, "the kernel", k.module.device.card, "the stream", s.device.card, "load the module on each GPU that runs it")
	case k.known && len(args) != len(k.sizes):
		return failf(ErrInvalid, k.op, "the kernel takes %d arguments but was given %d", len(k.sizes), len(args))
	case len(args) > cu.MaxParameters:
		return failf(ErrInvalid, k.op, "%d arguments are more than a kernel can take", len(args))
	case !shape.inRange():
		return failf(ErrInvalid, k.op, "%v is not a possible shape", shape)
	}

	var wordSpace [32]uint64
	var startSpace [16]uint32
	var heldSpace [16]*allocation
	words, starts, held := wordSpace[:0], startSpace[:0], heldSpace[:0]
	var err error
	for i := 0; i < len(args) && err == nil; i++ {
		var a *allocation
		starts = append(starts, uint32(len(words)))
		if words, a, err = s.pack(k, i, args[i], words); a != nil {
			held = append(held, a)
		}
	}
	if err == nil && !shape.empty {
		err = s.launch(k, &shape, words, starts)
	}
	for _, a := range held {
		a.life.Release()
	}
	return err
}

func (s *Stream) launch(k *Kernel, shape *Shape, words []uint64, starts []uint32) error {
	inC := cu.Shape{Grid: shape.Grid.forDriver(), Block: shape.Block.forDriver(), SharedBytes: uint32(shape.SharedBytes)}
	result := cu.Success
	if inC.SharedBytes > k.shared.Load() {
		result = k.allowShared(inC.SharedBytes)
	}
	if result == cu.Success {
		result = s.device.context.Launch(k.handle, s.handle, inC, words, starts, k.known)
	}
	if result != cu.Success {
		return s.device.check(fmt.Sprintf("%s with %v", k.op, *shape), result)
	}
	return nil
}

// pack appends argument i to words. If the argument is Memory, it returns the allocation, held, even with an error.
//
// Nothing here may keep arg, or call a method on it: its value would then be moved to the heap at every launch.
func (s *Stream) pack(k *Kernel, i int, arg any, words []uint64) ([]uint64, *allocation, error) {
	plan := planFor(arg)
	if plan.err != nil {
		return words, nil, failf(ErrInvalid, k.op, "%s: %w", argument(i), plan.err)
	}
	if k.known && plan.size != k.sizes[i] {
		return words, nil, failf(ErrInvalid, k.op, "%s has %d bytes, as %v, but the kernel takes %d",
			argument(i), plan.size, reflect.TypeOf(arg), k.sizes[i])
	}
	data := plain.Data(arg)
	switch {
	case arg == nil:
		return append(words, 0), nil, nil
	case plan.memory:
		r := (*region)(data)
		if !r.tryHold() {
			return words, nil, r.unusable(k.op, argument(i))
		}
		if owner := r.card(); owner != s.device.card {
			return words, r.allocation, apart(k.op, argument(i), owner, "the stream", s.device.card, copyItOver)
		}
		r.allocation.usedBy(s)
		return append(words, uint64(r.ptr)), r.allocation, nil
	}
	for _, offset := range plan.pointers {
		if p := *(*Ptr)(unsafe.Add(data, offset)); p != 0 || plan.bare {
			if err := s.checkPointer(k, i, p); err != nil {
				return words, nil, err
			}
		}
	}
	start := len(words)
	for range (plan.size + 7) / 8 {
		words = append(words, 0)
	}
	copy(bytesOf(words[start:]), unsafe.Slice((*byte)(data), plan.size))
	return words, nil, nil
}

func (s *Stream) checkPointer(k *Kernel, i int, p Ptr) error {
	_, owner, err := locate(p)
	switch {
	case err != nil:
		return err
	case owner == nil:
		return notCUDA(k.op, argument(i), p)
	case owner != s.device.card:
		return apart(k.op, argument(i), owner, "the stream", s.device.card, copyItOver)
	}
	return nil
}

func argument(i int) string { return fmt.Sprint("argument ", i+1) }
