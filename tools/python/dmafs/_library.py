"""libdmafs, and the conversion of arguments and errors."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ._declarations import ffi as ffi  # noqa: PLC0414

Pointer: TypeAlias = Any
# Whatever has the buffer protocol. Before Python 3.12 no type says that of a NumPy array.
BytesLike: TypeAlias = Any
PathLike: TypeAlias = str | os.PathLike[str]
Option: TypeAlias = PathLike | float | None

lib = ffi.dlopen(str(Path(__file__).with_name("lib") / "libdmafs.so.0"))

VERSION: str = ffi.string(lib.dmafs_version()).decode()
_MILLISECONDS_MAX = 2**31 - 1


def last_error(status: int) -> OSError:
    """What the call that has just given `status` on this thread should raise."""
    return OSError(-status, ffi.string(lib.dmafs_last_error()).decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise last_error(status)


def encode(text: PathLike) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null byte")
    return encoded


def encode_options(options: Mapping[str, Option]) -> bytes:
    settings = []
    for name, value in options.items():
        if value is None:
            continue
        if name == "timeout" and isinstance(value, int | float):
            value = f"{math.ceil(value * 1000)}ms"
        text = encode(str(value) if isinstance(value, int | float) else value)
        if b'"' in text:
            raise ValueError(f"the option {name} cannot hold a double quote")
        settings.append(b'%s="%s"' % (encode(name), text))
    return b",".join(settings)


def milliseconds(timeout: float | None) -> int:
    if timeout is None or timeout * 1000 > _MILLISECONDS_MAX:
        return -1
    if not timeout >= 0:
        raise ValueError(f"the timeout must be None or at least 0, not {timeout}")
    return math.ceil(timeout * 1000)


def unsigned(number: int, name: str) -> int:
    if operator.index(number) < 0:
        raise ValueError(f"the {name} must not be negative, but is {number}")
    return number


def sized(struct: str) -> Pointer:
    """A new one of the structs that begin with their size."""
    return ffi.new(f"struct {struct} *", [ffi.sizeof(f"struct {struct}")])


def iovecs(pieces: Sequence[Pointer]) -> Pointer:
    """Takes results of ffi.from_buffer(), and does not keep them alive."""
    return ffi.new("struct iovec[]", [(piece, len(piece)) for piece in pieces])


def tag(number: int) -> Pointer:
    return ffi.cast("void *", number)


def tag_number(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def outcomes(completions: Pointer, count: int) -> list[tuple[int, int | OSError]]:
    """The tag's number and the size or error, for each that this thread has just reaped."""
    return [(tag_number(done.tag), last_error(done.status) if done.status else done.size)
            for done in completions[0:count]]


def less_umask(mode: int) -> int:
    # os.umask() reads it only by changing it, under the feet of other threads.
    status = Path("/proc/self/status").read_bytes()
    return mode & ~int(status.partition(b"\nUmask:")[2].split()[0], 8)
