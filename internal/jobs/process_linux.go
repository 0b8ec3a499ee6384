package jobs

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is one attempt at a job, in a process group of its own.
type process struct {
	pid int
	// exited is closed once status is set.
	exited chan struct{}
	status syscall.WaitStatus
	tether tether
}

// start starts a job with null as its input. Should the runner die, the kernel kills the job.
func start(job Job, place Place, null *os.File, out *output) (*process, error) {
	argv := job.command(place)
	if job.Argv != nil {
		return spawn(argv, place.Env, null, out.stdout, out.stderr)
	}
	g, err := newGate()
	if err != nil {
		return nil, err
	}
	defer g.close()
	p, err := spawn(g.before(argv), place.Env, g.job, out.stdout, out.stderr)
	if err == nil {
		g.open()
	}
	return p, err
}

// spawn returns once argv runs and is tethered.
func spawn(argv, env []string, stdin, stdout, stderr *os.File) (*process, error) {
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, err
	}
	p := &process{exited: make(chan struct{})}
	if p.tether, err = newTether(); err != nil {
		return nil, err
	}
	attributes := &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so that must stay ours until the job has.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		pid, err := syscall.ForkExec(path, argv, attributes)
		if errors.Is(err, syscall.ENOEXEC) { // A script without "#!".
			pid, err = syscall.ForkExec(shell, append([]string{shell, path}, argv[1:]...), attributes)
		}
		if err != nil {
			started <- &fs.PathError{Op: "start", Path: path, Err: err}
			return
		}
		p.pid = pid
		p.tether.tie(pid)
		started <- nil
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(pid, &p.status, 0, nil)
		}
		close(p.exited)
	}()
	if err := <-started; err != nil {
		p.tether.cut()
		return nil, err
	}
	return p, nil
}

// over reports whether the job's first process has exited, even if exited is not yet closed.
func (p *process) over() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, p.pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD) || info.Signo != 0
}

// stop sends the signal to the job's process group, and kills what is left of it once kill is closed.
// The shell often dies at once, while the program that it started still saves its work.
func (p *process) stop(signal syscall.Signal, kill <-chan struct{}) {
	// Orphans are to come to us. In a container that reaps none, the group would never empty.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	_ = syscall.Kill(-p.pid, signal)
	_ = syscall.Kill(-p.pid, syscall.SIGCONT)
	for p.groupLives() {
		select {
		case <-kill:
			_ = syscall.Kill(-p.pid, syscall.SIGKILL)
			<-p.exited
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	<-p.exited
}

func (p *process) groupLives() bool {
	select {
	case <-p.exited:
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-p.pid, nil, syscall.WNOHANG, nil)
		}
	default:
	}
	return syscall.Kill(-p.pid, 0) == nil
}
