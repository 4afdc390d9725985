"""The filesystems that are compared, and the settings that each may be measured at.

A server lasts for a suite. A mount lasts for one run, so every run starts with cold caches.
"""

import shutil
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import sftp
from options import MIB
from workspace import Command, Process, Workspace

# Each filesystem shows its copy of the random data under this name.
DATA = "data"


class Access(Enum):
    DEFAULT = "default"  # With fio, only for mounts that bypass the page cache themselves.
    O_DIRECT = "O_DIRECT"
    CACHED = "page cache"


@dataclass(frozen=True)
class Setting:
    access: Access
    mount_flags: str = ""
    server_flags: str = ""

    def __str__(self) -> str:
        words = [f"`{self.mount_flags}`"] if self.mount_flags else []
        if self.server_flags:
            words.append(f"server `{self.server_flags}`")
        if self.access is not Access.DEFAULT:
            words.append(self.access.value)
        return ", ".join(words) or "defaults"


@dataclass(frozen=True)
class Mount:
    folder: Path
    processes: Sequence[Process]  # The FUSE daemon and its servers.


def dd_onto(source: Path, target: Path) -> Command:
    return ["dd", f"if={source}", f"of={target}", "bs=1M", "conv=notrunc"]


class Filesystem(ABC):
    """Starts its servers when they are needed, and leaves it to `stack` to stop them."""

    name: str
    # The plausible settings for each of fio's patterns.
    settings: Mapping[str, Sequence[Setting]]

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        self._workspace = workspace
        self._stack = stack
        self._mountpoint = workspace.folder()

    @abstractmethod
    def mount(self, setting: Setting) -> AbstractContextManager[Mount]:
        ...

    def load(self, settings: Sequence[Setting]) -> None:
        """Puts the random data at each server that these settings use."""
        for setting in {each.server_flags: each for each in settings}.values():
            with self.mount(setting) as mount:
                self._workspace.run(dd_onto(self._workspace.data, mount.folder / DATA))


class Dmafs(Filesystem):
    name = "dmafs"
    DEFAULT = Setting(Access.DEFAULT)
    CACHE_OPEN = Setting(Access.CACHED, "-o cache=open")
    settings = dict.fromkeys(["read", "write", "randread", "randwrite"], [DEFAULT])

    def __init__(self, workspace: Workspace, stack: ExitStack, pool: int = 0) -> None:
        super().__init__(workspace, stack)
        self._program = workspace.options.build.absolute() / "dmafs"
        ready = workspace.folder() / "ready"
        command = [str(self._program), "serve", "-o", "provider=tcp", "--listen", "127.0.0.1:0",
                   "--ready-file", str(ready), "--buffer", f"{DATA}={workspace.options.size}"]
        if pool:
            command += ["--pool", f"{pool // MIB + 1}M"]
        self._server = stack.enter_context(workspace.daemon(command, ready.exists))
        self._address = ready.read_text().strip()

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        options = ",".join(filter(None, ["provider=tcp", self._workspace.options.mount_options]))
        command = [str(self._program), "mount", f"peer={self._address}", str(self._mountpoint),
                   "-f", "-o", options, *setting.mount_flags.split()]
        with self._workspace.mount(command, self._mountpoint) as daemon:
            yield Mount(self._mountpoint / "peer", [daemon, self._server])


class Nbdfuse(Filesystem):
    name = "nbdfuse"
    _THREADED = "allocator=malloc"
    _SERIAL = "allocator=malloc --threads=1"
    _DIRECT = [
        Setting(Access.O_DIRECT, "-C 4", _THREADED),
        Setting(Access.O_DIRECT, "-C 4", _SERIAL),
        Setting(Access.O_DIRECT, "-C 1", _SERIAL),
        Setting(Access.O_DIRECT, "-C 1 -s", _THREADED),
    ]
    CACHED = [
        Setting(Access.CACHED, "-C 4", _SERIAL),
        Setting(Access.CACHED, "-C 1 -s", _THREADED),
        Setting(Access.CACHED, "-C 4", _THREADED),
    ]
    settings = {
        "read": _DIRECT + CACHED[:2],
        "write": _DIRECT,
        "randread": _DIRECT + CACHED[:1],
        "randwrite": _DIRECT + CACHED[:1],
    }

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        super().__init__(workspace, stack)
        self._servers: dict[str, tuple[Process, int]] = {}

    def _serve(self, flags: str) -> tuple[Process, int]:
        ready = self._workspace.folder() / "pid"
        # nbdkit cannot tell which port it picked, so it inherits a socket as from systemd.
        activate = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
        command = ["sh", "-c", activate, "sh", "nbdkit", "--exit-with-parent", "--pidfile",
                   str(ready), "memory", f"size={self._workspace.options.size}", *flags.split()]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            daemon = self._workspace.daemon(command, ready.exists, listener.fileno())
            return self._stack.enter_context(daemon), listener.getsockname()[1]

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        if setting.server_flags not in self._servers:
            self._servers[setting.server_flags] = self._serve(setting.server_flags)
        server, port = self._servers[setting.server_flags]
        command = ["nbdfuse", *setting.mount_flags.split(), str(self._mountpoint / DATA),
                   f"nbd://127.0.0.1:{port}"]
        with self._workspace.mount(command, self._mountpoint) as daemon:
            yield Mount(self._mountpoint, [daemon, server])


class Sshfs(Filesystem):
    name = "sshfs"
    _LARGE = "max_read=65536,max_write=65536"  # The most that it allows.
    settings = {
        "read": [
            Setting(Access.DEFAULT, f"-o direct_io,{_LARGE}"),
            Setting(Access.DEFAULT, f"-o direct_io,no_readahead,{_LARGE}"),
            Setting(Access.O_DIRECT, f"-o {_LARGE}"),
            Setting(Access.CACHED, f"-o {_LARGE}"),
        ],
        "write": [
            Setting(Access.DEFAULT, f"-o direct_io,{_LARGE}"),
            Setting(Access.DEFAULT, f"-o direct_io,sshfs_sync,{_LARGE}"),
            Setting(Access.O_DIRECT, f"-o {_LARGE}"),
        ],
        "randread": [
            Setting(Access.DEFAULT, "-o direct_io,no_readahead"),
            Setting(Access.DEFAULT, "-o direct_io,no_readahead -s"),
            Setting(Access.DEFAULT, "-o direct_io,no_readahead,max_conns=4"),
            Setting(Access.CACHED, "-o no_readahead"),
        ],
        # Without sshfs_sync, small writes win a short trial and then lose a full run several
        # times over, because the backlog that fsync waits for drains ever more slowly.
        "randwrite": [
            Setting(Access.DEFAULT, "-o direct_io,sshfs_sync"),
            Setting(Access.DEFAULT, "-o direct_io,sshfs_sync -s"),
        ],
    }
    FOR_SMALL_FILES = [
        Setting(Access.DEFAULT),
        Setting(Access.DEFAULT, "-s"),
        Setting(Access.DEFAULT, "-o direct_io"),
        Setting(Access.DEFAULT, "-o dir_cache=no"),
    ]

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        super().__init__(workspace, stack)
        self._export = workspace.folder()
        stack.callback(shutil.rmtree, self._export)

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        with sftp.listen(self._workspace) as (port, processes):
            command = ["sshfs", f"127.0.0.1:{self._export}", str(self._mountpoint), "-f",
                       "-o", f"directport={port}", *setting.mount_flags.split()]
            with self._workspace.mount(command, self._mountpoint) as daemon:
                processes.append(daemon)
                yield Mount(self._mountpoint, processes)
