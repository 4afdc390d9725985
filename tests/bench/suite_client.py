"""The library's client and `dmafs cp`, beside raw libfabric with as many transfers in flight."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import report
from baseline import Raw, run_driver
from filesystems import DATA, Peer, start_peers
from method import interleave
from options import KIB, MIB
from report import Target, number, ratio
from workloads import Sample, Workload, loopback_carries, median_costs
from workspace import Workspace

CLIENT = "client"
# As tools/common/link.h has them.
CP_BLOCK = MIB
CP_IN_FLIGHT = 4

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
CP = "cp"
NAMES = [*CLIENT_WORKLOADS, CP]


def _client(workspace: Workspace, peer: Peer, raw: Raw | None) -> list[Target]:
    options = workspace.options
    rows, cost_rows, targets = [], [], []
    for workload in (CLIENT_WORKLOADS[name] for name in options.workloads_among(CLIENT_WORKLOADS)):
        runs: dict[str, Callable[[], Sample]] = {
            CLIENT: partial(run_driver, workspace, [workspace.built("tests/bench/client")],
                            peer.address, peer.process, workload)}
        if raw:
            runs[raw.name] = partial(raw.run, workload)
        samples = interleave(workload.title, runs, options.rounds)
        rates = {name: median(map(workload.rate, results)) for name, results in samples.items()}
        share = ratio(rates[CLIENT], rates.get(Raw.name))
        rows.append([f"{workload.title}, {workload.unit}",
                     *map(number, (rates[CLIENT], rates.get(Raw.name), share))])
        cost_rows += [[workload.title, name, *map(number, median_costs(results))]
                      for name, results in samples.items()]
        targets.append(Target(f"Client / raw: {workload.title}", share,
                              at_least=0.9 if workload.block == MIB else 0.8))
    if rows:
        report.paragraph("### The library's client")
        report.table(["Workload", CLIENT, Raw.name, "client / raw"], rows)
        report.table(["Workload", "Contender", *report.COSTS], cost_rows, text_columns=2)
    return targets


def _cp_runs(workspace: Workspace, peer: Peer) -> Mapping[tuple[str, str], Callable[[], float]]:
    """By title and the pattern of raw that it is held against. Each gives its seconds."""
    remote = peer.url(DATA)
    local = workspace.folder() / "copy"

    def copy(source: str | Path, target: str | Path) -> float:
        with loopback_carries("dmafs cp", lambda: workspace.options.size):
            return workspace.time(peer.cp(source, target))

    def copy_out() -> float:
        seconds = copy(remote, local)
        workspace.run(["cmp", workspace.data, local])
        local.unlink()
        return seconds

    return {
        ("From the peer to /dev/null", "read"): partial(copy, remote, "/dev/null"),
        ("From the peer to a new tmpfs file", "read"): copy_out,
        ("From a tmpfs file onto a full buffer", "write"): partial(copy, workspace.data, remote),
    }


def _cp(workspace: Workspace, peer: Peer, raw: Raw | None) -> list[Target]:
    size = workspace.options.size

    def raw_seconds(baseline: Raw, pattern: str) -> float:
        sample = baseline.run(Workload(pattern, pattern, CP_BLOCK, CP_IN_FLIGHT))
        return sample.seconds / sample.moved * size

    copies = _cp_runs(workspace, peer)
    runs = dict(copies)
    runs["start-up", ""] = partial(workspace.time, peer.cp(peer.url("byte"), "/dev/null"))
    if raw:
        runs |= {(raw.name, way): partial(raw_seconds, raw, way) for way in ("read", "write")}
    seconds = {key: median(results) for key, results in
               interleave("dmafs cp", runs, workspace.options.rounds).items()}
    start_up = seconds["start-up", ""]

    rows, targets = [], []
    for title, pattern in copies:
        whole = size / 1e6 / seconds[title, pattern]
        net = ratio(size / 1e6, max(seconds[title, pattern] - start_up, 0))
        baseline = ratio(size / 1e6, seconds.get((Raw.name, pattern)))
        rows.append([title, *map(number, (whole, net, baseline, ratio(whole, baseline),
                                          ratio(net, baseline)))])
        targets.append(Target(f"Whole `dmafs cp` / raw: {title}", ratio(whole, baseline),
                              at_least=0.9))
    report.paragraph("### dmafs cp")
    report.paragraph(f"MB/s for {size // MIB:,} MiB. The whole command is timed from its start to "
                     f"its exit. Start-up is the {start_up:.2f} s that it takes to copy one byte. "
                     f"Raw has {CP_IN_FLIGHT} blocks of 1 MiB in flight, no start-up and no file.")
    report.table(["Copy", "Whole command", "Less start-up", Raw.name, "whole / raw",
                  "less start-up / raw"], rows)
    return targets


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    if "dmafs" not in options.contenders:
        return []
    [peer] = start_peers(workspace, stack,
                         [["--buffer", f"{DATA}={options.size}", "--buffer", "byte=1"]])
    workspace.run(peer.cp(workspace.data, peer.url(DATA)))
    raw = Raw(workspace, stack) if Raw.name in options.contenders else None
    # First, while the buffer still equals the file.
    targets = _cp(workspace, peer, raw) if options.workloads_among([CP]) else []
    return _client(workspace, peer, raw) + targets
