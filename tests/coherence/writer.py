"""The calls that change a scene. Each gives True, or nothing if it does not apply to the names."""

import errno
import os
from stat import S_IFDIR, S_IFLNK, S_IFREG

from clients import Mount
from model import FOLDERS, RECENT, Node, Version
from reader import XATTR

BYTES = ("overwrite", "extend", "append", "truncate")
ATTRIBUTES = ("chmod", "utime", "setxattr")
EVERYTHING = (*BYTES, *ATTRIBUTES, "empty", "create", "mkdir", "symlink", "link", "rename", "remove")
LIBRARY_CAN = ("overwrite", "extend", "truncate", "empty", "create")
RELEASE_CANNOT = ("link", "setxattr")
# So that the kernel does not split a write that raises the length.
LONGEST_APPEND = 6000


def can(client, change):
    if isinstance(client, Mount):
        return not (client.released and change in RELEASE_CANNOT)
    return change in LIBRARY_CAN


class Writer:
    def __init__(self, scene, chance):
        self._scene = scene
        self._chance = chance
        self._count = 0
        self._size = len(scene.acknowledged.node(scene.focus[0]).data)
        self._kept = None, None, None  # A client, a node's key, and that file, open for writing.

    def attempt(self, change, client, name, other):
        self._count += 1
        now = self._scene.acknowledged
        self._client, self._name, self._other = client, name, other
        self._key, self._node = now.names.get(name), now.node(name)
        self._kind = self._node and self._node.kind
        self._next = Version(f"{change} of {name} through {client.name}", now.names, now.nodes)
        return can(client, change) and getattr(self, f"_{change}")()

    def _commit(self, call, *arguments):
        self._scene.change(self._next, call, *arguments)
        return True

    def _path(self, name=None):
        return self._client.path(self._scene.path(name or self._name))

    def _open(self, flags, mode=0):
        return self._client.open(self._scene.path(self._name), flags, mode)

    def _file(self):
        """Mostly it is closed after the change, since nobody can cache while it is open."""
        client, key, file = self._kept
        if (client, key) != (self._client, self._key):
            file = self._open(os.O_RDWR)
        self._kept = (self._client, self._key, file) if self._chance.random() < 0.3 else (None,) * 3
        return file

    def _set_data(self, data):
        self._next.update(self._key, data=data, mtimes=self._node.mtimes | {RECENT})

    def _write(self, file, size, offset, claimed_offset):
        data, old = self._chance.randbytes(size), self._node.data
        self._set_data(old[:offset] + data + old[offset + size:])

        def write():
            if file.write(data, claimed_offset) != size:
                raise OSError(errno.EIO, "a short write")

        return self._commit(write)

    def _overwrite(self):
        if self._kind == S_IFREG and self._node.data:
            start, end = sorted(self._chance.sample(range(len(self._node.data) + 1), 2))
            return self._write(self._file(), end - start, start, start)

    def _extend(self):
        if self._kind == S_IFREG:
            end = len(self._node.data)
            return self._write(self._file(), self._chance.randint(1, LONGEST_APPEND), end, end)

    def _append(self):
        if self._kind == S_IFREG:
            return self._write(self._open(os.O_WRONLY | os.O_APPEND),
                               self._chance.randint(1, LONGEST_APPEND), len(self._node.data), 0)

    def _truncate(self):
        if self._kind == S_IFREG:
            size = self._chance.randint(self._size // 2, self._size)
            self._set_data(self._node.data[:size].ljust(size, b"\0"))
            return self._commit(self._file().truncate, size)

    def _empty(self):
        if self._kind == S_IFREG:
            self._set_data(b"")
            return self._commit(self._open, os.O_WRONLY | os.O_TRUNC)

    def _chmod(self):
        if self._kind in (S_IFREG, S_IFDIR):
            mode = 0o700 | self._count % 0o100
            self._next.update(self._key, mode=mode)
            return self._commit(os.chmod, self._path(), mode)

    def _utime(self):
        if self._kind in (S_IFREG, S_IFDIR):
            self._next.update(self._key, mtimes=frozenset({self._count * 10**9}))
            return self._commit(os.utime, self._path(), (0, self._count))

    def _setxattr(self):
        if self._kind in (S_IFREG, S_IFDIR):
            remove = self._node.xattr and self._chance.random() < 0.3
            value = None if remove else b"%d" % self._count
            self._next.update(self._key, xattr=value)
            if remove:
                return self._commit(os.removexattr, self._path(), XATTR)
            return self._commit(os.setxattr, self._path(), XATTR, value)

    def _create(self):
        if not self._node:
            self._next.add(self._name, Node(S_IFREG, 0o644))
            return self._commit(self._open, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)

    def _mkdir(self):
        if not self._node:
            self._next.add(self._name, Node(S_IFDIR, 0o755))
            return self._commit(os.mkdir, self._path(), 0o755)

    def _symlink(self):
        if not self._node:
            target = b"target%d" % self._count
            self._next.add(self._name, Node(S_IFLNK, 0o777, target))
            return self._commit(os.symlink, target, self._path())

    def _link(self):
        if self._kind == S_IFREG and not self._next.node(self._other):
            self._next.bind(self._other, self._key)
            return self._commit(os.link, self._path(), self._path(self._other))

    def _rename(self):
        replaced = self._next.node(self._other)
        if (self._node and self._name not in FOLDERS
                and self._next.names.get(self._other) != self._key
                and (not replaced or (replaced.kind == S_IFDIR) == (self._kind == S_IFDIR))):
            self._next.bind(self._other, self._key)
            self._next.bind(self._name, None)
            return self._commit(os.rename, self._path(), self._path(self._other))

    def _remove(self):
        if self._node and self._name not in FOLDERS:
            self._next.bind(self._name, None)
            return self._commit(os.rmdir if self._kind == S_IFDIR else os.unlink, self._path())
