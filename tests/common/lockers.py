"""Processes that take locks on command. An fcntl lock belongs to a process, so tests need many."""

import errno
import fcntl
import multiprocessing
import os
import signal
import struct

from calls import DEADLINE, create, get, outcome, wait_for

READ, WRITE, UNLOCK = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK
_FLOCK = struct.Struct("hhqqi4x")


def set_lock(fd, command, kind, start=0, size=0):
    """Returns the struct flock that fcntl leaves, as a tuple."""
    return _FLOCK.unpack(fcntl.fcntl(fd, command, _FLOCK.pack(kind, os.SEEK_SET, start, size, 0)))


def conflict(fd, kind, start=0, size=0, command=fcntl.F_GETLK):
    """Describes the lock that is in the way."""
    kind, _, start, size, _ = set_lock(fd, command, kind, start, size)
    return "none" if kind == UNLOCK else f"{'read' if kind == READ else 'write'} {start}+{size}"


def _interrupt(*_):
    # Python repeats an interrupted call unless the handler raises.
    raise InterruptedError(errno.EINTR, "interrupted")


def _obey(path, pipe):
    signal.signal(signal.SIGUSR1, _interrupt)
    fd = create(path)
    while True:
        pipe.send("ready")
        call, *arguments = pipe.recv()
        pipe.send("calling")
        pipe.send(outcome(call, fd, *arguments))


class Locker:
    """A process that has path open. Its methods return "ok" or the name of an error."""

    def __init__(self, path):
        self.path = path
        self.pipe, far_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_obey, args=(path, far_end), daemon=True)
        self.process.start()
        self._receive()

    def _receive(self):
        assert self.pipe.poll(DEADLINE), "a call did not return"
        return self.pipe.recv()

    def start(self, call, *arguments):
        """Begins call(fd, *arguments). result() ends it."""
        self.pipe.send((call, *arguments))
        self._receive()

    def result(self):
        result = self._receive()
        self._receive()
        return result

    def call(self, call, *arguments):
        self.start(call, *arguments)
        return self.result()

    def lock(self, kind, start=0, size=0):
        return self.call(set_lock, fcntl.F_SETLK, kind, start, size)

    def flock(self, operation):
        return self.call(fcntl.flock, operation | fcntl.LOCK_NB)

    def block_in(self, call, *arguments):
        """Begins a call that must wait, and returns once it does."""
        self.start(call, *arguments)
        wait_for(lambda: b"State:\tS" in get(f"/proc/{self.process.pid}/status"))
        self.must_be_waiting()

    def block_on(self, kind, start=0, size=0):
        self.block_in(set_lock, fcntl.F_SETLKW, kind, start, size)

    def must_be_waiting(self):
        # A round trip through the same mount, so that the peer has seen the request before it.
        os.statvfs(self.path)
        assert not self.pipe.poll(0.05), f"it did not wait: {self.pipe.recv()}"

    def interrupt(self):
        os.kill(self.process.pid, signal.SIGUSR1)
        return self.result()

    def kill(self):
        self.process.kill()
        self.process.join(DEADLINE)
        assert not self.process.is_alive(), "it survived SIGKILL"
