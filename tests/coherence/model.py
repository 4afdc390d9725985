"""What a scene may look like: a directory of a few names, which one thread changes call by call.

Each change makes a version, which is linked to the one before when its call begins, and becomes the
acknowledged one when that returns. A result must fit the window from the version that was
acknowledged when its call began to the last that had begun when it returned.
"""

import errno
import os
from dataclasses import dataclass, replace
from stat import S_IFDIR, S_IFREG

FOLDERS = ("top", "top/inner")
NAMES = ("top/a", "top/b", "top/c", "top/inner/a", "top/inner/b")
# Stands for any mtime that a clock gave. Those that are set are far smaller.
RECENT = 10**18
# The errors of a killed daemon or a lost link. Any other is a result.
LOST = {errno.ECONNABORTED, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EIO,
        errno.ESTALE}


class Wrong(Exception):
    """A result fits no version of its window."""


class Overtaken(Exception):
    """ESTALE while names changed, which docs/files.md allows."""


@dataclass(frozen=True)
class Node:
    kind: int
    mode: int
    data: bytes = b""  # Or a link's target.
    xattr: bytes | None = None
    mtimes: frozenset = frozenset({RECENT})  # Several, since a write may reach mtime later.


class Version:
    """`names` leads to keys of `nodes`, where a node stays after it has lost its names."""

    def __init__(self, title, names, nodes):
        self.title = title
        self.names = dict(names)
        self.nodes = dict(nodes)
        self.next = None

    def onwards(self):
        versions = [self]
        while versions[-1].next:
            versions.append(versions[-1].next)
        return versions

    def node(self, name):
        return self.nodes.get(self.names.get(name))

    def listing(self, folder):
        return {os.path.basename(name) for name in self.names if os.path.dirname(name) == folder}

    def links(self, key):
        names = [name for name, each in self.names.items() if each == key]
        if self.nodes[key].kind != S_IFDIR or not names:
            return len(names)
        return 2 + sum(self.node(f"{names[0]}/{name}").kind == S_IFDIR
                       for name in self.listing(names[0]))

    def update(self, key, **fields):
        self.nodes[key] = replace(self.nodes[key], **fields)

    def bind(self, name, key):
        """A key of None removes the name."""
        self.names[name] = key
        if key is None:
            del self.names[name]
        self.update(self.names[os.path.dirname(name)], mtimes=frozenset({RECENT}))

    def add(self, name, node):
        self.nodes[len(self.nodes)] = node
        self.bind(name, len(self.nodes) - 1)


class Scene:
    def __init__(self, folder, client, data):
        """Makes it, with one file that holds `data`."""
        self.folder = folder
        self.focus = NAMES[:1]  # The names that will change next.
        self.held = {}  # The readers' open files and directories.
        os.mkdir(client.path(folder))
        for name in FOLDERS:
            os.mkdir(client.path(self.path(name)), 0o755)
        file = client.open(self.path(NAMES[0]), os.O_WRONLY | os.O_CREAT, 0o644)
        if file.write(data, 0) != len(data):
            raise OSError(errno.EIO, "a short write")
        self.acknowledged = Version("the start", {name: key for key, name in enumerate(FOLDERS)},
                                    dict.fromkeys(range(len(FOLDERS)), Node(S_IFDIR, 0o755)))
        self.acknowledged.add(NAMES[0], Node(S_IFREG, 0o644, data))

    def path(self, name):
        return f"{self.folder}/{name}"

    def change(self, version, call, *arguments):
        """If the call fails, both versions stay possible for good, and no other may follow."""
        self.acknowledged.next = version
        result = call(*arguments)
        self.acknowledged = version
        return result

    def observe(self, call, *arguments):
        """Gives the call's result, or the name of its error, and its window."""
        first = self.acknowledged
        try:
            return call(*arguments), first.onwards()
        except OSError as error:
            window = first.onwards()
            if error.errno == errno.ESTALE and any(each.names != first.names for each in window):
                raise Overtaken from error
            if error.errno in LOST:
                raise
            return errno.errorcode[error.errno], window


def expect(what, result, allowed, window):
    if result not in allowed:
        raise Wrong(f"{what} is {result!r:.80}, not one of {allowed!r:.400}, after "
                    + ", during ".join(version.title for version in window[:8]))


def is_mixture(data, sources):
    """Whether each byte is that of one of the sources, since a transfer is not atomic."""
    if not data or any(source.startswith(data) for source in sources):
        return True
    half = len(data) // 2
    return (half > 0 and is_mixture(data[:half], [source[:half] for source in sources])
            and is_mixture(data[half:], [source[half:] for source in sources]))
