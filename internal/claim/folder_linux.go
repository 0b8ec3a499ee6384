package claim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpupin/gpupin/internal/environ"
)

// FolderVariable names the environment variable that overrides the lock folder.
const FolderVariable = "GPUPIN_LOCK_DIR"

const fileSuffix = ".v1"

// Folder returns the path of the lock folder, which need not exist.
func Folder(env environ.Env) string {
	if path := env[FolderVariable]; path != "" {
		return filepath.Clean(path)
	}
	return defaultFolder("/run/lock/gpupin", "/tmp/gpupin-locks")
}

// defaultFolder gives every user the same answer. Where only root could make the first choice, root
// too takes the second, or it would not see the claims of the others.
func defaultFolder(first, second string) string {
	var st unix.Stat_t
	if unix.Lstat(first, &st) == nil {
		return first
	}
	parent := filepath.Dir(first)
	if unix.Stat(parent, &st) == nil && st.Mode&unix.S_IWOTH != 0 && unix.Access(parent, unix.W_OK) == nil {
		return first
	}
	return second
}

// folder is the open lock folder. Files are reached through its descriptor, so that nobody can swap a link
// into the path between two steps.
type folder struct {
	path string
	fd   int
}

// openFolder makes a missing folder only if create is set.
func openFolder(path string, create bool) (folder, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	f := folder{path: path}
	if !filepath.IsAbs(path) {
		return f, f.fail(errors.New("it is not an absolute path"))
	}
	var err error
	f.fd, err = unix.Open(path, flags, 0)
	if create && errors.Is(err, unix.ENOENT) {
		if err = makeFolder(path); err == nil {
			f.fd, err = unix.Open(path, flags, 0)
		}
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = errors.New("it is a link or a file")
	}
	if err != nil {
		return f, f.fail(err)
	}
	return f, nil
}

func (f folder) close() { unix.Close(f.fd) }

func (f folder) fail(err error) error {
	return fmt.Errorf("%w %q: %w; repair it, or point everyone's %s at another", ErrUnusable, f.path, err, FolderVariable)
}

// makeFolder lets no other user meet the folder before it is open to all, whatever the umask.
func makeFolder(path string) error {
	draft := fmt.Sprintf("%s.%x", path, rand.Uint64())
	if err := makeOpenFolder(draft); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, draft, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if err != nil {
		_ = unix.Rmdir(draft)
	}
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		err = makeOpenFolder(path) // This file system has no such rename.
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func makeOpenFolder(path string) error {
	if err := unix.Mkdir(path, 0o700); err != nil {
		return err
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fchmod(fd, 0o777|unix.S_ISVTX)
}

// open opens a card's file. With write, a missing one is made; without, the error wraps ENOENT.
func (f folder) open(card string, write bool) (file, error) {
	// O_NONBLOCK keeps a planted pipe or file lease from hanging the call. O_CREAT is left out because
	// fs.protected_regular refuses it on another user's file.
	name, flags := fileName(card), unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC
	if write {
		flags |= unix.O_RDWR
	}
	fd, err := unix.Openat(f.fd, name, flags, 0)
	if write && errors.Is(err, unix.ENOENT) {
		if err = f.create(name); err == nil {
			fd, err = unix.Openat(f.fd, name, flags, 0)
		}
	}
	if errors.Is(err, unix.ELOOP) {
		return -1, f.fail(fmt.Errorf("%s is a link", name))
	}
	if err != nil {
		return -1, f.fail(fmt.Errorf("%s: %w", name, err))
	}
	// A hard link to somebody's own file fails this test. One that passes is a file that whoever
	// planted it could have written without our help.
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Mode&0o666 != 0o666 {
		unix.Close(fd)
		return -1, f.fail(fmt.Errorf("%s is not a plain file that all may write", name))
	}
	return file(fd), nil
}

// create gives the file its name only once all may write it. Lock files are never removed: a process
// that had the old one open would not see the claims in the new.
func (f folder) create(name string) error {
	draft := fmt.Sprintf(".%x", rand.Uint64())
	fd, err := unix.Openat(f.fd, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err = unix.Fchmod(fd, 0o666); err == nil {
		err = unix.Linkat(f.fd, draft, f.fd, name, 0)
	}
	_ = unix.Unlinkat(f.fd, draft, 0)
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// fileName keeps an identity readable where it can, and inside the folder always.
func fileName(card string) string {
	const longest = 200
	var name strings.Builder
	for i, c := range []byte(card) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || i > 0 && (c == '-' || c == ':' || c == '.') {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "%%%02x", c)
		}
	}
	if name.Len() > longest {
		return fmt.Sprintf("%s+%x%s", name.String()[:longest], checksum([]byte(card)), fileSuffix)
	}
	return name.String() + fileSuffix
}
