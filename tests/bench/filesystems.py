"""The filesystems that are compared, and the settings that each may be measured at.

A server lasts for a suite. Each mount is a new one, and so starts with cold caches.
"""

import re
import shutil
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from itertools import zip_longest
from pathlib import Path
from typing import ClassVar

import sftp
from network import Host
from options import MIB
from workspace import BenchError, Command, Process, Workspace

# Each filesystem shows its copy of the random data under this name.
DATA = "data"


class Access(Enum):
    DEFAULT = "default"  # fio may read with it only from mounts that cache nothing.
    O_DIRECT = "O_DIRECT"
    CACHED = "page cache"  # fio reads each block once at most.


@dataclass(frozen=True)
class Setting:
    access: Access
    mount_flags: str = ""
    server_flags: str = ""
    under_run: bool = False  # Programs are started by `dmafs run`.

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
    info: Path | None = None  # Only dmafs has this file.
    runner: Command = ()  # What starts each program.
    host: Host | None = None  # Where it is, if not on this machine's own network.

    def counter(self, name: str) -> int:
        """A counter of .info, summed over the peers. It is 0 for other filesystems."""
        if not self.info:
            return 0
        counts = re.findall(rf"^peer\.\S+\.{name}: (\d+)$", self.info.read_text(), re.MULTILINE)
        if not counts:
            raise BenchError(f"{self.info} has no {name}")
        return sum(map(int, counts))


def dd_onto(source: Path, target: Path) -> Command:
    return ["dd", f"if={source}", f"of={target}", "bs=1M", "conv=notrunc"]


@dataclass(frozen=True)
class Peer:
    program: Path
    process: Process
    address: str
    host: Host | None = None

    def url(self, path: str) -> str:
        return f"dmafs://{self.address}/{path}"

    def cp(self, source: str | Path, target: str | Path) -> Command:
        return [self.program, "cp", "-o", "provider=tcp", source, target]


def start_peers(workspace: Workspace, stack: ExitStack, flags_of_each: Sequence[Sequence[str]],
                program: Path | None = None, hosts: Sequence[Host] = ()) -> list[Peer]:
    """They start side by side: each on its host, or all on loopback."""
    program = program or workspace.built("dmafs")
    started = []
    for flags, host in zip_longest(flags_of_each, hosts):
        ready = workspace.folder() / "ready"
        command: Command = [*(host.enter if host else []), program, "serve", "-o", "provider=tcp",
                            "--listen", f"{host.address if host else '127.0.0.1'}:0",
                            "--ready-file", ready, *flags]
        started.append((stack.enter_context(workspace.daemon(command, lambda: True)), command,
                        ready, host))
    for process, command, ready, _ in started:
        workspace.wait_until(ready.exists, process, command)
    return [Peer(program, process, ready.read_text().strip(), host)
            for process, _, ready, host in started]


@contextmanager
def mount_peers(workspace: Workspace, peers: Mapping[str, Peer],
                flags: str = "") -> Iterator[Mount]:
    """With the build of the first peer, and on its host."""
    mountpoint = workspace.folder()
    first = next(iter(peers.values()))
    options = ",".join(filter(None, ["provider=tcp", workspace.options.mount_options]))
    command: Command = [*(first.host.enter if first.host else []), first.program, "mount",
                        *(f"{name}={peer.address}" for name, peer in peers.items()), mountpoint,
                        "-f", "-o", options, *flags.split()]
    with workspace.mount(command, mountpoint) as daemon:
        yield Mount(mountpoint, [daemon, *(peer.process for peer in peers.values())],
                    mountpoint / ".info", host=first.host)


class Filesystem(ABC):
    """Starts its servers when they are needed, and leaves it to `stack` to stop them."""

    name: str
    # The plausible settings for each of fio's patterns.
    settings: ClassVar[Mapping[str, Sequence[Setting]]]
    # Those for ordinary programs that read and that write, which do not ask for O_DIRECT.
    for_commands: ClassVar[Mapping[str, Sequence[Setting]]]

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int) -> None:
        self._size = size
        self._workspace = workspace
        self._stack = stack

    @abstractmethod
    def mount(self, setting: Setting) -> AbstractContextManager[Mount]:
        ...

    def load(self, settings: Sequence[Setting]) -> None:
        """Puts the random data at each server that these settings use."""
        for setting in {each.server_flags: each for each in settings}.values():
            with self.mount(setting) as mount:
                self._workspace.run(dd_onto(self._workspace.random_file(self._size),
                                            mount.folder / DATA))


class Dmafs(Filesystem):
    name = "dmafs"
    DEFAULT = Setting(Access.DEFAULT)
    CACHE_OPEN = Setting(Access.CACHED, "-o cache=open")
    # These two differ in how fio opens the file. The mount is at its defaults.
    COLD = Setting(Access.CACHED)
    DIRECT = Setting(Access.O_DIRECT)
    RUN = Setting(Access.DEFAULT, under_run=True)
    settings: ClassVar = {"read": [COLD, DIRECT], "randread": [COLD, DIRECT],
                          "write": [DEFAULT], "randwrite": [DEFAULT]}

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int, pool: int = 0,
                 program: Path | None = None) -> None:
        super().__init__(workspace, stack, size)
        flags = ["--buffer", f"{DATA}={size}"]
        if pool:
            flags += ["--pool", f"{pool // MIB + 1}M"]
        [self.peer] = start_peers(workspace, stack, [flags], program)

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        with mount_peers(self._workspace, {"peer": self.peer}, setting.mount_flags) as mount:
            runner: Command = [*(mount.host.enter if mount.host else []), self.peer.program, "run"]
            yield replace(mount, folder=mount.folder / "peer",
                          runner=runner if setting.under_run else [])


class Nbdfuse(Filesystem):
    name = "nbdfuse"
    _THREADED = "allocator=malloc"
    _SERIAL = "allocator=malloc --threads=1"
    _DIRECT: ClassVar = [
        Setting(Access.O_DIRECT, "-C 4", _THREADED),
        Setting(Access.O_DIRECT, "-C 4", _SERIAL),
        Setting(Access.O_DIRECT, "-C 1", _SERIAL),
        Setting(Access.O_DIRECT, "-C 1 -s", _THREADED),
    ]
    CACHED: ClassVar = [
        Setting(Access.CACHED, "-C 4", _SERIAL),
        Setting(Access.CACHED, "-C 1 -s", _THREADED),
        Setting(Access.CACHED, "-C 4", _THREADED),
    ]
    settings: ClassVar = {
        "read": _DIRECT + CACHED[:2],
        "write": _DIRECT,
        "randread": _DIRECT + CACHED[:1],
        "randwrite": _DIRECT + CACHED[:1],
    }
    for_commands = dict.fromkeys(["read", "write"], CACHED)

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int) -> None:
        super().__init__(workspace, stack, size)
        self._servers: dict[str, tuple[Process, int]] = {}

    def _serve(self, flags: str) -> tuple[Process, int]:
        ready = self._workspace.folder() / "pid"
        # nbdkit cannot tell which port it picked, so it inherits a socket as from systemd.
        activate = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
        command = ["sh", "-c", activate, "sh", "nbdkit", "--exit-with-parent", "--pidfile",
                   str(ready), "memory", f"size={self._size}", *flags.split()]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            daemon = self._workspace.daemon(command, ready.exists, listener.fileno())
            return self._stack.enter_context(daemon), listener.getsockname()[1]

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        if setting.server_flags not in self._servers:
            self._servers[setting.server_flags] = self._serve(setting.server_flags)
        server, port = self._servers[setting.server_flags]
        mountpoint = self._workspace.folder()
        command = ["nbdfuse", *setting.mount_flags.split(), str(mountpoint / DATA),
                   f"nbd://127.0.0.1:{port}"]
        with self._workspace.mount(command, mountpoint) as daemon:
            yield Mount(mountpoint, [daemon, server])


class Sshfs(Filesystem):
    name = "sshfs"
    _LARGE = "max_read=65536,max_write=65536"  # The most that it allows.
    settings: ClassVar = {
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
    for_commands: ClassVar = {
        "read": [each for each in settings["read"] if each.access is not Access.O_DIRECT],
        "write": [*settings["write"][:2], Setting(Access.CACHED, f"-o {_LARGE}")],
    }
    FOR_SMALL_FILES: ClassVar = [
        Setting(Access.DEFAULT),
        Setting(Access.DEFAULT, "-s"),
        Setting(Access.DEFAULT, "-o direct_io"),
        Setting(Access.DEFAULT, "-o dir_cache=no"),
    ]
    DEFAULT = Setting(Access.DEFAULT)
    # Whatever it has once seen, it believes for an hour.
    _STALE = ("kernel_cache,entry_timeout=3600,negative_timeout=3600,attr_timeout=3600,"
              "dcache_timeout=3600,dcache_max_size=1000000")
    STALE = Setting(Access.DEFAULT, f"-o {_STALE},{_LARGE}")
    FOR_REPEATS: ClassVar = [
        DEFAULT,
        STALE,
        Setting(Access.DEFAULT, f"{STALE.mount_flags} -s"),
        Setting(Access.DEFAULT, f"{STALE.mount_flags},direct_io"),
    ]

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int,
                 local: "Tmpfs | None" = None) -> None:
        """It exports the folder of `local`, or else a new one."""
        super().__init__(workspace, stack, size)
        self.export = (local or Tmpfs(workspace, stack, size)).folder

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        mountpoint = self._workspace.folder()
        with sftp.listen(self._workspace) as (port, processes):
            command = ["sshfs", f"127.0.0.1:{self.export}", str(mountpoint), "-f",
                       "-o", f"directport={port}", *setting.mount_flags.split()]
            with self._workspace.mount(command, mountpoint) as daemon:
                processes.append(daemon)
                yield Mount(mountpoint, processes)


class Tmpfs(Filesystem):
    """A local folder, for scale."""

    name = "tmpfs"
    DEFAULT = Setting(Access.DEFAULT)

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int) -> None:
        super().__init__(workspace, stack, size)
        self.folder = workspace.folder()
        stack.callback(shutil.rmtree, self.folder)

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        yield Mount(self.folder, [])
