"""The calls that look at a scene, each held against its window."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from mmap import PAGESIZE
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, S_IMODE

from clients import Mount
from model import FOLDERS, RECENT, expect, is_mixture

XATTR = "user.version"
PIECES = (4096, 32768, 131072)
PIECES_IN_A_ROW = 6
SKEW_MAX = 1000  # Nanoseconds: see "Caching" in docs/files.md.


@dataclass
class OpenFile:
    file: object
    keys: set  # The nodes that it may be.
    piece: int
    offset: int = 0


class Reader:
    """One client's look at one name. Finding a node and asking it are two steps, so each may see
    another version of the window."""

    def __init__(self, scene, client, name, chance):
        self._scene = scene
        self._client = client
        self._name = name
        self._chance = chance

    def looks(self):
        """The methods that apply, in random order."""
        looks = []
        if self._name not in FOLDERS:
            looks += [self._new_file, self._held_bytes, self._held_status]
        if isinstance(self._client, Mount):
            looks += [self._stat, self._readlink, self._list]
            looks += [] if self._client.released else [self._getxattr]
        return self._chance.sample(looks, len(looks))

    def _expect(self, what, result, allowed, window):
        expect(f"{what} of {self._scene.path(self._name)} through {self._client.name}", result,
               allowed, window)

    def _expect_success(self, what, result, window):
        self._expect(what, result if isinstance(result, str) else "there", {"there"}, window)

    @contextmanager
    def _held(self, name, make):
        """What an earlier look has opened, but now and then a new one. A failure drops it."""
        table, key = self._scene.held, (self._client, name)
        if not (held := table.get(key)) or self._chance.random() < 0.02:
            table[key] = held = make()
        try:
            yield held
        except OSError:
            table[key] = None
            raise

    def _in_folder(self, folder, call):
        """Calls with a path of the folder. Half the time, that leads through an open descriptor,
        which is the second argument."""
        path = self._scene.path(folder)
        if self._chance.random() < 0.5:
            return self._scene.observe(call, self._client.path(path), None)
        with self._held(folder, lambda: self._client.open(path, os.O_RDONLY)) as held:
            return self._scene.observe(call, held.path, held)

    def _by_name(self, call):
        """Gives the result, the window, and the keys that the name had there, with None for none."""
        folder, name = os.path.split(self._name)
        return self._found(*self._in_folder(folder, lambda path, _: call(f"{path}/{name}")))

    def _found(self, result, window):
        return result, window, {version.names.get(self._name) for version in window}

    def _check_answer(self, what, answer, result, window, keys):
        allowed = {answer(node) for node in nodes(window, keys)}
        self._expect(what, result, allowed | ({"ENOENT"} if None in keys else set()), window)

    def _check_status(self, status, window, keys):
        self._expect_success("the status", status, window)
        possible = nodes(window, keys)
        self._expect("the type", S_IFMT(status.st_mode), {node.kind for node in possible}, window)
        self._expect("the mode", S_IMODE(status.st_mode), {node.mode for node in possible}, window)
        self._expect("the mtime", min(without_skew(status.st_mtime_ns), RECENT),
                     {mtime for node in possible for mtime in node.mtimes}, window)
        self._expect("the link count", status.st_nlink, {
            version.links(key) for version in window for key in keys & version.nodes.keys()}, window)
        if S_IFMT(status.st_mode) != S_IFDIR:
            self._expect("the size", status.st_size, sizes(possible), window)

    def _stat(self):
        status, window, keys = self._by_name(os.lstat)
        self._check_answer("the lookup", lambda _: "found",
                           status if isinstance(status, str) else "found", window, keys)
        if not isinstance(status, str):
            self._check_status(status, window, keys)

    def _readlink(self):
        self._check_answer("the target", lambda node: node.data if node.kind == S_IFLNK else "EINVAL",
                           *self._by_name(lambda path: os.readlink(path.encode())))

    def _getxattr(self):
        self._check_answer("the xattr", lambda node: node.xattr or "ENODATA", *self._by_name(
            lambda path: os.getxattr(path, XATTR, follow_symlinks=False)))

    def _list(self):
        folder = self._name if self._name in FOLDERS else os.path.dirname(self._name)
        listed, window = self._in_folder(
            folder, lambda path, held: held.listing() if held else os.listdir(path))
        self._expect_success("the listing", listed, window)
        listings = [version.listing(folder) for version in window]
        for name in set(listed).union(*listings):
            self._expect(f"whether {name} is in the listing", name in listed,
                         {name in listing for listing in listings}, window)

    def _open(self):
        """Gives None unless it is sure to be a regular file."""
        direct = isinstance(self._client, Mount) and self._chance.random() < 0.1
        file, window, keys = self._found(*self._scene.observe(
            self._client.open, self._scene.path(self._name), os.O_RDONLY | direct * os.O_DIRECT))
        of_directory = "EINVAL" if direct else "open" if isinstance(self._client, Mount) else "EISDIR"
        answers = {S_IFREG: "open", S_IFLNK: "ELOOP", S_IFDIR: of_directory}
        self._check_answer("the open", lambda node: answers[node.kind],
                           file if isinstance(file, str) else "open", window, keys)
        if isinstance(file, str) or any(node.kind == S_IFDIR for node in nodes(window, keys)):
            return None
        return OpenFile(file, keys, self._chance.choice(PIECES))

    def _new_file(self):
        if opened := self._open():
            self._read(opened)
            self._fstat(opened)

    def _held_bytes(self):
        with self._held(self._name, self._open) as opened:
            if opened:
                self._read(opened)

    def _held_status(self):
        with self._held(self._name, self._open) as opened:
            if opened:
                self._fstat(opened)

    def _read(self, opened):
        for _ in range(PIECES_IN_A_ROW):
            if not self._read_on(opened):
                break

    def _fstat(self, opened):
        if isinstance(self._client, Mount):
            self._check_status(*self._scene.observe(os.fstat, opened.file.number), opened.keys)
        else:
            size, window = self._scene.observe(opened.file.length)
            self._expect("the size", size, sizes(nodes(window, opened.keys)), window)

    def _cut_here(self, window, keys):
        """As on tmpfs, a read that meets a truncate on its own mount may find zeros past the end."""
        return [after.nodes[key] for before, after in pairwise(window)
                for key in keys & before.nodes.keys()
                if after.title.endswith(f" through {self._client.name}")
                and len(after.nodes[key].data) < len(before.nodes[key].data)]

    def _read_on(self, opened):
        """Reads the next piece. At the end of the file it rewinds, and gives False."""
        start, size = opened.offset, opened.piece
        data, window = self._scene.observe(opened.file.read, size, start)
        self._expect_success("a read", data, window)
        sources = {node.data[start:start + size] for node in nodes(window, opened.keys)}
        lengths = range(min(map(len, sources)), max(map(len, sources)) + 1)
        if len(data) < lengths.start:
            # The kernel gives the pages that it has before the error of a daemon that has died.
            opened.file.read(size, start + len(data))
        self._expect(f"the length of a read at {start}", len(data), lengths, window)
        sources |= {node.data[start:start + size].ljust(size, b"\0")
                    for node in self._cut_here(window, opened.keys)}
        self._expect(f"the data at {start}", "right" if is_mixture(data, sources) else "wrong",
                     {"right"}, window)
        opened.offset = start + size if len(data) == size else 0
        return opened.offset > 0


def without_skew(mtime):
    """The times that are set are whole seconds, and a mount may add up to SKEW_MAX."""
    return mtime - mtime % 10**9 if mtime % 10**9 <= SKEW_MAX else mtime


def sizes(possible):
    """A write that passes through the kernel's cache raises the size page by page, as on tmpfs."""
    exact = {len(node.data) for node in possible}
    return exact | set(range(min(exact) // PAGESIZE * PAGESIZE + PAGESIZE, max(exact), PAGESIZE))


def nodes(window, keys):
    return [version.nodes[key] for version in window for key in keys & version.nodes.keys()]
