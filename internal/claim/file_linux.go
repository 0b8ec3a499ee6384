package claim

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// Locks lie far past the end of a file, and have nothing to do with its content. First come the holders'
// seats, so wide that the length of a lock can carry an ID and a mode; then a byte for each waiter's seat;
// then the bells. Gaps keep the kernel from merging two locks of one owner.
const (
	seatWidth = 1 << (idBits + 1 + reserveBits + 1)

	queueStart = maxSeats * seatWidth
	bellStart  = queueStart + 2*maxSeats
)

// span is a range of bytes to lock. A length of zero reaches to the end.
type span struct{ start, length int64 }

func holderSpan(seat int, id ID, mode Mode) span {
	length := int64(mode.mebibytes())<<(idBits+1) | int64(id)
	if mode.Exclusive {
		length |= 1 << idBits
	}
	return span{int64(seat) * seatWidth, length}
}

// holder is the reverse of holderSpan. It reports false for a lock that gpupin did not make.
func (s span) holder() (Entry, bool) {
	e := Entry{
		ID:   ID(s.length & (1<<idBits - 1)),
		Mode: Mode{Exclusive: s.length&(1<<idBits) != 0, Reserve: uint64(s.length>>(idBits+1)) * mebibyte},
		seat: int(s.start / seatWidth),
	}
	return e, s.start%seatWidth == 0 && s.length < seatWidth/2 && e.ID != 0
}

func waiterSpan(seat int) span { return span{queueStart + 2*int64(seat), 1} }

func bellSpan(id ID) span { return span{bellStart + 2*int64(id), 1} }

func (s span) flock(kind int16) unix.Flock_t {
	return unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: s.start, Len: s.length}
}

// file is the descriptor of a card's file. It is no os.File, whose finalizer could end a claim unasked.
type file int

// errLost means that a rival was quicker, and the claimant must look again.
var errLost = errors.New("another process holds that lock")

func (f file) lock(s span) error {
	lock := s.flock(unix.F_WRLCK)
	err := unix.FcntlFlock(uintptr(f), unix.F_OFD_SETLK, &lock)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return errLost
	}
	return err
}

// lockBell returns errLost only if another entry has drawn the same ID.
func (f file) lockBell(id ID) error {
	err := f.lock(bellSpan(id))
	if errors.Is(err, errLost) {
		if lock, found, _ := f.rival(bellSpan(id), unix.F_WRLCK); found && lock != bellSpan(id) {
			return errors.New("another program has locked it")
		}
	}
	return err
}

// release unlocks before it closes, because a child between fork and exec has a copy of the descriptor.
func (f file) release() {
	lock := span{}.flock(unix.F_UNLCK)
	_ = unix.FcntlFlock(uintptr(f), unix.F_OFD_SETLK, &lock)
	f.close()
}

func (f file) close() { unix.Close(int(f)) }

// rival returns some lock of another owner that would refuse a lock of this kind on s.
func (f file) rival(s span, kind int16) (span, bool, error) {
	lock := s.flock(kind)
	err := unix.FcntlFlock(uintptr(f), unix.F_OFD_GETLK, &lock)
	return span{lock.Start, lock.Len}, err == nil && lock.Type != unix.F_UNLCK, err
}

// present reports whether the holder or waiter with this ID still has its bell.
func (f file) present(id ID) bool {
	_, found, _ := f.rival(bellSpan(id), unix.F_RDLCK)
	return found
}

// locks calls visit with the locks of other owners on the seats from first up to end, in order, and with
// the seats that each covers. The kernel tells of one lock at a time, and not the lowest.
func (f file) locks(first, end int, visit func(lock span, first, end int)) error {
	for first < end {
		lock, found, err := f.rival(span{int64(first) * seatWidth, int64(end-first) * seatWidth}, unix.F_WRLCK)
		if !found {
			return err
		}
		from, to := max(first, int(lock.start/seatWidth)), end
		if lock.length > 0 {
			to = min(end, int((lock.start+lock.length-1)/seatWidth)+1)
		}
		if err := f.locks(first, from, visit); err != nil {
			return err
		}
		visit(lock, from, to)
		first = to
	}
	return nil
}

// records returns as much of the content as can hold records.
func (f file) records() ([]byte, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(f), &st); err != nil || st.Size == 0 {
		return nil, err
	}
	content := make([]byte, min(st.Size, 2*maxSeats*recordSize))
	n, err := unix.Pread(int(f), content, 0)
	return content[:max(n, 0)], err
}

func (f file) write(seat int, waiting bool, record []byte) error {
	_, err := unix.Pwrite(int(f), record, recordOffset(seat, waiting))
	return err
}

func (f file) erase(seat int, waiting bool) { _ = f.write(seat, waiting, make([]byte, recordSize)) }

// read returns what there is of one record.
func (f file) read(seat int, waiting bool) []byte {
	record := make([]byte, recordSize)
	n, _ := unix.Pread(int(f), record, recordOffset(seat, waiting))
	return record[:max(n, 0)]
}
