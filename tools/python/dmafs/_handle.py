"""The thread model: how an object of the library is used and ended.

The library lets any thread use an object, but none while or after it is ended. Python lets any
thread close anything at any time, and a signal handler too. So every use goes through
Handle.call(), which lists the thread as a user. close() refuses new users, interrupts those that
wait, and ends the object once they have left.

A call that waits comes back to Python every 50 ms, in _must_leave(), where signal handlers run.

The library must not call back into an interpreter that is gone. So at exit, daemon threads are
sent out of it, and stopped as Python is about to stop them. The last thread keeps its files, so
that what it has buffered is still written.
"""

import atexit
import errno
import os
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from threading import Event, RLock, get_ident
from types import TracebackType
from typing import Any

from ._library import Pointer, check, ffi, last_error

_PAUSE_SECONDS = 0.001

_roots: set["Handle"] = set()
_closing: dict[object, "Handle"] = {}  # one for each close() that is under way
_deferred: dict[int, ExitStack] = {}  # by thread: what to do or raise when its call returns
_last_thread = 0  # once the program exits


class Handle:
    """Owns a `struct kind`. Ending it ends its children too, as the library does.

    One that `uses_memory` between calls is ended at exit, before the interpreter frees that.
    """

    def __init__(self, name: str, kind: str, end: Callable[[Pointer], int | None],
                 parent: "Handle | None" = None, *, uses_memory: bool = False) -> None:
        self.name = name
        self.closed = False
        self.inherited = False  # through a fork
        self.resources = ExitStack()  # released once the object has ended
        self.watchers: set[Callable[[], None]] = set()  # called then too, on any thread
        self._slot = ffi.new(f"struct {kind} **")
        self._end = end
        self._parent = parent
        self._uses_memory = uses_memory
        self._children: set[Handle] = set()
        self._siblings = parent._children if parent else _roots
        self._users: list[int] = []
        self._ending = RLock()
        self._ender = 0  # the thread that is in the library's call to end it

    def create(self, function: Callable[..., int], *arguments: Any) -> None:
        """Calls function([parent,] *arguments, output). If that raises, nothing is left."""
        try:
            self._siblings.add(self)
            if self._parent:
                self._parent.call(function, *arguments, self._slot)
            else:
                check(function(*arguments, self._slot))
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[..., int | None], *arguments: Any) -> None:
        """Calls function(pointer, *arguments), and raises the errno that it returns."""
        user = get_ident()
        try:
            self._users.append(user)
            if _last_thread:
                _exit_unless_last()
            if self.closed or not (pointer := self._slot[0]):
                raise ValueError(f"{self.name} is closed")
            if status := function(pointer, *arguments):
                if status == -errno.EINTR and self.closed:
                    raise OSError(errno.EBADF, f"{self.name} was closed during the call")
                raise last_error(status)
        finally:
            self._users.remove(user)
            if _deferred or _last_thread:
                _leave()

    def close(self) -> None:
        """Returns once the object has ended, whichever thread ends it."""
        for handle in self._family():
            handle.closed = True
        if self.inherited or _last_thread not in (0, get_ident()):
            return
        token = object()
        _closing[token] = self
        if self._is_used_by(get_ident()) or any(
                handle._ender == get_ident() for handle in self._family()):
            # A signal handler has interrupted that use.
            _defer(lambda: _closing.pop(token).close())
            return
        # This may be a finalizer inside another call, and Python drops what a finalizer raises.
        outer = _deferred.pop(get_ident(), None)
        try:
            self._finish(self._end)
            if self._parent and self._parent.closed:
                self._parent.close()
        finally:
            del _closing[token]
            try:
                _run_deferred()
            finally:
                if outer:
                    _defer(outer.close)

    def close_with(self, owner: object) -> None:
        """Has it closed when `owner` is collected."""
        weakref.finalize(owner, self.close).atexit = False  # type: ignore[misc]  # a property

    def _family(self) -> list["Handle"]:
        return [self, *(handle for child in self._children.copy() for handle in child._family())]

    def _is_used_by(self, user: int) -> bool:
        return any(user in handle._users for handle in self._family())

    def _finish(self, end: Callable[[Pointer], int | None]) -> None:
        with self._ending:
            self.closed = True
            while self._users:
                time.sleep(_PAUSE_SECONDS)
            for child in self._children.copy():
                child._finish(child._leave_to_parent)
            pointer, self._slot[0] = self._slot[0], ffi.NULL
            self.resources.callback(self._tell_watchers)
            try:
                if pointer:
                    self._ender = get_ident()
                    check(end(pointer) or 0)
            finally:
                self._ender = 0
                self._siblings.discard(self)
                self.resources.close()

    def _leave_to_parent(self, _pointer: Pointer) -> None:
        """The object lasts until its parent ends, and so must what it uses."""
        assert self._parent
        self._parent.resources.push(self.resources.pop_all())

    def _tell_watchers(self) -> None:
        for watcher in self.watchers.copy():
            watcher()


def _all_handles() -> list[Handle]:
    return [handle for root in _roots.copy() for handle in root._family()]


def _defer(action: Callable[[], object]) -> None:
    _deferred.setdefault(get_ident(), ExitStack()).callback(action)


def _run_deferred() -> None:
    if deferred := _deferred.pop(get_ident(), None):
        deferred.close()


def _exit_unless_last() -> None:
    if _last_thread not in (0, get_ident()):
        raise SystemExit


def _leave() -> None:
    try:
        _run_deferred()
    finally:
        user = get_ident()
        if _last_thread not in (0, user) and not any(
                root._is_used_by(user) for root in _roots.copy()):
            Event().wait()


def _must_leave(_context: Pointer) -> bool:
    _exit_unless_last()
    return any(handle._is_used_by(get_ident()) for handle in _closing.copy().values())


def _raise_later(_kind: type, error: BaseException, _traceback: TracebackType) -> None:
    def raise_it() -> None:
        raise error from None

    _defer(raise_it)


INTERRUPT = ffi.callback("int(void *)", _must_leave, error=1, onerror=_raise_later)


def _at_exit() -> None:
    global _last_thread
    _last_thread = get_ident()
    while _closing or any(handle._users for handle in _all_handles()):
        time.sleep(_PAUSE_SECONDS)
    for handle in _all_handles():
        if handle._uses_memory:
            handle.close()


class _LastExitHandler:
    """Others may still need the library. atexit drops its handlers once it has called them all."""

    called = False

    def __call__(self) -> None:
        self.called = True

    def __del__(self) -> None:
        if self.called:
            _at_exit()


def _after_fork() -> None:
    for handle in _all_handles():
        handle.inherited = True
    for table in (_roots, _closing, _deferred):
        table.clear()


atexit.register(_LastExitHandler())
os.register_at_fork(after_in_child=_after_fork)
