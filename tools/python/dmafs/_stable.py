"""Loads a state from between two of the owner's updates, by trying until none came between."""

import errno
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from time import monotonic
from typing import Generic, TypeVar

from ._file import File
from ._library import BytesLike, Pointer, ffi, iovecs, lib, milliseconds

Header = TypeVar("Header")
Result = TypeVar("Result")


@dataclass
class _Run:
    """Neighbours in the file, which one transfer fills."""

    start: int
    end: int
    pieces: list[Pointer] = field(default_factory=list)


class Plan(Generic[Result]):
    """What a load returns, and the offset in the file of each piece of its memory."""

    def __init__(self, result: Result, targets: Iterable[tuple[int, BytesLike]]) -> None:
        self.result = result
        self._runs: list[_Run] = []
        for offset, buffer in sorted(targets, key=itemgetter(0)):
            if size := len(piece := ffi.from_buffer(buffer, require_writable=True)):
                if not self._runs or self._runs[-1].end != offset:
                    self._runs.append(_Run(offset, offset))
                self._runs[-1].pieces.append(piece)
                self._runs[-1].end += size

    def fill(self, file: File) -> None:
        size = ffi.new("size_t *")
        for run in self._runs:
            file._opened().call(lib.dmafs_read, iovecs(run.pieces), len(run.pieces), run.start,
                                size)
            if size[0] != run.end - run.start:
                raise ValueError(f"{file.name} is shorter than its header says")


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
