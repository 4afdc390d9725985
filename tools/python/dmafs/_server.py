"""A server, and the memory that it exposes."""

import asyncio
import itertools
import select
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from ._asyncio import Watch
from ._handle import Handle
from ._library import (
    BytesLike,
    Option,
    Pointer,
    check,
    encode,
    encode_options,
    ffi,
    iovecs,
    lib,
    milliseconds,
    sized,
    tag,
    tag_number,
    unsigned,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

# How soon a thread that waits for an event notices that the server is being closed.
_POLL_MILLISECONDS = 100


class _Once:
    """A call of the library that is made once at most, however signals fall."""

    def __init__(self, function: Callable[[Pointer], int]) -> None:
        self._function = function
        self.statuses: list[int] = []

    def __call__(self, pointer: Pointer) -> int:
        if self.statuses:
            return 0
        # No bytecode, and so no signal handler, runs between the call and its record.
        self.statuses.extend(map(self._function, [pointer]))
        return self.statuses[0]


class Buffer:
    """Exposed memory, which stays alive and exposed until withdraw() or the server's close()."""

    def __init__(self, name: str, handle: Handle, moved: Callable[[], list[str]]) -> None:
        self.name = name
        self._handle = handle
        self._moved = moved
        handle.resources.callback(setattr, self, "_moved", list)

    def __repr__(self) -> str:
        return f"<dmafs.Buffer {self.name!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.withdraw()

    def withdraw(self) -> None:
        """Once this returns, nothing can touch the memory."""
        self._handle.close()

    @property
    def length(self) -> int:
        """The file's length. Only that of a resizable buffer can be set."""
        length = ffi.new("size_t *")
        self._handle.call(lib.dmafs_buffer_get_length, length)
        return int(length[0])

    @length.setter
    def length(self, length: int) -> None:
        self._handle.call(lib.dmafs_buffer_set_length, unsigned(length, "length"))

    def announce(self) -> None:
        """Raises the file's generation, which wakes all who wait on it."""
        self._handle.call(lib.dmafs_announce)

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Goes around changes to the memory, so that no load gives a part of them.

        It waits for no reader, and its end is announced.
        """
        begin, end = _Once(lib.dmafs_begin_update), _Once(lib.dmafs_end_update)

        def finish() -> None:
            if begin.statuses == [0] and not self._handle.closed:
                self._handle.call(end)

        # If Ctrl-C cuts the first finish() short, the second keeps loads from waiting for ever.
        try:
            try:
                self._handle.call(begin)
                yield
            finally:
                if moved := self._moved():
                    self.withdraw()
                    raise BufferError(f"{self.name} is withdrawn, because {moved[0]} was given "
                                      "other memory. Change tensors in place, or expose them again")
                finish()
        finally:
            finish()


@dataclass(frozen=True)
class Event:
    """All that writers have done to a buffer since its last event."""

    buffer: Buffer
    written: bool
    synced: bool
    closed: bool


class Server:
    """Makes this program a peer, until close() or its exit. The options are libdmafs's."""

    def __init__(self, **options: Option) -> None:
        self._handle = Handle("the server", "dmafs_server", lib.dmafs_server_stop, uses_memory=True)
        self._handle.create(lib.dmafs_server_start, encode_options(options))
        self._handle.call(self._learn_address)
        self._buffers: dict[int, Buffer] = {}  # by the context that their events carry
        self._contexts = itertools.count(1)

    def _learn_address(self, server: Pointer) -> None:
        self.address: str = ffi.string(lib.dmafs_server_address(server)).decode()

    def __repr__(self) -> str:
        return f"<dmafs.Server {self.address}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Withdraws every buffer, and stops."""
        self._handle.close()

    def expose(self, name: str, buffer: BytesLike, *, writable: bool = False,
               resizable: bool = False, write_events: bool = False) -> Buffer:
        """Shows any contiguous buffer as a file, with no copy."""
        flags = ((lib.DMAFS_WRITABLE if writable else 0) | (lib.DMAFS_RESIZABLE if resizable else 0)
                 | (lib.DMAFS_WRITE_EVENTS if write_events else 0))
        return self._expose(name, [buffer], flags, ExitStack())

    def expose_array(self, name: str, array: "NDArray[Any]") -> Buffer:
        """Shows an array as a read-only file in NumPy's format, with no copy."""
        from . import _npy

        return self._expose(name, _npy.pieces(array), 0, ExitStack())

    def expose_tensors(self, name: str, tensors: Mapping[str, Any], *,
                       metadata: Mapping[str, str] | None = None) -> Buffer:
        """Shows torch tensors or NumPy arrays as one read-only safetensors file, with no copy."""
        from . import _safetensors, _tensors

        tensors = dict(tensors)
        pieces = _safetensors.pieces(tensors, metadata)
        return self._expose(name, pieces, 0, _tensors.hold(tensors), _tensors.watch(tensors))

    def _expose(self, name: str, buffers: Sequence[BytesLike], flags: int, holds: ExitStack,
                moved: Callable[[], list[str]] = list) -> Buffer:
        context = next(self._contexts)
        handle = Handle(f"the buffer {name}", "dmafs_buffer", lib.dmafs_withdraw, self._handle)
        with holds:
            pieces = [holds.enter_context(_pinned(buffer, bool(flags & lib.DMAFS_WRITABLE)))
                      for buffer in buffers]
            arguments = encode(name), iovecs(pieces), len(pieces), flags, tag(context)
            handle.resources.push(holds.pop_all())
        buffer = self._buffers[context] = Buffer(name, handle, moved)
        handle.resources.callback(self._buffers.pop, context)
        handle.create(lib.dmafs_expose_pieces, *arguments)
        return buffer

    def next_event(self, timeout: float | None = None) -> Event | None:
        """Waits for what a writer does, or gives None after the timeout."""
        limit, start = milliseconds(timeout), monotonic()
        while not (event := self._take_event()):
            left = _POLL_MILLISECONDS if limit < 0 else limit - (monotonic() - start) * 1000
            if left <= 0:
                break
            self._handle.call(_poll_events, min(left, _POLL_MILLISECONDS))
        return event

    async def next_event_async(self) -> Event:
        while not (event := self._take_event()):
            ready = asyncio.Event()
            with closing(Watch(self._handle, lib.dmafs_server_event_fd, ready.set)):
                await ready.wait()
        return event

    def _take_event(self) -> Event | None:
        event = sized("dmafs_event")
        while True:
            try:
                self._handle.call(lib.dmafs_server_take_event, event)
            except BlockingIOError:
                return None
            # Another thread may have withdrawn it since.
            if buffer := self._buffers.get(tag_number(event.context)):
                return Event(buffer, written=bool(event.events & lib.DMAFS_EVENT_WRITTEN),
                             synced=bool(event.events & lib.DMAFS_EVENT_SYNCED),
                             closed=bool(event.events & lib.DMAFS_EVENT_CLOSED))


@contextmanager
def _pinned(buffer: BytesLike, writable: bool) -> Iterator[Pointer]:
    """Inside the block, the memory cannot be freed."""
    # An array ignores its exports in resize(refcheck=False), but not a weak reference.
    owner, guards = buffer.obj if isinstance(buffer, memoryview) else buffer, []
    while "numpy" in sys.modules and isinstance(owner, sys.modules["numpy"].ndarray):
        guards.append(weakref.ref(owner))
        owner = owner.base
    with ExitStack() as stack:
        if guards and owner is not None:
            from . import _tensors

            # An array over a tensor's or a mapping's memory does not keep that in its place.
            stack.enter_context(_tensors.hold({"": owner}))
            with suppress(TypeError):
                stack.enter_context(memoryview(owner))
        yield stack.enter_context(ffi.from_buffer(buffer, require_writable=writable))


def _poll_events(server: Pointer, timeout: float) -> None:
    fd, poll = ffi.new("int *"), select.poll()
    check(lib.dmafs_server_event_fd(server, fd))
    poll.register(fd[0], select.POLLIN)
    poll.poll(timeout)
