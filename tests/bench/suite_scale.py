"""Whether a byte costs more in a larger file, or among more peers."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

import report
from filesystems import DATA, Access, Mount, mount_peers, start_peers
from method import interleave
from options import GIB, KIB, MIB
from report import Target, number
from workloads import Files, Sample, Workload, run_fio
from workspace import Workspace

FILL = Workload("First write of the whole file", "write", MIB)
# Random, so that a short run reaches all parts of a large file.
WORKLOADS = {
    "randread-1m": Workload("Random read 1 MiB", "randread", MIB),
    "randwrite-1m": Workload("Random write 1 MiB", "randwrite", MIB),
    "randread-4k": Workload("Random read 4 KiB", "randread", 4 * KIB),
}
# Runs differ by this much with no change at all.
FLAT = 1.3

Samples = dict[Workload, Mapping[str, list[Sample]]]


@dataclass(frozen=True)
class Case:
    mount: Mount
    files: Files


def _fill(workspace: Workspace, case: Case) -> Sample:
    return run_fio(workspace, FILL, case.mount, Access.DEFAULT, None, case.files)


def _measure(workspace: Workspace, cases: Mapping[str, Case]) -> Samples:
    """O_DIRECT passes every cache by, and idle mounts cost nothing, so they last for all rounds."""
    options = workspace.options
    return {
        workload: interleave(workload.title, {
            name: partial(run_fio, workspace, workload, case.mount, Access.O_DIRECT,
                          options.seconds, case.files)
            for name, case in cases.items()}, options.rounds)
        for workload in (WORKLOADS[name] for name in options.workloads_among(WORKLOADS))}


def _print(heading: str, note: str, names: Sequence[str], samples: Samples) -> list[Target]:
    """Holds each case against the first."""
    rows, targets = [], []
    for workload, results in samples.items():
        costs = {name: (median(run.seconds / run.moved for run in runs) * GIB,
                        median(run.cpu_seconds / run.moved for run in runs) * GIB)
                 for name, runs in results.items()}
        for name in names:
            growth = [cost / first for cost, first in zip(costs[name], costs[names[0]])]
            rows.append([workload.title, name, *map(number, [*costs[name], *growth])])
            if name != names[0]:
                targets.append(Target(f"{workload.title}: time per byte, {name} / {names[0]}",
                                      growth[0], at_most=FLAT))
    report.paragraph(f"### {heading}")
    report.paragraph(note)
    report.table(["Workload", "Case", "Seconds per GiB", "CPU seconds per GiB", "Time / first",
                  "CPU / first"], rows, text_columns=2)
    return targets


def _sizes(workspace: Workspace, stack: ExitStack) -> list[Target]:
    cases = {}
    sizes = (workspace.options.size, workspace.options.large_size)
    # The rest is for the room that a file takes ahead while it grows.
    pools = [["--pool", str(size + size // 4 + 64 * MIB)] for size in sizes]
    for size, peer in zip(sizes, start_peers(workspace, stack, pools)):
        mount = stack.enter_context(mount_peers(workspace, {"peer": peer}))
        (mount.folder / "peer" / DATA).touch()
        cases[f"{size // MIB:,} MiB"] = Case(mount, Files([f"peer/{DATA}"], size))
    report.progress("Sizes: filling the files")
    samples: Samples = {FILL: {name: [_fill(workspace, case)] for name, case in cases.items()}}
    return _print("Cost per byte, by size", "One pool file. Its first write has one round.",
                  list(cases), samples | _measure(workspace, cases))


def _peers(workspace: Workspace, stack: ExitStack) -> list[Target]:
    count = workspace.options.peers
    size = max(workspace.options.size // count // MIB, 1) * MIB
    buffers = [["--buffer", f"{index}={size}"] for index in range(count)]
    report.progress(f"Peers: starting {count + 1}")
    whole, *parts = start_peers(workspace, stack,
                                [[word for flag in buffers for word in flag], *buffers])
    alone = {"all": whole}
    many = {f"p{index}": peer for index, peer in enumerate(parts)}
    on_one = Files([f"all/{index}" for index in range(count)], size)
    on_many = Files([f"p{index}/{index}" for index in range(count)], size)
    layouts = {
        "1 peer": (alone, on_one),
        f"{count} peers, one in use": (alone | dict(list(many.items())[1:]), on_one),
        f"{count} peers in turn": (many, on_many),
    }
    cases = {name: Case(stack.enter_context(mount_peers(workspace, peers)), files)
             for name, (peers, files) in layouts.items()}
    for case in cases.values():
        _fill(workspace, case)
    return _print("Cost per byte, by peers",
                  f"One caller takes {count} buffers of {size // MIB:,} MiB in turn. They are all "
                  "at one peer, or each is at its own. All peers share this machine's cores.",
                  list(cases), _measure(workspace, cases))


def run(workspace: Workspace, _stack: ExitStack) -> list[Target]:
    targets: list[Target] = []
    for part in (_sizes, _peers) if "dmafs" in workspace.options.contenders else ():
        with ExitStack() as stack:
            targets += part(workspace, stack)
    return targets
