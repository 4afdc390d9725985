"""What the preload costs a program that gains nothing from it."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median

import report
from filesystems import DATA, Dmafs
from method import interleave
from options import MIB
from report import Target, number
from workspace import BenchError, Workspace

STARTS_PER_REPEAT = 40
SHORT_RUNS_PER_REPEAT = 3
# In 1,024ths of the file. The longer ones end about when the fabric has started.
SHORT_PARTS = (1, 32, 256, 512, 1024)


def _seconds(command: Sequence[str], environment: Mapping[str, str]) -> float:
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, environment), 0)
    if status:
        raise BenchError(f"{command[0]} ended with wait status {status}")
    return time.perf_counter() - start


def _medians(runs: Mapping[str, tuple[Sequence[str], Mapping[str, str]]],
             rounds: int) -> list[float]:
    """In milliseconds."""
    results = interleave("", {name: partial(_seconds, *each) for name, each in runs.items()},
                         rounds)
    return [median(seconds) * 1000 for seconds in results.values()]


def _start(workspace: Workspace, preloaded: Mapping[str, str]) -> Target:
    plain, loaded, launched = _medians({
        "plain": (["true"], os.environ), "loaded": (["true"], preloaded),
        "launched": ([str(workspace.built("dmafs")), "run", "true"], os.environ),
    }, workspace.options.repeats * STARTS_PER_REPEAT)
    report.paragraph(f"`true` takes {plain:.2f} ms, and {loaded:.2f} ms with the preload. "
                     f"`dmafs run true`, which is two programs, takes {launched:.2f} ms.")
    return Target("The preload: milliseconds more to start", max(loaded - plain, 0.001), at_most=1)


def _calls(workspace: Workspace) -> Target:
    times = json.loads(workspace.run([workspace.built("dmafs"), "run",
                                      workspace.built("tests/bench/calls"), workspace.data]))
    report.table(["Call, on no mount", "libc's, ns", "preloaded, ns", "Ratio"],
                 [[name, *map(number, (plain, ours, ours / plain))]
                  for name, (plain, ours) in times.items()])
    return Target("The preload: greatest ratio of a call's time to libc's",
                  max(ours / plain for plain, ours in times.values()), at_most=1.02)


def _short(workspace: Workspace, stack: ExitStack, preloaded: Mapping[str, str]) -> Target:
    size = workspace.options.size
    dmafs = Dmafs(workspace, stack, size)
    dmafs.load([Dmafs.DEFAULT])
    remote = stack.enter_context(dmafs.mount(Dmafs.DEFAULT)).folder / DATA
    rows = {}
    for way, ends in (("Read", [f"if={remote}", "of=/dev/null", "iflag=direct"]),
                      ("Write", ["if=/dev/zero", f"of={remote}", "conv=notrunc"])):
        for count in sorted({max(size // MIB * part // 1024, 1) for part in SHORT_PARTS}):
            command = ["dd", *ends, "bs=1M", f"count={count}", "status=none"]
            rows[f"{way} {count:,} MiB"] = _medians(
                {"plain": (command, os.environ), "loaded": (command, preloaded)},
                workspace.options.repeats * SHORT_RUNS_PER_REPEAT * (1 if count > 32 else 4))
    report.table(["dd on a mount", "Plain, ms", "preloaded, ms", "Ratio"],
                 [[name, *map(number, (plain, ours, ours / plain))]
                  for name, (plain, ours) in rows.items()])
    return Target("The preload: greatest ratio of a short program's time to that without it",
                  max(ours / plain for plain, ours in rows.values()), at_most=1.05)


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    if Dmafs.name not in workspace.options.contenders:
        return []
    preloaded = {**os.environ, "LD_PRELOAD": str(workspace.built("libdmafs-preload.so"))}
    report.paragraph("### What the preload costs")
    return [_start(workspace, preloaded), _calls(workspace), _short(workspace, stack, preloaded)]
