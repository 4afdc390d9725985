"""Whether one file gets the sum of its members' links, each of which is capped."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median

import network
import report
from clusters import Volume
from filesystems import DATA, Dmafs, Setting
from method import interleave
from options import MIB
from report import Target, number
from workloads import WORKLOADS, Files, Workload, run_fio
from workspace import Workspace

# Two cores can drive eight such links.
RATE = 100_000_000
COUNTS = (1, 2, 4, 8)
# Of the file, for each member. It lasts for longer than a run.
SHARE = 128 * MIB
CASES = {
    "Read": (WORKLOADS["read-1m"], Dmafs.COLD),
    "Write": (WORKLOADS["write-1m"], Dmafs.DEFAULT),
    "Read, dmafs run": (WORKLOADS["read-1m"], Dmafs.RUN),
    "Write, dmafs run": (WORKLOADS["write-1m"], Dmafs.RUN),
}


def shares_of_sum(workspace: Workspace, filesystem: Dmafs, size: int, rate: int,
                  flags: str = "") -> dict[str, float]:
    """Each case's share of `rate`, on mounts with those flags."""
    filesystem.load([replace(Dmafs.DEFAULT, mount_flags=flags)])

    def once(workload: Workload, setting: Setting) -> float:
        with filesystem.mount(replace(setting, mount_flags=flags)) as mount:
            sample = run_fio(workspace, workload, mount, setting.access, workspace.options.seconds,
                             Files([DATA], size))
        return sample.moved / sample.seconds / rate

    runs = {name: partial(once, *case) for name, case in CASES.items()}
    return {name: median(shares) for name, shares in interleave(
        f"Links of {rate // 10**6} MB/s in all", runs, workspace.options.rounds).items()}


def _measure(workspace: Workspace, stack: ExitStack, count: int) -> dict[str, float]:
    hub = network.hub(workspace, stack)
    members = [network.spoke(workspace, stack, hub, index + 1, RATE) for index in range(count)]
    size = min(count * SHARE, workspace.options.size)
    return shares_of_sum(workspace, Volume(workspace, stack, size, 2 * SHARE, hub, members), size,
                         count * RATE)


def run(workspace: Workspace, _stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders or not network.is_possible("links"):
        return []
    rows = {}
    for count in COUNTS:
        with ExitStack() as stack:
            rows[count] = _measure(workspace, stack, count)
    report.paragraph("### One file over capped links")
    report.table(["Members", "Sum of the links, MB/s", *(f"{name} / sum" for name in CASES)],
                 [[str(count), *map(number, [count * RATE / 1e6, *row.values()])]
                  for count, row in rows.items()], text_columns=0)
    return [Target(f"{name}: least share of the links' sum",
                   min(row[name] for row in rows.values()), at_least=0.85) for name in CASES]
