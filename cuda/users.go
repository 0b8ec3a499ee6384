package cuda

import (
	"slices"
	"sync"
	"sync/atomic"
)

// users records the streams that have been given a piece of memory or a module, so that it outlasts their work.
//
// It also spares a launch from holding each object. The launch locks its stream, calls usedBy, and only then checks
// that the object is open. Whoever ends the object closes it first, and then settles, which passes through each
// stream's lock. So either the launch sees the object closed, or the object's end waits for the launch.
type users struct {
	last    atomic.Pointer[Stream] // one of streams
	mu      sync.Mutex
	streams []*Stream
}

// usedBy notes that s is about to get work on the object.
func (u *users) usedBy(s *Stream) {
	if u.last.Load() != s {
		u.add(s)
	}
}

func (u *users) add(s *Stream) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.Contains(u.streams, s) {
		u.streams = append(slices.DeleteFunc(u.streams, (*Stream).hasEnded), s)
	}
	u.last.Store(s)
}

// settle waits for every stream that has used the object.
func (u *users) settle() error {
	u.mu.Lock()
	streams := slices.Clone(u.streams)
	u.mu.Unlock()
	var first error
	for _, s := range streams {
		if err := s.drain(); first == nil {
			first = err
		}
	}
	return first
}

// retire is the last settle of a closed object. Any later one has nothing to wait for.
func (u *users) retire() error {
	err := u.settle()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.streams = nil
	return err
}
