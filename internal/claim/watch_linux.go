package claim

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// watch calls gone, at most once and from another goroutine, when the obstacle leaves. Until then it
// costs no CPU time. The caller must call stop; gone may still be called after that.
func (o obstacle) watch(gone func()) (stop func(), err error) {
	if o.unlocked {
		return watchProcess(o.process, gone)
	}
	return watchBell(o.file, o.ID, gone)
}

// watchBell sleeps in a request for a read lock on the bell.
//
// Only a signal interrupts that, and Go's handlers have the call restarted. But a restarted call reads its
// argument again. So stop turns the request into an unlock, which returns at once, and sends the signal
// that the runtime itself uses for nudging threads.
func watchBell(f file, id ID, gone func()) (stop func(), err error) {
	fd, err := unix.FcntlInt(uintptr(f), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	request, unlock := bellSpan(id).flock(unix.F_RDLCK), bellSpan(id).flock(unix.F_UNLCK)
	var thread atomic.Int64
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread.Store(int64(unix.Gettid()))
		var err error = unix.EINTR
		for errors.Is(err, unix.EINTR) {
			err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLKW, &request)
		}
		thread.Store(0)
		_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unlock)
		unix.Close(fd)
		gone()
	}()
	return func() {
		// The first word holds Type and Whence. An atomic store is sure to precede the load below.
		atomic.StoreUint32((*uint32)(unsafe.Pointer(&request)), *(*uint32)(unsafe.Pointer(&unlock)))
		if tid := thread.Load(); tid != 0 {
			_ = unix.Tgkill(os.Getpid(), int(tid), unix.SIGURG)
		}
	}, nil
}

// watchProcess sleeps on a pidfd, which wakes once the process has given back all that it had, GPU memory included.
func watchProcess(p process, gone func()) (stop func(), err error) {
	fd, err := unix.PidfdOpen(p.pid, 0)
	// Asking after the open makes sure that the PID had not yet passed to another process.
	if p.state() != Running {
		if err == nil {
			unix.Close(fd)
		}
		go gone()
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fd, true) // That makes os.NewFile give it to the runtime's poller.
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	conn, err := pidfd.SyscallConn()
	if err != nil {
		pidfd.Close()
		return nil, err
	}
	go func() {
		_ = conn.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0
		})
		gone()
	}()
	return func() { pidfd.Close() }, nil
}
