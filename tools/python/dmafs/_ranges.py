"""Reads ranges of many files of one peer, with many opens and reads in flight."""

import io
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from ._connection import Connection, reap
from ._handle import Handle
from ._library import Pointer, encode, ffi, iovecs, lib, tag

# A peer limits the files that one client has open.
_IN_FLIGHT = 128


class Range(NamedTuple):
    """`start` and `end` are as in a slice."""

    path: str
    start: int | None
    end: int | None


def _open(queue: Handle, peer: Pointer, paths: Sequence[str],
          files: Pointer) -> dict[str, tuple[Pointer, int] | OSError]:
    """Each path's file and length."""
    opened: dict[str, tuple[Pointer, int] | OSError] = {}
    for index, path in enumerate(paths):
        try:
            queue.call(lib.dmafs_queue_open, peer, encode(path), os.O_RDONLY, 0, files + index,
                       tag(index))
        except OSError as error:
            opened[path] = error
    for index, length in reap(queue, len(paths) - len(opened)):
        opened[paths[index]] = length if isinstance(length, OSError) else (files[index], length)
    return opened


def _close(files: Pointer) -> None:
    # Nothing was written, so a failure to close loses nothing.
    for file in filter(None, files):
        lib.dmafs_close(file)


def _read_batch(connection: Connection, peer: Pointer,
                ranges: Sequence[Range]) -> list[bytes | OSError]:
    paths = list(dict.fromkeys(each.path for each in ranges))
    files = ffi.new("struct dmafs_file *[]", len(paths))
    memory: dict[int, io.BytesIO] = {}  # which hands its bytes over with no copy
    results: dict[int, bytes | OSError] = {}
    with ExitStack() as stack:
        stack.callback(_close, files)
        queue = stack.enter_context(closing(connection.new_queue()))
        queue.resources.callback(memory.clear)
        opened = _open(queue, peer, paths, files)
        for index, (path, start, end) in enumerate(ranges):
            if isinstance(found := opened[path], OSError):
                results[index] = found
                continue
            file, length = found
            span = range(length)[start:end]
            memory[index] = io.BytesIO(bytes(len(span)))
            queue.call(lib.dmafs_queue_read, file,
                       iovecs([ffi.from_buffer(memory[index].getbuffer())]), 1, span.start,
                       tag(index))
        for index, size in reap(queue, len(memory)):
            results[index] = size if isinstance(size, OSError) else memory[index].getvalue()[:size]
    return [results[index] for index in range(len(ranges))]


def read_ranges(connection: Connection, ranges: Sequence[Range]) -> list[bytes | OSError]:
    results: list[bytes | OSError] = []
    for first in range(0, len(ranges), _IN_FLIGHT):
        connection.peer.call(
            lambda peer, batch: results.extend(_read_batch(connection, peer, batch)),
            ranges[first:first + _IN_FLIGHT])
    return results
