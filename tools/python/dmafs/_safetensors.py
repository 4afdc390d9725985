"""The safetensors format: 8 bytes of length, a JSON header, and the tensors with no gaps."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from . import _arrays, _tensors
from ._file import File
from ._library import BytesLike
from ._stable import Plan, load_stable

_METADATA = "__metadata__"
_HEADER_MAX = 100_000_000  # as in the safetensors package
# The format's name for each type, with the frameworks' name and its size.
_TYPES = {
    "BOOL": ("bool", 1), "C64": ("complex64", 8), "BF16": ("bfloat16", 2),
    "F8_E4M3": ("float8_e4m3fn", 1), "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "F8_E5M2": ("float8_e5m2", 1), "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1),
    **{f"F{bits}": (f"float{bits}", bits // 8) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
}
_CODES = {name: code for code, (name, _) in _TYPES.items()}


class _Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int  # in the file
    end: int


def pieces(tensors: Mapping[str, Any], metadata: Mapping[str, str] | None) -> list[BytesLike]:
    header: dict[str, object] = {}
    if metadata is not None:
        if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
            raise TypeError("the metadata must map strings to strings")
        header[_METADATA] = dict(metadata)
    memories = {name: _tensors.memory(name, tensor) for name, tensor in tensors.items()}
    codes = {name: _code(name, tensor) for name, tensor in tensors.items()}
    # With the widest types first, each tensor is aligned for a reader that maps the file.
    names, offset = sorted(tensors, key=lambda name: -_TYPES[codes[name]][1]), 0
    for name in names:
        header[name] = {"dtype": codes[name], "shape": list(tensors[name].shape),
                        "data_offsets": [offset, offset + len(memories[name])]}
        offset += len(memories[name])
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little") + text, *(memories[name] for name in names)]


def _code(name: object, tensor: Any) -> str:
    if not isinstance(name, str) or name == _METADATA:
        raise TypeError(f"{name!r} cannot be the name of a tensor")
    if (dtype := _tensors.type_name(tensor)) not in _CODES:
        raise TypeError(f"{name} is of {dtype}, which safetensors does not have")
    return _CODES[dtype]


def _parse_entry(fields: Any, base: int) -> _Entry:
    if fields["dtype"] not in _TYPES:
        raise ValueError(f"the type {fields['dtype']} is unknown")
    dtype, item_size = _TYPES[fields["dtype"]]
    shape, (start, end) = tuple(fields["shape"]), fields["data_offsets"]
    if {type(start), type(end)} != {int} or end - start != _arrays.checked_size(shape, item_size):
        raise ValueError("a tensor's offsets do not fit its shape")
    return _Entry(dtype, shape, base + start, base + end)


def _parse_header(file: File) -> dict[str, _Entry]:
    length, size = file.stat().st_size, int.from_bytes(file.read(8), "little")
    if size > min(_HEADER_MAX, length - 8):
        raise ValueError("its header would be too long")
    position = 8 + size
    entries = {name: _parse_entry(fields, position)
               for name, fields in json.loads(file.read(size).decode()).items()
               if name != _METADATA}
    # Tensors that overlap could ask for any multiple of the file's length in memory.
    for start, end in sorted((entry.start, entry.end) for entry in entries.values()):
        if start != position:
            raise ValueError("its tensors overlap, or leave a gap")
        position = end
    if position > length:
        raise ValueError("it is shorter than its header says")
    return entries


def _read_header(file: File) -> dict[str, _Entry]:
    try:
        return _parse_header(file)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{file.name} cannot be read as safetensors: {error!r:.200}") from error


def _plan(path: str, into: dict[str, Any] | None, framework: str,
          entries: dict[str, _Entry]) -> Plan[dict[str, Any]]:
    is_new = into is None
    if into is None:
        into = {name: _tensors.empty(framework, entry.shape, entry.dtype)
                for name, entry in entries.items()}
    targets = []
    for name, tensor in into.items():
        if name not in entries:
            raise KeyError(f"{path} has no tensor {name}")
        (dtype, shape, start, _), memory = entries[name], _tensors.memory(name, tensor)
        if (_tensors.type_name(tensor), tuple(tensor.shape)) != (dtype, shape):
            raise ValueError(f"{name} is {dtype} {shape} in {path}, "
                             f"not {_tensors.type_name(tensor)} {tuple(tensor.shape)}")
        targets.append((start, memory))
    return Plan(into, targets, is_new=is_new)


def load(file: File, into: Mapping[str, Any] | None, framework: str,
         timeout: float | None) -> dict[str, Any]:
    if framework not in ("torch", "numpy"):
        raise ValueError(f"the framework must be 'torch' or 'numpy', not {framework!r}")
    into = None if into is None else dict(into)
    return load_stable(file, _read_header, partial(_plan, file.name, into, framework), timeout)
