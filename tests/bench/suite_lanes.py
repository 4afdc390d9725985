"""Whether one file gets the sum of several cards, and how much of a mount's work is serial."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import network
import report
from filesystems import DATA, Dmafs, Filesystem, Setting, start_peers
from method import interleave
from options import KIB, MIB
from report import Target, number
from suite_links import CASES, RATE, SHARE, shares_of_sum
from workloads import Files, Workload, run_fio
from workspace import Process, Workspace

EQUAL = ([RATE], [RATE] * 2, [RATE] * 4)
UNEQUAL = ([RATE, RATE // 4], [2 * RATE, RATE, RATE // 2, RATE // 2])
LANES, CALLERS = 4, 8
CROWDS = [Workload("Read 1 MiB", "read", MIB, CALLERS),
          Workload("Write 1 MiB", "write", MIB, CALLERS),
          Workload("Random read 4 KiB", "randread", 4 * KIB, CALLERS)]


class OnCards(Dmafs):
    """Its mounts are on the other side of the links."""

    def __init__(self, workspace: Workspace, stack: ExitStack, size: int,
                 rates: Sequence[int]) -> None:
        Filesystem.__init__(self, workspace, stack, size)
        server, client = network.cards(workspace, stack, rates)
        [peer] = start_peers(workspace, stack, [["--buffer", f"{DATA}={size}", "-o", "domain=all"]],
                             hosts=[server])
        self.peer = replace(peer, host=client)


def _over_cards(workspace: Workspace, rates: Sequence[int]) -> dict[str, float]:
    size = min(SHARE * -(-sum(rates) // RATE), workspace.options.size)
    with ExitStack() as stack:
        return shares_of_sum(workspace, OnCards(workspace, stack, size, rates), size, sum(rates),
                             "-o domain=all")


def _thread_times(process: Process) -> list[int]:
    """Nanoseconds on a processor: of the control loop, and then of each lane."""
    times = {(task / "comm").read_text(): int((task / "schedstat").read_text().split()[0])
             for task in Path(f"/proc/{process.pid}/task").iterdir()}
    return [times["dmafs\n"], *(times[f"dmafs-lane-{lane}\n"] for lane in range(LANES))]


def _thread_shares(workspace: Workspace, filesystem: Dmafs, workload: Workload) -> list[float]:
    setting = Setting(Dmafs.DIRECT.access, f"-o lanes={LANES}")
    with filesystem.mount(setting) as mount:
        before = _thread_times(mount.processes[0])
        run_fio(workspace, workload, mount, setting.access, 2 * workspace.options.seconds,
                Files([DATA], workspace.options.size))
        spent = [now - then for now, then in zip(_thread_times(mount.processes[0]), before)]
    return [each / sum(spent) for each in spent]


def _serial_part(workspace: Workspace, stack: ExitStack) -> list[Target]:
    filesystem = Dmafs(workspace, stack, workspace.options.size)
    filesystem.load([Dmafs.DEFAULT])
    runs = {each: partial(_thread_shares, workspace, filesystem, each) for each in CROWDS}
    rows = {each: [median(thread) for thread in zip(*shares)] for each, shares in
            interleave("Threads", runs, workspace.options.rounds).items()}
    report.table([f"Share of the mount's processor time, {CALLERS} callers", "Control loop",
                  *(f"Lane {lane}" for lane in range(LANES))],
                 [[each.title, *(f"{share:.1%}" for share in row)] for each, row in rows.items()])
    return [Target(f"{each.title}, {LANES} lanes: the control loop's share", row[0], at_most=0.05)
            for each, row in rows.items() if each.block == MIB]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders or not network.is_possible("lanes"):
        return []
    rows = {tuple(rates): _over_cards(workspace, rates) for rates in (*EQUAL, *UNEQUAL)}
    report.paragraph("### Several cards and lanes")
    report.table(["Links, MB/s", *(f"{name} / sum" for name in CASES)],
                 [[" + ".join(str(rate // 10**6) for rate in rates), *map(number, row.values())]
                  for rates, row in rows.items()])
    return [*(Target(f"{kind} links: least share of their sum",
                     min(share for rates in group for share in rows[tuple(rates)].values()),
                     at_least=goal)
              for kind, group, goal in (("Equal", EQUAL, 0.85), ("Unequal", UNEQUAL, 0.8))),
            *_serial_part(workspace, stack)]
