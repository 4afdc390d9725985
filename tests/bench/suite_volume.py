"""A volume of three members, beside a single peer, GlusterFS and MooseFS."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from statistics import median

import network
import report
import suite_files
from clusters import SERVERS, Gluster, Moose, Rival, Volume
from file_phases import FILL, PHASES
from filesystems import Dmafs, Filesystem
from method import best_run, interleave
from options import MIB
from report import Target, number, ratio
from workloads import WORKLOADS
from workspace import Workspace

VOLUME, RUN, PEER = "volume", "volume, dmafs run", "one peer"
# This shows what the volume itself costs, where its members do not compete for the cores.
LONE = "one member"
RIVALS = (Gluster.name, Moose.name)
SMALL = "Small files: create, list, stat and remove, files/s"
SMALL_FILES = 2000

Rates = dict[str, float]


def large(workspace: Workspace, filesystems: Mapping[str, Filesystem]) -> dict[str, Rates]:
    rows = {}
    for filesystem in filesystems.values():
        filesystem.load([Dmafs.DEFAULT])
    for workload in (WORKLOADS[name] for name in workspace.options.workloads_among(WORKLOADS)):
        runs = {name: best_run(workspace, workload, each, each.settings[workload.pattern])[1]
                for name, each in filesystems.items()}
        if VOLUME in filesystems:
            runs[RUN] = best_run(workspace, workload, filesystems[VOLUME], [Dmafs.RUN])[1]
        rows[f"{workload.title}, {workload.unit}"] = {
            name: median(map(workload.rate, samples)) for name, samples in
            interleave(workload.title, runs, workspace.options.rounds).items()}
    return rows


def small(workspace: Workspace, filesystems: Mapping[str, Filesystem]) -> Rates:
    runs: dict[str, Callable[[], Rates]] = {}
    for name, filesystem in filesystems.items():
        with filesystem.mount(Dmafs.DEFAULT) as mount:
            suite_files.run_phase(workspace, FILL, mount.folder, 0, 0)
        runs[name] = partial(suite_files.life_cycle, workspace, filesystem,
                             dict.fromkeys(PHASES, Dmafs.DEFAULT),
                             min(SMALL_FILES, workspace.options.files[0]))
    return {name: 1e6 / median(sum(cycle.values()) for cycle in cycles) for name, cycles in
            interleave("Small files", runs, workspace.options.rounds).items()}


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders or not network.is_possible("volume"):
        return []
    size, hub = workspace.options.size, network.hub(workspace, stack)
    room = size + 256 * MIB
    filesystems: dict[str, Filesystem] = {
        VOLUME: Volume(workspace, stack, size, room // SERVERS, hub, [hub] * SERVERS),
        LONE: Volume(workspace, stack, size, room, hub, [hub]),
        PEER: Volume(workspace, stack, size, room, hub, [])}
    kinds: list[type[Rival]] = [Gluster, Moose]
    for kind in kinds:
        if kind.name.lower() in workspace.options.contenders:
            filesystems[kind.name] = kind(workspace, stack, size, hub)
    rows = large(workspace, filesystems) | {SMALL: small(workspace, filesystems)}

    names = [RUN, *filesystems]
    of_peer = {title: ratio(row[VOLUME], row[PEER]) for title, row in rows.items()}
    of_rival = {title: ratio(row[VOLUME], max(row.get(name, 0) for name in RIVALS))
                for title, row in rows.items()}
    report.paragraph("### A volume")
    report.table(["Workload", *names, "one member / one peer", "volume / one peer",
                  "volume / best rival"],
                 [[title, *map(number, [*map(row.get, names), ratio(row[LONE], row[PEER]),
                                        of_peer[title], of_rival[title]])]
                  for title, row in rows.items()])
    return [*(Target(f"{title}: volume / one peer", value, at_least=0.7 if title == SMALL else 0.9)
              for title, value in of_peer.items()),
            Target("Least of volume / best rival",
                   min(filter(None, of_rival.values()), default=None), at_least=1)]
