"""Today's build beside another: reads and writes, the library's client and small files.

The two take turns, and each round gives a ratio of its own, so that a slow spell of the machine
weighs on both. The spread of those ratios is the noise.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median, quantiles

import report
import suite_files
from baseline import run_driver
from file_phases import PHASES
from filesystems import Dmafs
from method import interleave, run_on_new_mount
from options import KIB, MIB
from report import Target, number
from suite_client import CLIENT_WORKLOADS
from workloads import WORKLOADS, Workload
from workspace import Workspace

FILES = "files"
NAMES = list(dict.fromkeys([*WORKLOADS, *CLIENT_WORKLOADS, FILES]))
# The share of the other build's speed below which today's counts as slower.
LEAST_RATIO = 0.95

# Rates, so higher is better, by the title of their row.
Rates = dict[str, float]


class Build:
    """One build's peer, and the measurements on it."""

    def __init__(self, workspace: Workspace, stack: ExitStack, folder: Path) -> None:
        options = workspace.options
        self._workspace = workspace
        self._dmafs = Dmafs(workspace, stack, options.size,
                            pool=options.files[0] * 8 * KIB + 64 * MIB, program=folder / "dmafs")
        self._dmafs.load([Dmafs.DEFAULT])
        suite_files.fill(workspace, self._dmafs, 0)
        # Today's driver times both libraries. Where it was built, it might find the one beside it.
        driver = shutil.copy(workspace.built("tests/bench/client"), workspace.folder())
        self._client = ["env", f"LD_LIBRARY_PATH={folder}", driver]

    def client(self, workload: Workload) -> Rates:
        peer = self._dmafs.peer
        sample = run_driver(self._workspace, self._client, peer.address, peer.process, workload)
        return {f"Client: {workload.title}, {workload.unit}": workload.rate(sample)}

    def mount(self, workload: Workload) -> Rates:
        sample = run_on_new_mount(self._workspace, workload, self._dmafs, Dmafs.DEFAULT,
                                  self._workspace.options.seconds)
        return {f"Mount: {workload.title}, {workload.unit}": workload.rate(sample)}

    def small_files(self) -> Rates:
        costs = suite_files.life_cycle(self._workspace, self._dmafs,
                                       dict.fromkeys(PHASES, Dmafs.DEFAULT),
                                       self._workspace.options.files[0])
        return {f"Small files: {phase}, files/s": 1e6 / cost for phase, cost in costs.items()}


def _measurements(workspace: Workspace) -> Iterator[tuple[str, Callable[[Build], Rates]]]:
    options = workspace.options
    for name in options.workloads_among(CLIENT_WORKLOADS):
        yield f"Client, {name}", partial(Build.client, workload=CLIENT_WORKLOADS[name])
    for name in options.workloads_among(WORKLOADS):
        yield f"Mount, {name}", partial(Build.mount, workload=WORKLOADS[name])
    if options.workloads_among([FILES]):
        yield "Small files", Build.small_files


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    assert options.against
    builds = [Build(workspace, stack, folder.absolute())
              for folder in (options.build, options.against)]
    rows, targets, middles = [], [], []
    for title, measure in _measurements(workspace):
        rounds = interleave(title, {build: partial(measure, build) for build in builds},
                            options.rounds)
        for row in rounds[builds[0]][0]:
            today, other = ([rates[row] for rates in rounds[build]] for build in builds)
            low, middle, high = quantiles([ours / theirs for ours, theirs in zip(today, other)],
                                          method="inclusive")
            rows.append([row, *map(number, (median(today), median(other), middle)),
                         f"{number(low)} to {number(high)}"])
            targets.append(Target(f"{row}: upper quartile", high, at_least=LEAST_RATIO))
            middles.append(middle)
    if not rows:
        return []
    report.paragraph("### Beside another build")
    report.paragraph(f"The other build is {options.against}. Higher is better. Each of the "
                     f"{options.rounds} rounds gives a ratio; these are their median and quartiles.")
    report.table(["Workload", "today", "other", "today / other", "Quartiles"], rows)
    return [*targets, Target("Geometric mean of today / other", geometric_mean(middles),
                             at_least=LEAST_RATIO)]
