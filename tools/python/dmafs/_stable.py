"""Loads a state from between two of the owner's updates, by trying until none came between."""

import errno
import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from operator import itemgetter
from time import monotonic
from typing import Generic, TypeVar

from ._connection import Connection, reap
from ._file import File
from ._handle import Handle
from ._library import BytesLike, Pointer, ffi, lib, milliseconds, tag

# The library pauses in a long read after each 8 MiB, until that has arrived. Others fill the gap.
_READS = 4
_SPLIT_MIN = 8 << 20
_REGISTER_MIN = 256 << 10

Header = TypeVar("Header")
Result = TypeVar("Result")


@dataclass
class _Run:
    """Neighbours in the file, which one read fills."""

    start: int
    end: int
    pieces: list[tuple[Pointer, int]] = field(default_factory=list)


class Plan(Generic[Result]):
    """What a load returns, and the offset in the file of each piece of its memory."""

    def __init__(self, result: Result, targets: Iterable[tuple[int, BytesLike]], *,
                 is_new: bool) -> None:
        self.result = result
        self._is_new = is_new
        self._memory = [(offset, ffi.from_buffer(buffer, require_writable=True))
                        for offset, buffer in sorted(targets, key=itemgetter(0))]
        self._runs: list[_Run] = []
        limit = max(sum(len(memory) for _, memory in self._memory) // _READS + 1, _SPLIT_MIN)
        for offset, memory in self._memory:
            for skip in range(0, len(memory), limit):
                self._add(offset + skip, memory + skip, min(len(memory) - skip, limit), limit)

    def _add(self, offset: int, address: Pointer, size: int, limit: int) -> None:
        last = self._runs[-1] if self._runs else None
        if not last or last.end != offset or last.end - last.start >= limit:
            self._runs.append(last := _Run(offset, offset))
        last.pieces.append((address, size))
        last.end += size

    def fill(self, file: File) -> None:
        connection = file._dialer.connection()
        with self._register(connection), closing(connection.new_queue()) as queue:
            queue.resources.callback(lambda: self)  # The memory must outlive the queue.
            file._opened().call(self._start, queue)
            for index, size in reap(queue, len(self._runs)):
                if isinstance(size, OSError):
                    raise size
                if size != self._runs[index].end - self._runs[index].start:
                    raise ValueError(f"{file.name} is shorter than its header says")

    def _register(self, connection: Connection) -> ExitStack:
        """Spares the library its check of each page, except where that is what faults them in.

        Beyond the memlock limit nothing stays registered, and the load is only slower.
        """
        with suppress(OSError), ExitStack() as stack:
            for _, memory in self._memory:
                if len(memory) >= _REGISTER_MIN and not self._is_new:
                    with suppress(FileExistsError):
                        stack.enter_context(connection.registered(memory, self))
            return stack.pop_all()
        return ExitStack()

    def _start(self, file: Pointer, queue: Handle) -> None:
        for index, run in enumerate(self._runs):
            queue.call(lib.dmafs_queue_read, file, ffi.new("struct iovec[]", run.pieces),
                       len(run.pieces), run.start, tag(index))


def _count_updates(file: File, deadline: float) -> int | None:
    """Waits until none is under way, or gives None at the deadline."""
    updates = ffi.new("uint64_t *")
    try:
        file._opened().call(lib.dmafs_wait_stable, milliseconds(max(deadline - monotonic(), 0)),
                            updates)
    except BlockingIOError:
        return None
    return int(updates[0])


def load_stable(file: File, read_header: Callable[[File], Header],
                make_plan: Callable[[Header], Plan[Result]], timeout: float | None) -> Result:
    """Both functions raise ValueError for a bad header, which may be one that was being changed."""
    limit = milliseconds(timeout)
    deadline = math.inf if limit < 0 else monotonic() + limit / 1000
    before, planned_for, plan = _count_updates(file, deadline), None, None
    while before is not None:
        try:
            file.seek(0)
            # A second try is faster in the memory that the first has touched.
            if (header := read_header(file)) != planned_for or plan is None:
                plan, planned_for = make_plan(header), header
            plan.fill(file)
        except ValueError:
            if (after := _count_updates(file, deadline)) == before:
                raise
        else:
            if (after := _count_updates(file, deadline)) == before:
                return plan.result
        before = after if monotonic() < deadline else None
    raise TimeoutError(errno.ETIMEDOUT, f"for {timeout} s, the owner of {file.name} left too "
                       "little time between updates to load it")
