"""Today's build beside another: reads and writes, cat and cp, the library's client, small files.

The two take turns, and each round gives a ratio of its own, so that a slow spell of the machine
weighs on both. The spread of those ratios is the noise.
"""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from statistics import geometric_mean, median, quantiles

import report
import suite_commands
import suite_files
from baseline import run_driver
from file_phases import PHASES
from filesystems import DATA, Access, Dmafs
from method import interleave
from options import KIB, MIB
from report import Target, number
from suite_client import CLIENT_WORKLOADS
from suite_commands import COMMANDS, Commands, Typed
from workloads import WORKLOADS, Files, Workload, run_fio
from workspace import Workspace

CAT_AND_CP = ("cp-out", "cat-out", "cp-in", "cat-in")
NAMES = [*WORKLOADS, *CAT_AND_CP]
# The share of the other build's speed below which today's counts as slower.
LEAST_RATIO = 0.95

# Rates, so higher is better, by the title of their row.
Rates = dict[str, float]


class Build:
    """One build's peers, each started when it is first needed, and the measurements on them."""

    def __init__(self, workspace: Workspace, stack: ExitStack, folder: Path) -> None:
        self._workspace = workspace
        self._folder = folder
        self._start = partial(Dmafs, workspace, stack, program=folder / "dmafs")

    def _loaded(self, size: int) -> Dmafs:
        dmafs = self._start(size)
        dmafs.load([Dmafs.DEFAULT])
        return dmafs

    @cached_property
    def _for_transfers(self) -> Dmafs:
        return self._loaded(self._workspace.options.size)

    @cached_property
    def _for_commands(self) -> Dmafs:
        return self._loaded(self._workspace.options.command_size)

    @cached_property
    def _for_files(self) -> Dmafs:
        dmafs = self._start(MIB, pool=self._workspace.options.files[0] * 8 * KIB + 64 * MIB)
        suite_files.fill(self._workspace, dmafs, 0)
        return dmafs

    def client(self, workload: Workload) -> Rates:
        # Today's driver times both libraries. Where it was built, it might find the one beside it.
        driver = shutil.copy(self._workspace.built("tests/bench/client"), self._workspace.folder())
        peer = self._for_transfers.peer
        sample = run_driver(self._workspace, ["env", f"LD_LIBRARY_PATH={self._folder}", driver],
                            peer.address, peer.process, workload)
        return {f"Client: {workload.title}, {workload.unit}": workload.rate(sample)}

    def mount(self, workload: Workload) -> Rates:
        """Reads may take another path with O_DIRECT, so they are measured both ways."""
        options = self._workspace.options
        ways = ({"": Access.DEFAULT} if workload.writes else
                {", cold": Access.CACHED, ", O_DIRECT": Access.O_DIRECT})
        with self._for_transfers.mount(Dmafs.DEFAULT) as mount:
            return {f"{workload.title}{way}, {workload.unit}": workload.rate(run_fio(
                self._workspace, workload, mount, access, options.seconds,
                Files([DATA], options.size))) for way, access in ways.items()}

    def command(self, typed: Typed) -> Rates:
        commands = Commands(self._workspace, self._workspace.options.command_size)
        return {f"{typed.title}, MB/s": suite_commands.run_on_new_mount(
            commands, typed, self._for_commands, Dmafs.DEFAULT)}

    def small_files(self) -> Rates:
        costs = suite_files.life_cycle(self._workspace, self._for_files,
                                       dict.fromkeys(PHASES, Dmafs.DEFAULT),
                                       self._workspace.options.files[0])
        return {f"Small files: {phase}, files/s": 1e6 / cost for phase, cost in costs.items()}


def _compare(workspace: Workspace, stack: ExitStack, heading: str,
             measurements: Mapping[str, Callable[[Build], Rates]]) -> list[Target]:
    options = workspace.options
    assert options.against
    builds = [Build(workspace, stack, folder.absolute())
              for folder in (options.build, options.against)]
    rows, targets, middles = [], [], []
    for title, measure in measurements.items():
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
    report.paragraph(f"### {heading}, beside another build")
    report.paragraph(f"The other build is {options.against}. Higher is better. Each of the "
                     f"{options.rounds} rounds gives a ratio; these are their median and quartiles.")
    report.table(["Workload", "today", "other", "today / other", "Quartiles"], rows)
    return [*targets, Target(f"{heading}: geometric mean of today / other", geometric_mean(middles),
                             at_least=LEAST_RATIO)]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    among = workspace.options.workloads_among
    return _compare(workspace, stack, "Reads and writes", {
        **{name: partial(Build.mount, workload=WORKLOADS[name]) for name in among(WORKLOADS)},
        **{name: partial(Build.command, typed=COMMANDS[name]) for name in among(CAT_AND_CP)}})


def run_client(workspace: Workspace, stack: ExitStack) -> list[Target]:
    return _compare(workspace, stack, "The library's client", {
        name: partial(Build.client, workload=CLIENT_WORKLOADS[name])
        for name in workspace.options.workloads_among(CLIENT_WORKLOADS)})


def run_files(workspace: Workspace, stack: ExitStack) -> list[Target]:
    return _compare(workspace, stack, "Small files", {"Small files": Build.small_files})
