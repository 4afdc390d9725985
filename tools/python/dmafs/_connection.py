"""One process's client of one peer."""

import asyncio
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from ._asyncio import LoopQueue
from ._handle import INTERRUPT, Handle
from ._library import Pointer, encode, ffi, lib, outcomes


class Connection:
    """It ends with the last Peer or File that has it."""

    def __init__(self, address: str, options: bytes) -> None:
        name = f"the peer {address}"
        self.client = Handle(name, "dmafs_client", lib.dmafs_client_stop)
        self.client.create(lib.dmafs_client_start, options)
        self.peer = Handle(name, "dmafs_peer", lib.dmafs_disconnect, self.client)
        try:
            self.client.call(lib.dmafs_client_set_interrupt, INTERRUPT, ffi.NULL)
            self.peer.create(lib.dmafs_connect, encode(address))
        except BaseException:
            self.client.close()
            raise
        self._registered: dict[object, object] = {}  # what keeps each such memory alive
        self.client.resources.callback(self._registered.clear)
        self._queues: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, LoopQueue] = (
            weakref.WeakKeyDictionary())
        self.client.close_with(self)

    @contextmanager
    def registered(self, memory: Pointer, owner: object) -> Iterator[None]:
        # This comes first, since Ctrl-C can follow a call that has succeeded.
        self._registered[token := object()] = memory, owner
        try:
            self.client.call(lib.dmafs_register, memory, len(memory))
        except OSError:
            self._registered.pop(token, None)
            raise
        try:
            yield
        finally:
            # If a transfer still uses the memory, this raises, and the memory stays alive.
            if not (self.client.closed or self.client.inherited):
                self.client.call(lib.dmafs_unregister, memory)
                self._registered.pop(token, None)

    def new_queue(self) -> Handle:
        queue = Handle(self.client.name, "dmafs_queue", lib.dmafs_queue_destroy, self.client,
                       uses_memory=True)
        queue.create(lib.dmafs_queue_create)
        return queue

    def loop_queue(self) -> LoopQueue:
        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            self._queues[loop] = LoopQueue(self.new_queue())
        return self._queues[loop]


def reap(queue: Handle, started: int) -> Iterator[tuple[int, int | OSError]]:
    """Waits for that many completions."""
    completions, count = ffi.new("struct dmafs_completion[]", started), ffi.new("size_t *")
    while started:
        queue.call(lib.dmafs_queue_reap, -1, completions, started, count)
        started -= count[0]
        yield from outcomes(completions, count[0])


class Dialer:
    """Gives each process its own connection: after a fork, and where it is unpickled."""

    def __init__(self, address: str, options: bytes) -> None:
        self.address = address
        self._options = options
        self._connections: dict[int, Connection] = {}
        self._closed = False

    def __reduce__(self) -> tuple[object, ...]:
        return Dialer, (self.address, self._options)

    def connection(self) -> Connection:
        if self._closed:
            raise ValueError(f"the peer {self.address} is closed")
        # Of threads that dial at once, one wins. A lock could be held at a fork.
        process = os.getpid()
        return self._connections.get(process) or self._connections.setdefault(
            process, Connection(self.address, self._options))

    def close(self) -> None:
        self._closed = True
        for connection in list(self._connections.values()):
            connection.client.close()
