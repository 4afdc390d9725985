"""System calls that Python lacks, and a way to print how a call ended."""

import concurrent.futures
import ctypes
import errno
import os
import time

KIB = 1 << 10
MIB = 1 << 20
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE, INSERT_RANGE = 0x01, 0x02, 0x08, 0x10, 0x20
NOREPLACE = 1
DEADLINE = 20 * int(os.environ["CHECK_TIME_SCALE"])

_AT_FDCWD = -100
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def fallocate(fd, mode, offset, size):
    _check(_libc.fallocate64(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(size)))


def rename(old, new, flags):
    _check(_libc.renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), flags))


def other(name):
    """The path of name through the second mount, inside _like_tmpfs."""
    return os.path.join(os.environ["OTHER"], name)


def create(path, flags=0):
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o644)


def put(path, data=b""):
    with open(path, "wb") as file:
        file.write(data)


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
