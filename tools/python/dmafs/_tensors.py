"""The memory of tensors, be they torch's or NumPy's. Only a load into new ones imports torch."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from threading import RLock
from typing import Any

import numpy

from . import _arrays
from ._library import BytesLike, ffi

# The methods through which share_memory_() and torch.multiprocessing free a storage's memory.
_MOVES = ("_share_fd_cpu_", "_share_filename_cpu_")
_holds: Counter[int] = Counter()  # by the storage's id
_holds_lock = RLock()


def _is_torch(tensor: object) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def type_name(tensor: Any) -> str:
    """Such as "float32", in either framework, and ">f4" for the other byte order."""
    return str(tensor.dtype).removeprefix("torch.")


def empty(framework: str, shape: tuple[int, ...], dtype: str) -> Any:
    if framework == "torch":
        torch = import_module("torch")
        return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    if dtype not in numpy.sctypeDict:
        raise TypeError(f"NumPy has no {dtype}: load it with torch")
    return numpy.empty(shape, dtype)


def memory(name: str, tensor: Any) -> BytesLike:
    """The tensor's own bytes. Those of torch last while it is left alone, or under hold()."""
    if not _is_torch(tensor):
        return _arrays.memory(name, tensor)
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise ValueError(f"{name} is on {tensor.device}, not in the CPU's memory. "
                         ".cpu() makes a copy")
    if type(tensor.detach()) is not torch.Tensor or tensor.is_quantized or tensor.is_nested:
        raise TypeError(f"{name} is not a plain tensor")
    if tensor.layout != torch.strided or not tensor.is_contiguous():
        raise ValueError(f"{name} is not contiguous. .to_dense().contiguous() makes a copy")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{name} is a view that changes signs. .clone() makes a copy")
    if not tensor.numel():
        return bytearray()
    size = tensor.numel() * tensor.element_size()
    end = tensor.storage_offset() * tensor.element_size() + size
    if end > tensor.untyped_storage().nbytes() or not tensor.data_ptr():
        raise ValueError(f"the memory of {name} has been freed")
    return ffi.buffer(ffi.cast("char *", tensor.data_ptr()), size)


def hold(tensors: Mapping[str, Any]) -> ExitStack:
    """Until the result is closed, torch cannot free or move the memory of these tensors."""
    with ExitStack() as holds:
        for tensor in filter(_is_torch, tensors.values()):
            # From numpy() on, torch refuses to resize the storage. Nothing else has that effect.
            if tensor.numel():
                tensor.detach().as_strided([1], [1]).view(sys.modules["torch"].uint8).numpy()
            holds.enter_context(_held(tensor.untyped_storage()))
        return holds.pop_all()


@contextmanager
def _held(storage: Any) -> Iterator[None]:
    # A storage has one Python object for as long as it lives, whichever tensor it is reached by.
    moves = () if storage.is_shared() else _MOVES
    with _holds_lock:
        _holds[id(storage)] += 1
        vars(storage).update(dict.fromkeys(moves, _refuse_move))
    try:
        yield
    finally:
        with _holds_lock:
            _holds[id(storage)] -= 1
            if not _holds[id(storage)]:
                del _holds[id(storage)]
                for method in moves:
                    delattr(storage, method)


def _refuse_move() -> None:
    raise BufferError("dmafs exposes this tensor, so it cannot move to shared memory. "
                      "Call share_memory_() before exposing it")


def watch(tensors: Mapping[str, Any]) -> Callable[[], list[str]]:
    """A function that names the tensors which have other memory or another shape than now."""
    def place(tensor: Any) -> object:
        return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype

    places = [(name, each, place(each)) for name, each in tensors.items() if _is_torch(each)]
    return lambda: [name for name, tensor, before in places if place(tensor) != before]
