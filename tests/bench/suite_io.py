"""fio on one large file, beside the rivals and raw libfabric."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean, median

import report
from filesystems import Dmafs, Nbdfuse, Setting, Sshfs
from method import best_run, interleave
from options import GIB
from report import Target, number, ratio
from workloads import WORKLOADS, Sample, Workload, run_raw
from workspace import Workspace

RIVALS = ("nbdfuse", "sshfs")

Samples = Mapping[Workload, Mapping[str, list[Sample]]]


def _print_rates(samples: Samples, contenders: list[str]) -> float | None:
    """Returns the geometric mean of dmafs over the best rival of each workload."""
    rows = []
    ratios = []
    for workload, results in samples.items():
        rates = {name: median(map(workload.rate, runs)) for name, runs in results.items()}
        best_rival = max(rates.get(name, 0) for name in RIVALS)
        ours = rates.get("dmafs")
        ratios.append([ratio(ours, best_rival), ratio(ours, rates.get("raw"))])
        rows.append([f"{workload.title}, {workload.unit}",
                     *(number(rates[name]) for name in contenders), *map(number, ratios[-1])])
    means = [geometric_mean(column) if all(column) else None for column in zip(*ratios)]
    rows.append(["Geometric mean", *[""] * len(contenders), *map(number, means)])
    report.table(["Workload", *contenders, "dmafs / best rival", "dmafs / raw"], rows)
    return means[0]


def _print_costs(samples: Samples) -> None:
    report.table(
        ["Workload", "Contender", "p50, µs", "p99, µs", "CPU seconds per GiB"],
        [[workload.title, name,
          number(median(run.p50 for run in runs) * 1e6),
          number(median(run.p99 for run in runs) * 1e6),
          number(median(run.cpu_seconds / run.moved for run in runs) * GIB)]
         for workload, results in samples.items() for name, runs in results.items()],
        text_columns=2)


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    filesystems = [kind(workspace, stack) for kind in (Dmafs, Nbdfuse, Sshfs)
                   if kind.name in options.contenders]
    for filesystem in filesystems:
        filesystem.load([each for group in filesystem.settings.values() for each in group])

    samples = {}
    chosen: list[tuple[Workload, str, Setting]] = []
    for workload in (WORKLOADS[name] for name in options.workloads):
        runs: dict[str, Callable[[], Sample]] = {}
        for filesystem in filesystems:
            setting, runs[filesystem.name] = best_run(workspace, workload, filesystem,
                                                      filesystem.settings[workload.pattern])
            chosen.append((workload, filesystem.name, setting))
        if "raw" in options.contenders:
            runs["raw"] = partial(run_raw, workspace, workload)
        samples[workload] = interleave(workload.title, runs, options.rounds)

    report.paragraph("### Reads and writes")
    mean = _print_rates(samples, options.contenders)
    _print_costs(samples)
    if rows := [[workload.title, name, str(setting)]
                for workload, name, setting in chosen if name in RIVALS]:
        report.table(["Workload", "Rival", "Its best settings"], rows, text_columns=3)

    complete = len(samples) == len(WORKLOADS) and set(RIVALS) <= set(options.contenders)
    return [Target("Reads and writes: geometric mean of dmafs / best rival",
                   mean if complete else None, at_least=1.5)]
