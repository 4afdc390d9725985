"""System calls that Python lacks, and a way to print how a call ended."""

import concurrent.futures
import ctypes
import errno
import os
import time

PAGE = os.sysconf("SC_PAGE_SIZE")
KIB = 1 << 10
MIB = 1 << 20
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE, INSERT_RANGE = 0x01, 0x02, 0x08, 0x10, 0x20
NOREPLACE, EXCHANGE, WHITEOUT = 1, 2, 4
DEADLINE = 20 * int(os.environ["CHECK_TIME_SCALE"])

_AT_FDCWD = -100
_AT_SYMLINK_FOLLOW = 0x400
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def fallocate(fd, mode, offset, size):
    _check(_libc.fallocate64(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(size)))


def rename(old, new, flags):
    _check(_libc.renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), flags))


def link_descriptor(fd, new):
    _check(_libc.linkat(_AT_FDCWD, b"/proc/self/fd/%d" % fd, _AT_FDCWD, os.fsencode(new),
                        _AT_SYMLINK_FOLLOW))


def xattr_into(size, path, name=None):
    """Gets a value, or with no name the list, into a buffer of `size`. Returns the length."""
    room = ctypes.create_string_buffer(size), ctypes.c_size_t(size)
    if name:
        length = _libc.getxattr(os.fsencode(path), os.fsencode(name), *room)
    else:
        length = _libc.listxattr(os.fsencode(path), *room)
    _check(length)
    return length


def xattrs(path):
    """All extended attributes, but the label that SELinux gives to files on tmpfs."""
    return {name: os.getxattr(path, name, follow_symlinks=False)
            for name in sorted(os.listxattr(path, follow_symlinks=False))
            if name != "security.selinux"}


def data_ranges(fd):
    """The (start, end) of all that is not a hole."""
    ranges, end = [], 0
    while outcome(os.lseek, fd, end, os.SEEK_DATA) != "ENXIO":
        start = os.lseek(fd, end, os.SEEK_DATA)
        end = os.lseek(fd, start, os.SEEK_HOLE)
        assert end > start, (start, end)
        ranges.append((start, end))
    return ranges


def used(path):
    """The bytes in use, as df sees them."""
    space = os.statvfs(path)
    return (space.f_blocks - space.f_bfree) * space.f_frsize


def messages(mount):
    """How many control messages a mount has sent to the peer a."""
    with open(f"{mount}/.info") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("peer.a.messages:"))


def other(name):
    """The path of name through the second mount, inside _like_tmpfs."""
    return os.path.join(os.environ["OTHER"], name)


def create(path, flags=0):
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o644)


def put(path, data=b""):
    with open(path, "wb") as file:
        file.write(data)


def put_at(path, offset, data):
    fd = create(path)
    assert os.pwrite(fd, data, offset) == len(data)
    os.close(fd)


def get(path):
    with open(path, "rb") as file:
        return file.read()


def outcome(call, *arguments):
    """Returns "ok", or the name of the call's error."""
    try:
        call(*arguments)
    except OSError as error:
        # EDEADLK has a second name, which errorcode prefers.
        return "EDEADLK" if error.errno == errno.EDEADLK else errno.errorcode[error.errno]
    return "ok"


def show(label, call, *arguments):
    print(f"{label}: {outcome(call, *arguments)}")


def wait_for(condition):
    end = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < end, "the deadline passed"
        time.sleep(0.005)


def together(*jobs):
    """Runs each (function, argument...) in a thread of its own, and returns their results."""
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as threads:
        return [future.result() for future in [threads.submit(*job) for job in jobs]]
