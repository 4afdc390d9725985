"""Everyday jobs, each repeated on mounts that stay, beside sshfs with its caches and a tmpfs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median

import report
from filesystems import Dmafs, Filesystem, Setting, Sshfs, Tmpfs
from jobs import JOBS, LARGE, Job, Jobs
from method import best_setting, interleave
from options import MIB
from report import Target, number, ratio
from workspace import Workspace

BEST = "sshfs at its best"
PLAIN = "sshfs at its defaults"


@dataclass(frozen=True)
class Run:
    seconds: float
    messages: int


@contextmanager
def _warmed_up(jobs: Jobs, job: Job, filesystem: Filesystem,
               setting: Setting) -> Iterator[Callable[[], Run]]:
    """Runs the job once on new mounts, and gives a function that runs it there again."""
    with ExitStack() as stack:
        mounts = [stack.enter_context(filesystem.mount(setting)) for _ in range(job.mounts)]

        def messages() -> int:
            return sum(mount.counter("messages") for mount in mounts)

        def run_once() -> Run:
            before = messages()
            seconds = job.run(jobs, [mount.folder for mount in mounts])
            return Run(seconds, messages() - before)

        run_once()
        yield run_once


def _trial(jobs: Jobs, job: Job, sshfs: Sshfs, setting: Setting) -> float:
    with _warmed_up(jobs, job, sshfs, setting) as run_once:
        return 1 / run_once().seconds


def _measure(workspace: Workspace, jobs: Jobs, job: Job,
             entrants: Mapping[str, tuple[Filesystem, Setting]]) -> dict[str, Run]:
    with ExitStack() as stack:
        runs = {name: stack.enter_context(_warmed_up(jobs, job, *entrant))
                for name, entrant in entrants.items()}
        results = interleave(job.title, runs, workspace.options.repeats)
    return {name: Run(median(each.seconds for each in repeats),
                      round(median(each.messages for each in repeats)))
            for name, repeats in results.items()}


def _print(medians: Mapping[Job, Mapping[str, Run]]) -> list[Target]:
    def speed(row: Mapping[str, Run], name: str, rival: str) -> float | None:
        return ratio(row[rival].seconds, row[name].seconds) if {name, rival} <= set(row) else None

    names = list(next(iter(medians.values())))
    pairs = {"dmafs / best": (Dmafs.name, BEST), "dmafs / defaults": (Dmafs.name, PLAIN),
             "tmpfs / best": (Tmpfs.name, BEST)}
    speeds = {job: [speed(row, *pair) for pair in pairs.values()] for job, row in medians.items()}
    means = [geometric_mean(column) if all(column) else None for column in zip(*speeds.values())]
    report.table(["Job", *names, *pairs, "Control messages"], [
        *([job.title, *(number(row[name].seconds * 1000) for name in names),
           *map(number, speeds[job]),
           f"{row[Dmafs.name].messages:,}" if Dmafs.name in row else report.ABSENT]
          for job, row in medians.items()),
        ["Geometric mean", *[""] * len(names), *map(number, means), ""]])
    return [
        *(Target(f"{job.title}: dmafs / {BEST}", row[0], at_least=0.95)
          for job, row in speeds.items()),
        Target(f"Everyday jobs: geometric mean of dmafs / {BEST}",
               means[0] if len(medians) == len(JOBS) else None, at_least=2),
    ]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    if not (chosen := [JOBS[name] for name in options.workloads_among(JOBS)]):
        return []
    tmpfs = Tmpfs(workspace, stack, 0)
    jobs = Jobs(workspace, tmpfs.folder)
    entrants: dict[str, tuple[Filesystem, Setting]] = {}
    if Dmafs.name in options.contenders:
        dmafs = Dmafs(workspace, stack, MIB, pool=options.command_size + 512 * MIB)
        with dmafs.mount(Dmafs.DEFAULT) as mount:
            # Python's bytecode is good only beside a source with the same mtime.
            workspace.run(["cp", "-r", "--preserve=timestamps", tmpfs.folder / "tree",
                           tmpfs.folder / LARGE, mount.folder])
        entrants[dmafs.name] = dmafs, Dmafs.DEFAULT
    sshfs = Sshfs(workspace, stack, 0, tmpfs) if Sshfs.name in options.contenders else None

    medians, settings = {}, []
    for job in chosen:
        if sshfs:
            best = best_setting(f"{job.title}: sshfs", "runs/s", Sshfs.FOR_REPEATS,
                                partial(_trial, jobs, job, sshfs))
            entrants |= {BEST: (sshfs, best), PLAIN: (sshfs, Sshfs.DEFAULT)}
        medians[job] = _measure(workspace, jobs, job,
                                entrants | {tmpfs.name: (tmpfs, Tmpfs.DEFAULT)})
        if sshfs:
            # A short trial may have passed over the defaults wrongly.
            if medians[job][PLAIN].seconds < medians[job][BEST].seconds:
                best, medians[job][BEST] = Sshfs.DEFAULT, medians[job][PLAIN]
            settings.append([job.title, str(best)])

    report.paragraph("### Everyday jobs")
    report.paragraph(f"Milliseconds, as the median of {options.repeats} runs after one that warms "
                     "up. The mounts stay, and the sides take turns. The ratios are of speed, so "
                     f"higher is better. {jobs.describe()} The large file has "
                     f"{options.command_size // MIB:,} MiB.")
    targets = _print(medians)
    if settings:
        report.table(["Job", "Best settings of sshfs"], settings, text_columns=2)
    return targets
