"""fio on one large file, beside the rivals and raw libfabric."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import chart
import report
from baseline import Raw
from filesystems import Dmafs, Nbdfuse, Setting, Sshfs
from method import best_run, interleave
from options import Options
from report import Target, number, ratio
from workloads import WORKLOADS, Sample, Workload, median_costs
from workspace import Workspace

RIVALS = ("nbdfuse", "sshfs")

Samples = Mapping[Workload, Mapping[str, list[Sample]]]
Rates = Mapping[Workload, Mapping[str, float]]


def _print_rates(rates: Rates, options: Options) -> list[Target]:
    over_rival = {workload: ratio(row.get("dmafs"), max(row.get(name, 0) for name in RIVALS))
                  for workload, row in rates.items()}
    over_raw = {workload: ratio(row.get("dmafs"), row.get(Raw.name))
                for workload, row in rates.items()}
    columns = [[value for value in column.values() if value] for column in (over_rival, over_raw)]
    means = [geometric_mean(column) if column else None for column in columns]
    report.table(["Workload", *options.contenders, "dmafs / best rival", "dmafs / raw"], [
        *([f"{workload.title}, {workload.unit}",
           *(number(row[name]) for name in options.contenders),
           number(over_rival[workload]), number(over_raw[workload])]
          for workload, row in rates.items()),
        ["Geometric mean", *[""] * len(options.contenders), *map(number, means)]])

    complete = len(columns[0]) == len(WORKLOADS) and set(RIVALS) <= set(options.contenders)
    return [
        Target("Reads and writes: geometric mean of dmafs / best rival",
               means[0] if complete else None, at_least=2.5),
        Target("Reads and writes: least of dmafs / best rival",
               min(columns[0]) if complete else None, at_least=1.5),
        Target("Read 1 MiB: dmafs / raw", over_raw.get(WORKLOADS["read-1m"]), at_least=0.75),
    ]


def _print_costs(samples: Samples) -> None:
    report.table(["Workload", "Contender", *report.COSTS],
                 [[workload.title, name, *map(number, median_costs(runs))]
                  for workload, results in samples.items() for name, runs in results.items()],
                 text_columns=2)


def _write_chart(path: Path, rates: Rates) -> None:
    panels = {f"{workload.title}, {workload.unit}": row for workload, row in rates.items()}
    path.write_text(chart.draw(panels, "TCP over loopback. Longer is faster. Raw is libfabric "
                               "alone, with no filesystem."), encoding="utf-8")


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    workloads = [WORKLOADS[name] for name in options.workloads_among(WORKLOADS)]
    if not workloads:
        return []
    raw = Raw(workspace, stack) if Raw.name in options.contenders else None
    filesystems = [kind(workspace, stack, options.size) for kind in (Dmafs, Nbdfuse, Sshfs)
                   if kind.name in options.contenders]
    for filesystem in filesystems:
        filesystem.load([each for group in filesystem.settings.values() for each in group])

    samples = {}
    chosen: list[tuple[Workload, str, Setting]] = []
    for workload in workloads:
        runs: dict[str, Callable[[], Sample]] = {}
        for filesystem in filesystems:
            setting, runs[filesystem.name] = best_run(workspace, workload, filesystem,
                                                      filesystem.settings[workload.pattern])
            chosen.append((workload, filesystem.name, setting))
        if raw:
            runs[raw.name] = partial(raw.run, workload)
        samples[workload] = interleave(workload.title, runs, options.rounds)

    rates = {workload: {name: median(map(workload.rate, runs)) for name, runs in results.items()}
             for workload, results in samples.items()}
    report.paragraph("### Reads and writes")
    targets = _print_rates(rates, options)
    _print_costs(samples)
    if rows := [[workload.title, name, str(setting)] for workload, name, setting in chosen]:
        report.table(["Workload", "Contender", "Its best settings"], rows, text_columns=3)
    if options.chart:
        _write_chart(options.chart, rates)
    return targets
