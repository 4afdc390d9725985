"""OpenSSH's sftp-server on a loopback port, with no ssh in between, for sshfs's directport."""

import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workspace import BenchError, Process, Workspace, stop

SEARCH_PATH = "/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:/usr/libexec/ssh:/usr/libexec"


def _is_own_user(connection: socket.socket) -> bool:
    """sftp-server asks for no password, so other users of the machine must be kept out."""
    def entry(address: tuple[str, int]) -> str:
        host = socket.ntohl(int.from_bytes(socket.inet_aton(address[0]), "big"))
        return f"{host:08X}:{address[1]:04X}"

    established = [entry(connection.getpeername()), entry(connection.getsockname()), "01"]
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1:4] == established and int(row[7]) == os.geteuid() for row in rows)


@contextmanager
def listen(workspace: Workspace) -> Iterator[tuple[int, list[Process]]]:
    """Gives the port, and a list that gains a server for each connection."""
    program = shutil.which("sftp-server", path=SEARCH_PATH)
    if not program:
        raise BenchError("sftp-server is not installed")
    servers: list[Process] = []

    def accept_until_shutdown(listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection, suppress(OSError):
                if _is_own_user(connection):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    stream = connection.fileno()
                    servers.append(workspace.spawn([program], stream, stream, subprocess.DEVNULL))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=accept_until_shutdown, args=[listener])
        thread.start()
        try:
            yield listener.getsockname()[1], servers
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            for server in servers:
                stop(server)
