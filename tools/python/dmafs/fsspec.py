"""The fsspec filesystem for dmafs://HOST[:PORT]/PATH. fsspec finds it by its entry point."""

import errno
import io
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from glob import has_magic
from os import stat_result
from typing import Any

from fsspec import AbstractFileSystem  # type: ignore[import-not-found]

from ._connection import Dialer
from ._file import File
from ._library import encode_options
from ._peer import Peer
from ._ranges import Range, read_ranges

__all__ = ["DmafsFileSystem"]

# What fsspec and its users give to any filesystem. The other options are those of connect().
_GENERAL_OPTIONS = {"asynchronous", "loop", "use_listings_cache", "listings_expiry_time",
                    "max_paths"}
_ABSENT = (FileNotFoundError, NotADirectoryError)
_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}
# By address and options. fsspec makes a filesystem for each thread, and they share these.
_dialers: dict[tuple[str, bytes], Dialer] = {}


class _Reader(io.BufferedReader):
    @property
    def size(self) -> int:
        """fsspec expects it of a file."""
        assert isinstance(self.raw, File)
        return self.raw.stat().st_size


def _describe(name: str, attributes: stat_result) -> dict[str, Any]:
    return {"name": name, "size": attributes.st_size,
            "type": _TYPES.get(stat.S_IFMT(attributes.st_mode), "other"),
            "islink": stat.S_ISLNK(attributes.st_mode), "mode": attributes.st_mode,
            "ino": attributes.st_ino, "mtime": attributes.st_mtime}


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, _ABSENT):
        raise error


class DmafsFileSystem(AbstractFileSystem):  # type: ignore[misc]  # fsspec has no types.
    """One filesystem for all peers: a path begins with the peer's address."""

    protocol = "dmafs"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._options = encode_options(
            {name: value for name, value in options.items() if name not in _GENERAL_OPTIONS})

    def _locate(self, url: str) -> tuple[Dialer, str]:
        address, _, path = self._strip_protocol(url).partition("/")
        if not address:
            raise ValueError(f"{url!r} names no peer, as dmafs://HOST/PATH does")
        return _dialers.setdefault((address, self._options), Dialer(address, self._options)), path

    def _split(self, url: str) -> tuple[Peer, str]:
        dialer, path = self._locate(url)
        return Peer(dialer), path

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        peer, name = self._split(path)
        return _describe(self._strip_protocol(path), peer.stat(name))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        peer, name = self._split(path)
        try:
            entries = [_describe(f"{self._strip_protocol(path)}/{entry}", attributes)
                       for entry, attributes in sorted(peer.listdir(name).items())]
        except NotADirectoryError:
            entries = [self.info(path)]
        return entries if detail else [entry["name"] for entry in entries]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    # fsspec's own four take any error for a missing file, and so a dead peer for an empty one.

    def _type(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except _ABSENT:
            return None

    def exists(self, path: str, **_: Any) -> bool:
        return self._type(path) is not None

    def isdir(self, path: str) -> bool:
        return self._type(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type(path) == "file"

    def walk(self, path: str, maxdepth: int | None = None, topdown: bool = True,
             on_error: Any = _raise_unless_absent, **options: Any) -> Iterator[Any]:
        yield from super().walk(path, maxdepth, topdown, on_error, **options)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        peer, name = self._split(path)
        if not name:
            peer.stat(name)
            raise FileExistsError(errno.EEXIST, f"{path} is the top of a peer")
        try:
            peer.mkdir(name)
        except FileNotFoundError:
            if not create_parents:
                raise
            self._make_parents(path)
            peer.mkdir(name)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        try:
            self.mkdir(path)
        except OSError as error:
            # A peer that may make no directory says that first.
            refused = error.errno in (errno.EEXIST, errno.EACCES, errno.EPERM, errno.EROFS)
            if not (exist_ok and refused and self.isdir(path)):
                raise

    def _make_parents(self, path: str) -> None:
        self.makedirs(self._parent(path), exist_ok=True)

    def rmdir(self, path: str) -> None:
        peer, name = self._split(path)
        peer.rmdir(name)

    def rm_file(self, path: str) -> None:
        peer, name = self._split(path)
        try:
            peer.remove(name)
        except IsADirectoryError:
            peer.rmdir(name)

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None,
           **options: Any) -> None:
        """Moves what copy() would copy. Within a peer, each file is renamed."""
        if (isinstance(path1, str) and isinstance(path2, str) and maxdepth is None and recursive
                and not has_magic(path1) and not path2.endswith("/") and not self.isdir(path2)
                and self._locate(path1)[0] is self._locate(path2)[0]):
            self._move(path1, path2)
            return
        # fsspec's own mv() looks for the sources again, and so removes some that it has not copied.
        plan: list[tuple[str, str]] = []
        self.copy(path1, path2, recursive, maxdepth, plan=plan, **options)
        directories = {source for source, _ in plan if self.isdir(source)}
        for source, target in plan:
            if source in directories and f"{target}/".startswith(f"{source}/"):
                raise OSError(errno.EINVAL, f"{source} cannot be moved into itself")
        for source, target in plan:
            if source in directories:
                self.makedirs(target, exist_ok=True)
            else:
                self._move(source, target)
        for source in sorted(directories, reverse=True):
            if recursive and not self.ls(source):
                self.rmdir(source)

    def _move(self, source: str, target: str) -> None:
        (dialer, name), (other, new_name) = self._locate(source), self._locate(target)
        if dialer is other:
            self.info(source)
            self._make_parents(target)
            Peer(dialer).rename(name, new_name)
        else:
            self.cp_file(source, target)
            self.rm_file(source)

    def cp_file(self, path1: str, path2: str, plan: list[tuple[str, str]] | None = None,
                **_: Any) -> None:
        if plan is not None:
            plan.append((self._strip_protocol(path1), self._strip_protocol(path2)))
            return
        source = self.info(path1)
        if source["type"] == "directory":
            self.makedirs(path2, exist_ok=True)
            return
        with suppress(*_ABSENT):
            # One peer can have several addresses, so only the attributes tell.
            if self.info(path2) | {"name": source["name"]} == source:
                raise shutil.SameFileError(f"{path1} and {path2} are the same file")
        with self._open(path1, "rb") as reader, self._open(path2, "wb") as writer:
            shutil.copyfileobj(reader, writer, self.blocksize)

    def touch(self, path: str, truncate: bool = True, **_: Any) -> None:
        self._open(path, "wb" if truncate else "ab").close()

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None,
              autocommit: bool = True, cache_options: object = None, **_: Any) -> File | _Reader:
        peer, name = self._split(path)
        if mode == "rb":
            return _Reader(peer.open(name), block_size or io.DEFAULT_BUFFER_SIZE)
        if not autocommit:
            raise NotImplementedError("dmafs has no transactions. Write a new file, and mv() it")
        try:
            return peer.open(name, mode)
        except FileNotFoundError:
            if "r" in mode:
                raise
            self._make_parents(path)
            return peer.open(name, mode)

    def pipe_file(self, path: str, value: Any, mode: str = "overwrite", **options: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb", **options) as file:
            file.write(value)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None,
                 **_: Any) -> bytes:
        [data] = self.cat_ranges([path], start, end)
        if isinstance(data, OSError):
            raise data
        return data

    def cat_ranges(self, paths: list[str], starts: Any, ends: Any, max_gap: int | None = None,
                   on_error: str = "return", **_: Any) -> list[bytes | OSError]:
        """Keeps many in flight. Nothing is merged, so `max_gap` does not matter."""
        if not isinstance(paths, list):
            raise TypeError("the paths must be a list")
        starts, ends = (each if isinstance(each, list) else [each] * len(paths)
                        for each in (starts, ends))
        batches: defaultdict[Dialer, dict[int, Range]] = defaultdict(dict)
        for index, (url, start, end) in enumerate(zip(paths, starts, ends, strict=True)):
            dialer, path = self._locate(url)
            batches[dialer][index] = Range(path, start, end)
        found: dict[int, bytes | OSError] = {}
        for dialer, batch in batches.items():
            try:
                found.update(zip(batch, read_ranges(dialer.connection(), list(batch.values()))))
            except OSError as error:
                found.update(dict.fromkeys(batch, error))
        results = [found[index] for index in range(len(paths))]
        for result in results:
            if isinstance(result, OSError) and on_error != "return":
                raise result
        return results

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise",
            start: int | None = None, end: int | None = None, **options: Any) -> Any:
        paths = self.expand_path(path, recursive=recursive, **options)
        if not isinstance(path, list) and paths == [self._strip_protocol(path)]:
            return self.cat_file(paths[0], start, end)
        results = self.cat_ranges(paths, start, end,
                                  on_error="raise" if on_error == "raise" else "return")
        return {name: data for name, data in zip(paths, results)
                if on_error == "return" or not isinstance(data, OSError)}
