"""Many small files in one directory: of a dmafs pool, and of a tmpfs through sshfs.

The same number of files is timed in a directory that holds no others, and in one that is filled up
to the larger number.
"""

import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import file_phases
import report
from file_phases import FILE_SIZE, FILL, PHASES
from filesystems import Dmafs, Filesystem, Setting, Sshfs
from method import interleave
from options import KIB, MIB
from report import Target, number, ratio
from workspace import Workspace

TOTAL = "Total"
TRIAL_FILES = 1000


def run_phase(workspace: Workspace, phase: str, top: Path, count: int, others: int) -> str:
    return workspace.run([sys.executable, file_phases.__file__, phase, top / f"with-{others}",
                          str(count), str(others)])


def fill(workspace: Workspace, filesystem: Filesystem, others: int) -> None:
    if isinstance(filesystem, Sshfs):
        run_phase(workspace, FILL, filesystem.export, 0, others)
    else:
        with filesystem.mount(Dmafs.DEFAULT) as mount:
            run_phase(workspace, FILL, mount.folder, 0, others)


def life_cycle(workspace: Workspace, filesystem: Filesystem, settings: Mapping[str, Setting],
               count: int, others: int = 0) -> dict[str, float]:
    """Microseconds a file for each phase. Each has a new mount, and so has nothing cached."""
    costs = {}
    for phase in PHASES:
        with filesystem.mount(settings[phase]) as mount:
            costs[phase] = float(run_phase(workspace, phase, mount.folder, count, others)) * 1e6
    return costs


def _best_settings(workspace: Workspace, sshfs: Sshfs) -> dict[str, Setting]:
    count = min(TRIAL_FILES, workspace.options.files[0])
    report.progress("Small files: trying settings for sshfs")
    trials = {setting: life_cycle(workspace, sshfs, dict.fromkeys(PHASES, setting), count)
              for setting in Sshfs.FOR_SMALL_FILES}
    return {phase: min(trials, key=lambda setting: trials[setting][phase]) for phase in PHASES}


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    few, many = options.files
    entrants: dict[str, tuple[Filesystem, Mapping[str, Setting]]] = {}
    if Dmafs.name in options.contenders:
        dmafs = Dmafs(workspace, stack, MIB, pool=many * 8 * KIB + 64 * MIB)
        fill(workspace, dmafs, 0)
        entrants[dmafs.name] = dmafs, dict.fromkeys(PHASES, Dmafs.DEFAULT)
    if Sshfs.name in options.contenders:
        sshfs = Sshfs(workspace, stack, 0)
        fill(workspace, sshfs, 0)
        entrants[sshfs.name] = sshfs, _best_settings(workspace, sshfs)

    costs: dict[tuple[str, int, str], float] = {}
    for count, rounds in ((few, options.rounds), (many, options.large_rounds)):
        for filesystem, _ in entrants.values() if count > few else ():
            report.progress(f"Small files: filling a directory of {filesystem.name}")
            fill(workspace, filesystem, count - few)
        runs = {name: partial(life_cycle, workspace, *entrant, few, count - few)
                for name, entrant in entrants.items()}
        for name, cycles in interleave(f"{count:,} small files", runs, rounds).items():
            for phase in PHASES:
                costs[name, count, phase] = median(cycle[phase] for cycle in cycles)
            costs[name, count, TOTAL] = sum(costs[name, count, phase] for phase in PHASES)

    def growth(phase: str) -> float | None:
        return ratio(costs.get(("dmafs", many, phase)), costs.get(("dmafs", few, phase)))

    def against_sshfs(count: int, phase: str) -> float | None:
        return ratio(costs.get(("dmafs", count, phase)), costs.get(("sshfs", count, phase)))

    if entrants:
        columns = [(name, count) for name in entrants for count in options.files]
        report.paragraph("### Small files")
        report.paragraph(f"Microseconds per file of {FILE_SIZE:,} bytes, so lower is better. "
                         f"With {many:,} in the directory, all are listed and the last {few:,} "
                         f"are timed. Rounds with that many: {options.large_rounds}.")
        report.table(
            ["Phase", *(f"{name}, {count:,}" for name, count in columns),
             f"dmafs, {many:,} / {few:,}",
             *(f"dmafs / sshfs, {count:,}" for count in options.files)],
            [[phase, *(number(costs[name, count, phase]) for name, count in columns),
              number(growth(phase)),
              *(number(against_sshfs(count, phase)) for count in options.files)]
             for phase in (*PHASES, TOTAL)])
    if Sshfs.name in entrants:
        report.table(["Phase", "Best settings of sshfs"],
                     [[phase, str(setting)] for phase, setting in entrants[Sshfs.name][1].items()],
                     text_columns=2)
    return [
        Target(f"Small files: total cost per file at {many:,} / at {few:,}", growth(TOTAL),
               at_least=1 / 1.5, at_most=1.5),
        *(Target(f"Small files: total cost of dmafs / sshfs at {count:,}",
                 against_sshfs(count, TOTAL), at_most=1) for count in options.files),
    ]
