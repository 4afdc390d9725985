"""NumPy's file format: a magic string, a version, a header, and then an array's own memory."""

import ast
from functools import partial
from typing import Any, NamedTuple

import numpy
from numpy.lib.format import descr_to_dtype, header_data_from_array_1_0
from numpy.typing import NDArray

from . import _arrays
from ._file import File
from ._library import BytesLike
from ._stable import Plan, load_stable

_MAGIC = b"\x93NUMPY"
# By what the file begins with: the width of the header's length, and the header's encoding.
_VERSIONS = {_MAGIC + b"\1\0": (2, "latin1"), _MAGIC + b"\2\0": (4, "latin1"),
             _MAGIC + b"\3\0": (4, "utf8")}
_HEADER_MAX = 0xFFFF
_ALIGNMENT = 64


class _Header(NamedTuple):
    dtype: numpy.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool
    end: int


def pieces(array: NDArray[Any]) -> list[BytesLike]:
    memory = _arrays.memory("the array", array, any_order=True)
    fields = header_data_from_array_1_0(array)
    text, start = ascii(fields).encode(), _MAGIC + b"\1\0"
    text += b" " * (-(len(start) + 2 + len(text) + 1) % _ALIGNMENT) + b"\n"
    if len(text) > _HEADER_MAX or descr_to_dtype(fields["descr"]) != array.dtype:
        raise TypeError(f"the header of NumPy's format cannot describe {array.dtype!s:.200}")
    return [start + len(text).to_bytes(2, "little") + text, memory]


def _parse_header(file: File) -> _Header:
    if (start := file.read(len(_MAGIC) + 2)) not in _VERSIONS:
        raise ValueError(f"it begins with {start!r}")
    width, encoding = _VERSIONS[start]
    if (size := int.from_bytes(file.read(width), "little")) > _HEADER_MAX:
        raise ValueError("its header is too long")
    fields = ast.literal_eval(file.read(size).decode(encoding))
    dtype = descr_to_dtype(fields["descr"])
    shape, fortran = fields["shape"], fields["fortran_order"]
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    if dtype.shape or numpy.empty(0, dtype).dtype != dtype:
        raise ValueError(f"no array is of {dtype}")
    if type(shape) is not tuple or type(fortran) is not bool:
        raise ValueError("its shape or its order is of the wrong type")
    if file.tell() + _arrays.checked_size(shape, dtype.itemsize) > file.stat().st_size:
        raise ValueError("it is shorter than its header says")
    return _Header(dtype, shape, fortran, file.tell())


def _read_header(file: File) -> _Header:
    try:
        return _parse_header(file)
    except OSError:
        raise
    except Exception as error:  # The two parsers raise all kinds.
        raise ValueError(f"{file.name} cannot be read as .npy: {error!r:.200}") from error


def _plan(name: str, into: NDArray[Any] | None, header: _Header) -> Plan[NDArray[Any]]:
    dtype, shape, fortran, offset = header
    is_new = into is None
    if into is None:
        into = numpy.empty(shape, dtype, order="F" if fortran else "C")
    memory = _arrays.memory("`into`", into, any_order=True)
    if (into.shape, into.dtype) != (shape, dtype):
        raise ValueError(f"{name} has {dtype} {shape}, not {into.dtype} {into.shape}")
    if not (into.flags.f_contiguous if fortran else into.flags.c_contiguous):
        raise ValueError(f"{name} is in {'Fortran' if fortran else 'C'} order, and `into` is not")
    return Plan(into, [(offset, memory)], is_new=is_new)


def load(file: File, into: NDArray[Any] | None, timeout: float | None) -> NDArray[Any]:
    return load_stable(file, _read_header, partial(_plan, file.name, into), timeout)
