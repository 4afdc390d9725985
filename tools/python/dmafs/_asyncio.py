"""Descriptors and completion queues of the library, in an event loop."""

import asyncio
import errno
import itertools
import os
from collections.abc import Callable
from contextlib import suppress

from ._handle import Handle
from ._library import Pointer, ffi, lib, outcomes, tag

_BATCH = 64


class Watch:
    """Has the running loop call `callback` while a descriptor is readable, and when it ends."""

    def __init__(self, handle: Handle, get_fd: Callable[[Pointer, Pointer], int],
                 callback: Callable[[], object]) -> None:
        self._handle = handle
        self._callback = callback
        self._loop = asyncio.get_running_loop()
        handle.call(self._start, get_fd)

    def _start(self, pointer: Pointer, get_fd: Callable[[Pointer, Pointer], int]) -> int:
        fd = ffi.new("int *")
        if not (status := get_fd(pointer, fd)):
            # Another thread may close the library's own while the loop still has it.
            self._fd = os.dup(fd[0])
            self._loop.add_reader(self._fd, self._callback)
            self._handle.watchers.add(self._on_end)
        return status

    def _on_end(self) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._callback)

    def close(self) -> None:
        self._handle.watchers.discard(self._on_end)
        self._loop.remove_reader(self._fd)
        os.close(self._fd)


class LoopQueue:
    """The completion queue of one connection in one event loop."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._tags = itertools.count(1)
        self._futures: dict[int, asyncio.Future[int | OSError]] = {}
        self._memory: dict[int, Pointer] = {}  # that the library may still use
        self._completions = ffi.new("struct dmafs_completion[]", _BATCH)
        self._watch: Watch | None = None
        handle.resources.callback(self._memory.clear)
        handle.close_with(self)

    async def run(self, file: Handle, start: Callable[[Pointer, Pointer, Pointer], int],
                  memory: Pointer) -> int:
        """Calls start(queue, file, tag), which may use `memory`. Returns the completion's size."""
        number = next(self._tags)
        self._watch = self._watch or Watch(self._handle, lib.dmafs_queue_fd, self._reap)
        self._memory[number] = memory
        future = self._futures[number] = asyncio.get_running_loop().create_future()
        try:
            file.call(lambda pointer: self._handle.call(start, pointer, tag(number)))
            result: int | OSError = await asyncio.shield(future)
        except (Exception, asyncio.CancelledError, KeyboardInterrupt, SystemExit):
            # A signal handler may raise just after the start has succeeded.
            await self._cancel(number, future)
            raise
        if isinstance(result, OSError):
            raise result
        return result

    async def _cancel(self, number: int, future: asyncio.Future[int | OSError]) -> None:
        """The caller gets its memory back only when nothing can touch it any more."""
        try:
            self._handle.call(lib.dmafs_queue_cancel, tag(number))
        except FileNotFoundError:
            # It never began, or it has ended. A signal may have cost us its completion.
            while number in self._futures and self._reap():
                pass
            if number in self._futures:
                self._forget(number)
                return
        except ValueError:
            self._reap()  # The queue is closed.
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(future)

    def _reap(self) -> bool:
        """Returns whether there may be more."""
        count = ffi.new("size_t *")
        try:
            self._handle.call(self._take_completions, count)
        except ValueError:
            self._handle.close()  # This waits for the thread that is closing it.
            for number in list(self._futures):
                self._forget(number).set_result(OSError(errno.EBADF, "the peer was closed"))
        return bool(count[0])

    def _take_completions(self, queue: Pointer, count: Pointer) -> int:
        status: int = lib.dmafs_queue_reap(queue, 0, self._completions, _BATCH, count)
        for number, outcome in outcomes(self._completions, count[0]):
            self._forget(number).set_result(outcome)
        return 0 if status in (-errno.EAGAIN, -errno.ENOENT) else status

    def _forget(self, number: int) -> asyncio.Future[int | OSError]:
        self._memory.pop(number, None)
        future = self._futures.pop(number)
        if self._watch and not self._futures:
            self._watch.close()
            self._watch = None
        return future
