"""Private networks, whose counters hold no other traffic and whose links can be capped."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import report
from workspace import Command, Workspace

# Room for one segment of 64 KiB. More would let a link save up while it is idle.
BURST = "72k"


def is_possible(suite: str) -> bool:
    if os.geteuid():
        report.paragraph(f"The {suite} suite needs root, and is left out.")
    return not os.geteuid()


@dataclass(frozen=True)
class Host:
    pid: int
    address: str

    @property
    def enter(self) -> Command:
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def loopback(self) -> tuple[int, int]:
        """The bytes and the packets so far."""
        table = Path(f"/proc/{self.pid}/net/dev").read_text()
        size, packets = table.split(" lo:")[1].split()[:2]
        return int(size), int(packets)


def _namespace(workspace: Workspace, stack: ExitStack, address: str) -> Host:
    ready = workspace.folder() / "ready"
    holder = stack.enter_context(workspace.daemon(
        ["unshare", "--net", "sh", "-ec", 'ip link set lo up; : >"$0"; exec sleep infinity', ready],
        ready.exists))
    return Host(holder.pid, address)


def _configure(workspace: Workspace, host: Host, *commands: str) -> None:
    workspace.run([*host.enter, "sh", "-ec", "; ".join(commands)])


def _cap(rate: int) -> str:
    return f"root tbf rate {rate}bps burst {BURST} latency 100ms"


def _until_up(name: str) -> str:
    return f"until ip link show {name} | grep -q 'state UP'; do sleep 0.05; done"


def hub(workspace: Workspace, stack: ExitStack) -> Host:
    host = _namespace(workspace, stack, "10.0.0.1")
    # A bridge with no port counts as not running.
    _configure(workspace, host, "ip link add hub mtu 9000 up type bridge",
               "ip link add spare mtu 9000 master hub up type veth peer name end mtu 9000",
               "ip link set end up", f"ip address add {host.address}/24 dev hub")
    return host


def spoke(workspace: Workspace, stack: ExitStack, center: Host, number: int, rate: int) -> Host:
    """Its link to the hub carries `rate` bytes a second each way."""
    host = _namespace(workspace, stack, f"10.0.0.{number + 1}")
    cap = _cap(rate)
    _configure(workspace, center,
               f"ip link add to{number} mtu 9000 master hub up type veth "
               f"peer name eth0 mtu 9000 netns {host.pid}", f"tc qdisc add dev to{number} {cap}")
    _configure(workspace, host, f"ip address add {host.address}/24 dev eth0",
               "ip link set eth0 up", f"tc qdisc add dev eth0 {cap}", _until_up("eth0"))
    return host


def cards(workspace: Workspace, stack: ExitStack, rates: Sequence[int]) -> tuple[Host, Host]:
    """A server and a client, with a link of its own for each rate."""
    ends = server, client = [_namespace(workspace, stack, f"10.1.0.{end}") for end in (1, 2)]
    for card, rate in enumerate(rates):
        _configure(workspace, server, f"ip link add card{card} mtu 9000 type veth "
                   f"peer name card{card} mtu 9000 netns {client.pid}")
        for end, host in enumerate(ends, 1):
            _configure(workspace, host, f"ip address add 10.1.{card}.{end}/24 dev card{card}",
                       f"ip link set card{card} up", f"tc qdisc add dev card{card} {_cap(rate)}")
        for host in ends:
            _configure(workspace, host, _until_up(f"card{card}"))
    return server, client
