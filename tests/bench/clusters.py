"""Filesystems over the memory of several servers. The rivals keep one copy."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import ClassVar

from filesystems import Access, Dmafs, Filesystem, Mount, Setting, start_peers
from network import Host
from workspace import Command, Workspace

SERVERS = 3


class Volume(Dmafs):
    """With no members it is a single peer. `room` is that of each."""

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int, room: int, hub: Host,
                 members: Sequence[Host], copies: int = 1) -> None:
        Filesystem.__init__(self, workspace, stack, size)
        flags = ["--pool", str(room)]
        self.members = start_peers(workspace, stack, [flags] * len(members), hosts=members)
        if members:
            flags = ["--volume", ",".join(member.address for member in self.members),
                     "--copies", str(copies)]
        [self.peer] = start_peers(workspace, stack, [flags], hosts=[hub])


class Rival(Filesystem):
    """Its daemons have their own /run, /var and processes, and so end with the script."""

    DEFAULT = Setting(Access.CACHED)
    settings: ClassVar = dict.fromkeys(["read", "write", "randread", "randwrite"],
                                       (DEFAULT, Setting(Access.O_DIRECT)))
    SCRIPT: str  # Runs in a folder on the tmpfs, with the address in $0.

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int, host: Host) -> None:
        super().__init__(workspace, stack, size)
        self._host = host
        folder = workspace.folder()
        stack.callback(shutil.rmtree, folder)
        script = f"""mount -t tmpfs run /run; mount -t tmpfs log /var/log; cd "$1"; {self.SCRIPT}
            : >ready; sleep infinity"""
        stack.enter_context(workspace.daemon(
            [*host.enter, "unshare", "--mount-proc", "--pid", "--fork", "--kill-child",
             "sh", "-ec", script, host.address, folder], (folder / "ready").exists))

    def client(self, mountpoint: Path) -> Command:
        raise NotImplementedError

    @contextmanager
    def mount(self, setting: Setting) -> Iterator[Mount]:
        mountpoint = self._workspace.folder()
        command = [*self._host.enter, *self.client(mountpoint), *setting.mount_flags.split()]
        with self._workspace.mount(command, mountpoint) as daemon:
            self._workspace.run(["stat", "-f", mountpoint])
            yield Mount(mountpoint, [daemon], host=self._host)


class Gluster(Rival):
    name = "GlusterFS"
    SCRIPT = f"""mkdir /var/log/glusterfs; cp -r /var/lib/glusterd state
        mount --bind state /var/lib/glusterd
        glusterd
        gluster --mode=script volume create bench $(seq -f "$0:$1/brick%g" {SERVERS}) force
        gluster volume set bench group metadata-cache
        gluster volume start bench"""

    def client(self, mountpoint: Path) -> Command:
        return ["glusterfs", "--no-daemon", "--log-file=/dev/stderr", "--log-level=ERROR",
                f"--volfile-server={self._host.address}", "--volfile-id=bench", mountpoint]


class Moose(Rival):
    name = "MooseFS"
    SCRIPT = f"""common="WORKING_USER = root
        WORKING_GROUP = root"
        mkdir master; printf 'MFSM NEW' >master/metadata.mfs
        echo '* / rw,alldirs,admin,maproot=0:0' >exports
        printf '%s\\n' "$common" "DATA_PATH = $1/master" "EXPORTS_FILENAME = $1/exports" >master.cfg
        mfsmaster -c master.cfg start
        for i in $(seq {SERVERS}); do
            mkdir state$i disk$i; echo "$1/disk$i" >disks$i
            printf '%s\\n' "$common" "DATA_PATH = $1/state$i" "HDD_CONF_FILENAME = $1/disks$i" \\
                "MASTER_HOST = $0" "CSSERV_LISTEN_PORT = $((9430 + i))" >chunks$i.cfg
            mfschunkserver -c chunks$i.cfg start
        done
        mkdir top; mfsmount top -H $0; mfssetgoal 1 top; mfssettrashtime 0 top
        echo first >top/first; sync top/first; rm top/first; umount top"""

    def client(self, mountpoint: Path) -> Command:
        return ["mfsmount", mountpoint, "-f", "-H", self._host.address]
