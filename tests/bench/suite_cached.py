"""Small sequential reads through the page cache, which starts each run empty."""

from contextlib import ExitStack
from statistics import median

import report
from filesystems import Dmafs, Nbdfuse
from method import best_run, interleave
from options import KIB
from report import Target, number, ratio
from workloads import Workload
from workspace import Workspace

WORKLOAD = Workload("Read 4 KiB through the page cache", "read", 4 * KIB)


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    chosen = {}
    runs = {}
    for kind, settings in ((Dmafs, [Dmafs.CACHE_OPEN]), (Nbdfuse, Nbdfuse.CACHED)):
        if kind.name in workspace.options.contenders:
            filesystem = kind(workspace, stack, workspace.options.size)
            filesystem.load(settings)
            chosen[kind.name], runs[kind.name] = best_run(workspace, WORKLOAD, filesystem, settings)
    samples = interleave(WORKLOAD.title, runs, workspace.options.rounds)
    rates = {name: median(map(WORKLOAD.rate, results)) for name, results in samples.items()}

    if rates:
        report.paragraph("### Sequential 4 KiB reads, from a cold page cache")
        report.table(["Contender", "Settings", WORKLOAD.unit],
                     [[name, str(chosen[name]), number(rate)] for name, rate in rates.items()],
                     text_columns=2)
    return [Target("Sequential 4 KiB reads: dmafs with cache=open / nbdfuse",
                   ratio(rates.get("dmafs"), rates.get("nbdfuse")), at_least=1)]
