"""fio on one large file, beside the rivals and raw libfabric."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import chart
import report
from baseline import Raw
from filesystems import Dmafs, Nbdfuse, Setting, Sshfs
from method import best_run, interleave, run_on_new_mount
from report import Target, number, ratio
from workloads import WORKLOADS, Sample, Workload, median_costs
from workspace import Workspace

RIVALS = ("nbdfuse", "sshfs")
RUN = "dmafs run"

Samples = Mapping[Workload, Mapping[str, list[Sample]]]
Rates = Mapping[Workload, Mapping[str, float]]


def _print_rates(rates: Rates) -> list[Target]:
    def shares(name: str, others: Sequence[str]) -> list[float | None]:
        return [ratio(row.get(name), max(row.get(other, 0) for other in others))
                for row in rates.values()]

    names = list(next(iter(rates.values())))
    columns = {f"{name} / {title}": shares(name, others) for name in (RUN, Dmafs.name)
               for title, others in (("best rival", RIVALS), ("raw", [Raw.name]))}
    known = {title: [value for value in column if value] for title, column in columns.items()}
    means = {title: geometric_mean(column) if column else None for title, column in known.items()}
    report.table(["Workload", *names, *columns], [
        *([f"{workload.title}, {workload.unit}", *map(number, [*row.values(), *ratios])]
          for (workload, row), *ratios in zip(rates.items(), *columns.values())),
        ["Geometric mean", *[""] * len(names), *map(number, means.values())]])

    def over_all(title: str, mean: float, least: float) -> list[Target]:
        complete = len(known[title]) == len(WORKLOADS) and (
            title.endswith("raw") or set(RIVALS) <= set(names))
        return [Target(f"Reads and writes: geometric mean of {title}",
                       means[title] if complete else None, at_least=mean),
                Target(f"Reads and writes: least of {title}",
                       min(known[title]) if complete else None, at_least=least)]

    return [*over_all(f"{RUN} / raw", 0.85, 0.75), *over_all("dmafs / best rival", 2.5, 1.5),
            Target("Read 1 MiB: dmafs / raw",
                   dict(zip(rates, columns["dmafs / raw"])).get(WORKLOADS["read-1m"]),
                   at_least=0.75)]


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
            if isinstance(filesystem, Dmafs):
                runs[RUN] = partial(run_on_new_mount, workspace, workload, filesystem, Dmafs.RUN,
                                    options.seconds)
            setting, runs[filesystem.name] = best_run(workspace, workload, filesystem,
                                                      filesystem.settings[workload.pattern])
            chosen.append((workload, filesystem.name, setting))
        if raw:
            runs[raw.name] = partial(raw.run, workload)
        samples[workload] = interleave(workload.title, runs, options.rounds)

    rates = {workload: {name: median(map(workload.rate, runs)) for name, runs in results.items()}
             for workload, results in samples.items()}
    report.paragraph("### Reads and writes")
    targets = _print_rates(rates)
    _print_costs(samples)
    if rows := [[workload.title, name, str(setting)] for workload, name, setting in chosen]:
        report.table(["Workload", "Contender", "Its best settings"], rows, text_columns=3)
    if options.chart:
        _write_chart(options.chart, rates)
    return targets
