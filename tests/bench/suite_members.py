"""What many members cost a head and a mount: time, memory and idle traffic."""

import re
import time
from contextlib import ExitStack
from pathlib import Path

import network
import report
from filesystems import DATA, Dmafs, mount_peers, start_peers
from network import Host
from options import KIB, MIB
from report import Target, number
from workspace import Process, Workspace

FEW = 16
POOL = 4 * MIB
# Two heartbeats.
IDLE_SECONDS = 5


def resident(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * KIB / MIB


def _idle_traffic(host: Host) -> float:
    before = host.loopback()[0]
    time.sleep(IDLE_SECONDS)
    return (host.loopback()[0] - before) / IDLE_SECONDS / 1000


def _measure(workspace: Workspace, stack: ExitStack, count: int) -> dict[str, float]:
    hub = network.hub(workspace, stack)
    report.progress(f"Members: starting {count}")
    members = start_peers(workspace, stack, [["--pool", str(POOL)]] * count, hosts=[hub] * count)
    start = time.perf_counter()
    [head] = start_peers(workspace, stack, [["--volume", ",".join(
        member.address for member in members)]], hosts=[hub])
    costs = {"Starting the head, s": time.perf_counter() - start}
    start = time.perf_counter()
    mount = stack.enter_context(mount_peers(workspace, {"peer": head}))
    costs["Mounting, s"] = time.perf_counter() - start
    costs["A new mount, MiB"] = resident(mount.processes[0])
    costs["Idle traffic, kB/s"] = _idle_traffic(hub)
    costs["Writing a file that fills all members, s"] = workspace.time(
        ["dd", "if=/dev/zero", f"of={mount.folder / 'peer' / DATA}", "bs=1M",
         f"count={count * POOL // MIB}"])
    return costs | {"The mount afterwards, MiB": resident(mount.processes[0]),
                    "Idle traffic afterwards, kB/s": _idle_traffic(hub),
                    "The head, MiB": resident(head.process),
                    "A member, less its pool, MiB": resident(members[0].process) - POOL / MIB}


def run(workspace: Workspace, _stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders or not network.is_possible("members"):
        return []
    columns = {}
    for count in (FEW, workspace.options.members):
        with ExitStack() as stack:
            columns[f"{count} members"] = _measure(workspace, stack, count)
    report.paragraph("### Many members")
    report.table(["Cost", *columns], [[name, *(number(costs[name]) for costs in columns.values())]
                                      for name in columns[f"{FEW} members"]])
    return []
