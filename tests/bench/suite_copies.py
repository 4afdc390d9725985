"""What a second copy costs, and how long a new head takes to have every name."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import network
import report
from clusters import SERVERS, Volume
from filesystems import Dmafs, mount_peers, start_peers
from options import MIB
from report import Target, number, ratio
from suite_members import resident
from suite_volume import SMALL, large, small
from workloads import WORKLOADS
from workspace import BenchError, Workspace

ONE, TWO = "one copy", "two copies"
STEP = 50_000


def _rates(workspace: Workspace, stack: ExitStack) -> list[Target]:
    size, hub = workspace.options.size, network.hub(workspace, stack)
    room = 2 * (size + 256 * MIB) // SERVERS
    volumes = {name: Volume(workspace, stack, size, room, hub, [hub] * SERVERS, copies)
               for name, copies in ((ONE, 1), (TWO, 2))}
    rows = large(workspace, volumes) | {SMALL: small(workspace, volumes)}
    shares = {title: ratio(row[TWO], row[ONE]) for title, row in rows.items()}
    report.table(["Workload", ONE, TWO, "two / one"],
                 [[title, *map(number, (row[ONE], row[TWO], shares[title]))]
                  for title, row in rows.items()])
    goals = {f"{each.title}, {each.unit}": 0.9 if "read" in each.pattern else 0.45
             for each in WORKLOADS.values() if each.pattern != "randwrite"}
    return [Target(f"{title}: two copies / one", shares[title], at_least=goal)
            for title, goal in goals.items() if title in shares]


def _restarts(workspace: Workspace, stack: ExitStack) -> list[Target]:
    members = start_peers(workspace, stack, [["--pool", "64M"]] * SERVERS)
    flags = ["--volume", ",".join(member.address for member in members), "--copies", "2"]
    [head] = start_peers(workspace, stack, [flags])
    made, seconds, rows = 0, [], []
    for count in (workspace.options.names // 10, workspace.options.names):
        report.progress(f"Copies: making {count:,} names")
        with mount_peers(workspace, {"peer": head}) as mount:
            for first in range(made, count, STEP):
                workspace.run([sys.executable, Path(__file__).with_name("make_names.py"),
                               mount.folder / "peer", str(first), str(min(first + STEP, count))])
        made, times = count, []
        for _ in range(workspace.options.rounds):
            head.process.kill()
            head.process.wait()
            start = time.perf_counter()
            [head] = start_peers(workspace, stack, [flags])
            times.append(time.perf_counter() - start)
        with mount_peers(workspace, {"peer": head}) as mount:
            total, free = workspace.run(["stat", "-fc", "%c %d", mount.folder / "peer"]).split()
        if int(total) - int(free) != count:
            raise BenchError(f"the new head has {int(total) - int(free)} of {count} names")
        seconds.append(median(times))
        rows.append([f"{count:,}", *map(number, (
            seconds[-1], resident(head.process),
            max(resident(member.process) for member in members)))])
    report.table(["Names", "Until a new head serves, s", "The head, MiB", "A keeper, MiB"], rows)
    return [Target("A new head, with ten times the names", seconds[1] / seconds[0], at_most=10)]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders or not network.is_possible("copies"):
        return []
    report.paragraph("### Two copies")
    with ExitStack() as inner:
        targets = _rates(workspace, inner)
    return targets + _restarts(workspace, stack)
