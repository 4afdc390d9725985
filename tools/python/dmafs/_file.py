"""An open file of a peer."""

import errno
import io
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._connection import Dialer
from ._handle import Handle
from ._library import (
    BytesLike,
    Pointer,
    encode,
    ffi,
    iovecs,
    less_umask,
    lib,
    milliseconds,
    sized,
    unsigned,
)

_CREATION = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "x": os.O_CREAT | os.O_EXCL, "a": os.O_CREAT}
_PIECE, _SIZE = ffi.typeof("struct iovec *"), ffi.typeof("size_t *")


def stat_result(attributes: Pointer) -> os.stat_result:
    times = {name: getattr(attributes, name) for name in ("atime", "mtime", "ctime")}
    more = {"st_blocks": attributes.reserved // 512, "st_rdev": attributes.device}
    for name, time in times.items():
        more[f"st_{name}"] = time.seconds + time.nanoseconds / 1e9
        more[f"st_{name}_ns"] = time.seconds * 10**9 + time.nanoseconds
    uid = os.getuid() if attributes.uid == lib.DMAFS_NO_OWNER else attributes.uid
    gid = os.getgid() if attributes.gid == lib.DMAFS_NO_OWNER else attributes.gid
    return os.stat_result((attributes.mode, attributes.node, 0, attributes.links, uid, gid,
                           attributes.length, *(time.seconds for time in times.values())), more)


def as_bytes(size: int, fill: Callable[[memoryview], int]) -> bytes:
    """The bytes that `fill` stores and counts. BytesIO hands them over with no copy."""
    data = io.BytesIO(bytes(size))
    with data.getbuffer() as view:
        count = fill(view)
    return data.getvalue()[:count]


class File(io.RawIOBase):
    """What Peer.open() gives. Reads are short only at the end, and writes are never short."""

    def __init__(self, dialer: Dialer, name: str, mode: str) -> None:
        self._handle: Handle | None = None
        kind = mode.replace("b", "", 1).replace("+", "", 1)
        if kind not in _CREATION:
            raise ValueError(f"the mode must be r, w, x or a, with + or b or both, not {mode!r}")
        self.name = name
        self.mode = kind + ("b+" if "+" in mode else "b")
        self._dialer = dialer
        self._access = os.O_RDWR if "+" in mode else os.O_RDONLY if kind == "r" else os.O_WRONLY
        self._handle, opened = self._open(_CREATION[kind])
        self._node: int = opened.node
        self._position: int = opened.length if kind == "a" else 0

    def _open(self, creation: int) -> tuple[Handle, Pointer]:
        path, permissions = encode(self.name), less_umask(0o666) if creation else 0
        handle = Handle(f"the file {self.name}", "dmafs_file", lib.dmafs_close,
                        self._dialer.connection().peer)
        handle.create(lib.dmafs_open, path, self._access | creation, permissions)
        attributes = sized("dmafs_attributes")
        try:
            handle.call(lib.dmafs_file_stat, attributes)
        except BaseException:
            handle.close()
            raise
        return handle, attributes

    def _opened(self) -> Handle:
        """After a fork, and where it was unpickled, the file is opened again."""
        if self._handle and not self._handle.inherited:
            return self._handle
        if self.closed:
            raise ValueError(f"the file {self.name} is closed")
        handle, opened = self._open(0)
        if opened.node != self._node:
            handle.close()
            raise OSError(errno.ESTALE, f"{self.name} was replaced after it was first opened")
        self._handle = handle
        return handle

    def __getstate__(self) -> dict[str, object]:
        self._opened().call(lambda _: None)
        return vars(self) | {"_handle": None}

    def __reduce_ex__(self, _protocol: object) -> tuple[object, ...]:
        return File.__new__, (File,), self.__getstate__()

    def __repr__(self) -> str:
        return f"<dmafs.File {self.name!r} of {self._dialer.address}, mode {self.mode!r}>"

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._handle:
                self._handle.close()

    def readable(self) -> bool:
        return self._access != os.O_WRONLY

    def writable(self) -> bool:
        return self._access != os.O_RDONLY

    def seekable(self) -> bool:
        return True

    def stat(self) -> os.stat_result:
        attributes = sized("dmafs_attributes")
        self._opened().call(lib.dmafs_file_stat, attributes)
        return stat_result(attributes)

    def _length(self) -> int:
        length = ffi.new("uint64_t *")
        self._opened().call(lib.dmafs_file_get_length, length)
        return int(length[0])

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if self.closed:
            raise ValueError(f"the file {self.name} is closed")
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += self._length()
        elif whence != os.SEEK_SET:
            raise ValueError(f"whence must be SEEK_SET, SEEK_CUR or SEEK_END, not {whence}")
        if operator.index(offset) < 0:
            raise OSError(errno.EINVAL, f"cannot seek to before the start of {self.name}")
        self._position = operator.index(offset)
        return self._position

    def truncate(self, size: int | None = None, /) -> int:
        size = self._position if size is None else unsigned(size, "size")
        self._opened().call(lib.dmafs_file_set_length, size)
        return size

    def sync(self) -> None:
        """As fsync: tells the owner, and those who wait."""
        self._opened().call(lib.dmafs_sync)

    def readinto_at(self, buffer: BytesLike, offset: int) -> int:
        """Reads straight into `buffer`, and leaves the position alone."""
        size = ffi.new(_SIZE)
        with ffi.from_buffer(buffer, require_writable=True) as memory:
            self._opened().call(lib.dmafs_read, ffi.new(_PIECE, (memory, len(memory))), 1,
                                unsigned(offset, "offset"), size)
        return int(size[0])

    def readinto(self, buffer: BytesLike, /) -> int:
        size = self.readinto_at(buffer, self._position)
        self._position += size
        return size

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return self.readall()
        return as_bytes(size, self.readinto)

    def readall(self) -> bytes:
        return self.read(max(self._length() - self._position, 0))

    def write_at(self, data: BytesLike, offset: int) -> int:
        """Writes all of `data`, and leaves the position alone."""
        size, done = ffi.new(_SIZE), 0
        with ffi.from_buffer(data) as memory:
            # After a short write, the next one tells why.
            while done < len(memory):
                rest = ffi.new(_PIECE, (memory + done, len(memory) - done))
                self._opened().call(lib.dmafs_write, rest, 1, unsigned(offset, "offset") + done,
                                    size)
                done += self._progress(size[0])
        return done

    def _append(self, data: BytesLike) -> int:
        size, offset, done = ffi.new(_SIZE), ffi.new("uint64_t *"), 0
        with ffi.from_buffer(data) as memory:
            while done < len(memory):
                rest = ffi.new(_PIECE, (memory + done, len(memory) - done))
                self._opened().call(lib.dmafs_append, rest, 1, offset, size)
                done += self._progress(size[0])
                self._position = offset[0] + size[0]
        return done

    def _progress(self, written: int) -> int:
        if not written:
            raise OSError(errno.ENOSPC, f"{self.name} takes no more")
        return written

    def write(self, data: BytesLike, /) -> int:
        if self.mode[0] == "a":
            return self._append(data)
        size = self.write_at(data, self._position)
        self._position += size
        return size

    def wait(self, after: int = 0, timeout: float | None = None) -> int | None:
        """The file's generation once that is above `after`, or None after the timeout."""
        generation = ffi.new("uint64_t *", unsigned(after, "generation"))
        try:
            self._opened().call(lib.dmafs_wait, milliseconds(timeout), generation)
        except BlockingIOError:
            return None
        return int(generation[0])

    @contextmanager
    def locked(self, offset: int = 0, size: int = 0, *, shared: bool = False,
               timeout: float | None = None) -> Iterator[None]:
        """Holds a lock as fcntl's F_OFD_SETLKW takes it, or raises TimeoutError."""
        handle, kind = self._opened(), lib.DMAFS_LOCK_SHARED if shared else lib.DMAFS_LOCK_EXCLUSIVE
        arguments = kind, unsigned(offset, "offset"), unsigned(size, "size"), milliseconds(timeout)
        # A wait that a signal ends may have been granted all the same.
        refused = False
        try:
            try:
                handle.call(lib.dmafs_lock, *arguments)
            except BlockingIOError as error:
                refused = True
                raise TimeoutError(errno.ETIMEDOUT, error.strerror) from None
            yield
        finally:
            if not (refused or handle.closed or handle.inherited):
                handle.call(lib.dmafs_lock, lib.DMAFS_UNLOCK, offset, size, -1)

    async def _run(self, start: Callable[[Pointer, Pointer, Pointer], int], memory: Pointer) -> int:
        return await self._dialer.connection().loop_queue().run(self._opened(), start, memory)

    async def readinto_at_async(self, buffer: BytesLike, offset: int) -> int:
        memory = ffi.from_buffer(buffer, require_writable=True)
        unsigned(offset, "offset")
        return await self._run(lambda queue, file, tag: lib.dmafs_queue_read(
            queue, file, iovecs([memory]), 1, offset, tag), memory)

    async def write_at_async(self, data: BytesLike, offset: int) -> int:
        memory, done = ffi.from_buffer(data), 0
        unsigned(offset, "offset")

        def start(queue: Pointer, file: Pointer, tag: Pointer) -> int:
            rest = ffi.new(_PIECE, (memory + done, len(memory) - done))
            return int(lib.dmafs_queue_write(queue, file, rest, 1, offset + done, tag))

        while done < len(memory):
            done += self._progress(await self._run(start, memory))
        return done

    async def wait_async(self, after: int = 0) -> int:
        generation = ffi.new("uint64_t *", unsigned(after, "generation"))
        await self._run(lambda queue, file, tag: lib.dmafs_queue_wait(queue, file, generation, tag),
                        generation)
        return int(generation[0])
