"""A peer, and the calls on its names."""

import errno
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from ._connection import Dialer
from ._file import File, stat_result
from ._library import (
    BytesLike,
    Option,
    PathLike,
    check,
    encode,
    encode_options,
    ffi,
    less_umask,
    lib,
    sized,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Space(NamedTuple):
    bytes: int
    free_bytes: int
    files: int
    free_files: int


def connect(address: str, **options: Option) -> "Peer":
    """Connects to HOST[:PORT]. The options are provider, domain, lanes, key_file and timeout."""
    dialer = Dialer(address, encode_options(options))
    dialer.connection()
    return Peer(dialer)


class Peer:
    """What connect() gives. Paths start at the peer's top, and lead through no symbolic link."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer

    @property
    def address(self) -> str:
        return self._dialer.address

    def __repr__(self) -> str:
        return f"<dmafs.Peer {self.address}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its files too."""
        self._dialer.close()

    def open(self, path: PathLike, mode: str = "rb") -> File:
        """The mode is as for the built-in open(), but always binary."""
        return File(self._dialer, os.fspath(path), mode)

    def stat(self, path: PathLike) -> os.stat_result:
        """As os.lstat()."""
        attributes = sized("dmafs_attributes")
        self._dialer.connection().peer.call(lib.dmafs_stat, encode(path), attributes)
        return stat_result(attributes)

    def listdir(self, path: PathLike = "") -> dict[str, os.stat_result]:
        """The names in a directory, each with what stat() gives."""
        listing, name = ffi.new("struct dmafs_listing **"), ffi.new("const char **")
        attributes, entries = sized("dmafs_attributes"), {}
        try:
            self._dialer.connection().peer.call(lib.dmafs_list, encode(path),
                                                lib.DMAFS_LIST_ATTRIBUTES, listing)
            while (status := lib.dmafs_listing_next(listing[0], name, attributes)) != -errno.ENOENT:
                check(status)
                entries[os.fsdecode(ffi.string(name[0]))] = stat_result(attributes)
        finally:
            lib.dmafs_listing_free(listing[0])
        return entries

    def mkdir(self, path: PathLike, mode: int = 0o777) -> None:
        self._dialer.connection().peer.call(lib.dmafs_mkdir, encode(path), less_umask(mode))

    def rmdir(self, path: PathLike) -> None:
        self._dialer.connection().peer.call(lib.dmafs_rmdir, encode(path))

    def remove(self, path: PathLike) -> None:
        self._dialer.connection().peer.call(lib.dmafs_unlink, encode(path))

    def rename(self, source: PathLike, target: PathLike) -> None:
        """Replaces the target, in one step."""
        self._dialer.connection().peer.call(lib.dmafs_rename, encode(source), encode(target), 0)

    def space(self) -> Space:
        space = sized("dmafs_space")
        self._dialer.connection().peer.call(lib.dmafs_get_space, space)
        return Space(space.bytes, space.free_bytes, space.files, space.free_files)

    def registered(self, buffer: BytesLike) -> AbstractContextManager[None]:
        """Inside the block, transfers to and from any part of this memory are faster."""
        return self._dialer.connection().registered(ffi.from_buffer(buffer), buffer)

    def load_array(self, path: PathLike, *, into: "NDArray[Any] | None" = None,
                   timeout: float | None = 10) -> "NDArray[Any]":
        """Loads a file in NumPy's format, as it was between two of its owner's updates."""
        from . import _npy

        with self.open(path) as file:
            return _npy.load(file, into, timeout)

    def load_tensors(self, path: PathLike, *, into: Mapping[str, Any] | None = None,
                     framework: Literal["torch", "numpy"] = "torch",
                     timeout: float | None = 10) -> dict[str, Any]:
        """Loads a safetensors file, as it was between two of its owner's updates.

        With `into`, only the tensors that it names are loaded, and `framework` does not matter.
        """
        from . import _safetensors

        with self.open(path) as file:
            return _safetensors.load(file, into, framework, timeout)
