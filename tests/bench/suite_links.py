"""Whether one file gets the sum of its members' links, each of which is capped."""

from contextlib import ExitStack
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


def _measure(workspace: Workspace, stack: ExitStack, count: int) -> dict[str, float]:
    """Each case's share of the sum."""
    hub = network.hub(workspace, stack)
    members = [network.spoke(workspace, stack, hub, index + 1, RATE) for index in range(count)]
    size = min(count * SHARE, workspace.options.size)
    volume = Volume(workspace, stack, size, 2 * SHARE, hub, members)
    volume.load([Dmafs.DEFAULT])

    def once(workload: Workload, setting: Setting) -> float:
        with volume.mount(setting) as mount:
            sample = run_fio(workspace, workload, mount, setting.access, workspace.options.seconds,
                             Files([DATA], size))
        return sample.moved / sample.seconds / (count * RATE)

    runs = {name: partial(once, *case) for name, case in CASES.items()}
    return {name: median(shares) for name, shares in
            interleave(f"{count} capped links", runs, workspace.options.rounds).items()}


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
