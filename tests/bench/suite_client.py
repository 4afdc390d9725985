"""The library's client, beside raw libfabric with as many transfers in flight."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from statistics import median

import report
from baseline import Raw, run_driver
from filesystems import DATA, start_peers
from method import interleave
from options import KIB, MIB
from report import Target, number, ratio
from workloads import Sample, Workload, median_costs
from workspace import Command, Workspace

CLIENT_WORKLOADS = {
    f"{pattern}-{name}" + (f"-{count}" if count > 1 else ""): Workload(
        f"{title}, " + (f"{count} in flight" if count > 1 else "blocking"), pattern, block, count)
    for title, pattern, name, block, several in (
        ("Read 1 MiB", "read", "1m", MIB, 4),
        ("Write 1 MiB", "write", "1m", MIB, 4),
        ("Random read 4 KiB", "randread", "4k", 4 * KIB, 8),
        ("Random write 4 KiB", "randwrite", "4k", 4 * KIB, 8),
    )
    for count in (1, several)
}


def beside_raw(workspace: Workspace, stack: ExitStack, title: str, client: str, driver: Command,
               names: Collection[str], small_share: float) -> list[Target]:
    """The targets are 0.9 of raw for 1 MiB, and `small_share` for 4 KiB."""
    options = workspace.options
    if "dmafs" not in options.contenders or not options.workloads_among(names):
        return []
    [peer] = start_peers(workspace, stack, [["--buffer", f"{DATA}={options.size}"]])
    workspace.run(peer.cp(workspace.data, peer.url(DATA)))
    raw = Raw(workspace, stack) if Raw.name in options.contenders else None
    rows, cost_rows, targets = [], [], []
    for workload in (CLIENT_WORKLOADS[name] for name in options.workloads_among(names)):
        runs: dict[str, Callable[[], Sample]] = {
            client: partial(run_driver, workspace, driver, peer.address, peer.process, workload)}
        if raw:
            runs[raw.name] = partial(raw.run, workload)
        samples = interleave(workload.title, runs, options.rounds)
        rates = {name: median(map(workload.rate, results)) for name, results in samples.items()}
        share = ratio(rates[client], rates.get(Raw.name))
        rows.append([f"{workload.title}, {workload.unit}",
                     *map(number, (rates[client], rates.get(Raw.name), share))])
        cost_rows += [[workload.title, name, *map(number, median_costs(results))]
                      for name, results in samples.items()]
        targets.append(Target(f"{client.capitalize()} / raw: {workload.title}", share,
                              at_least=0.9 if workload.block == MIB else small_share))
    report.paragraph(f"### {title}")
    report.table(["Workload", client, Raw.name, f"{client} / raw"], rows)
    report.table(["Workload", "Contender", *report.COSTS], cost_rows, text_columns=2)
    return targets


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    return beside_raw(workspace, stack, "The library's client", "client",
                      [workspace.built("tests/bench/client")], CLIENT_WORKLOADS, 0.8)
