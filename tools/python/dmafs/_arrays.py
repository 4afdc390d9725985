"""The memory of NumPy arrays."""

import math
from typing import Any

import numpy
from numpy.typing import NDArray

from ._library import BytesLike

_DIMENSIONS_MAX = 64
_SIZE_LIMIT = 2**63


def memory(name: str, array: NDArray[Any], *, any_order: bool = False) -> BytesLike:
    """The array's own bytes, which the result keeps alive."""
    if not isinstance(array, numpy.ndarray) or isinstance(array, numpy.ma.MaskedArray):
        raise TypeError(f"{name} is a {type(array).__name__}, not a plain array")
    if array.dtype.hasobject:
        raise TypeError(f"{name} holds pointers, not its values")
    if not (array.flags.c_contiguous or (any_order and array.flags.f_contiguous)):
        raise ValueError(f"{name} is not contiguous. numpy.ascontiguousarray() makes a copy")
    if not array.nbytes:
        return bytearray()
    return numpy.asarray(array).reshape(-1, order="A").view(numpy.uint8)


def checked_size(shape: tuple[Any, ...], item_size: int) -> int:
    """The bytes of an array whose shape a file has given."""
    if len(shape) > _DIMENSIONS_MAX or not all(
            type(count) is int and 0 <= count < _SIZE_LIMIT for count in shape):
        raise ValueError("a shape is no short list of whole numbers")
    # Even an empty array has strides.
    if math.prod(filter(None, shape)) * max(item_size, 1) >= _SIZE_LIMIT:
        raise ValueError("a shape is too large")
    return int(math.prod(shape)) * item_size
