"""A small file's life, alone and while another mount is busy in another directory of the pool.

The neighbour also takes processor time, which says nothing about dmafs. So the time is held against
that beside a neighbour who is as busy on another peer.
"""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from statistics import median

import file_lives
import report
from file_phases import FILE_SIZE
from filesystems import Dmafs, Mount
from method import interleave
from options import MIB
from report import Target, number, ratio
from suite_scale import FLAT
from workspace import BenchError, Workspace

LIVES = 2000
ALONE = "Alone"
ELSEWHERE = "A mount is busy on another peer"
BESIDE = "A mount is busy in another directory"


def _lives(workspace: Workspace, mount: Mount, neighbour: Mount | None) -> tuple[float, float]:
    """The control messages and the microseconds for each file."""
    script = [sys.executable, "-B", file_lives.__file__]
    with ExitStack() as stack:
        busy = None
        if neighbour:
            ready = workspace.folder() / "ready"
            busy = stack.enter_context(workspace.daemon(
                [*script, tempfile.mkdtemp(dir=neighbour.folder / "theirs"), file_lives.FOREVER,
                 ready], ready.exists))
        before = mount.counter("messages")
        seconds = float(workspace.run([*script, mount.folder / "ours", str(LIVES)]))
        messages = mount.counter("messages") - before
        if busy and busy.poll() is not None:
            raise BenchError("the neighbour did not stay busy")
    return messages / LIVES, seconds * 1e6


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    if Dmafs.name not in options.contenders:
        return []
    shared, other = (Dmafs(workspace, stack, MIB, pool=256 * MIB) for _ in range(2))
    ours, beside, elsewhere = (stack.enter_context(dmafs.mount(Dmafs.DEFAULT))
                               for dmafs in (shared, shared, other))
    for folder in (ours.folder / "ours", beside.folder / "theirs", elsewhere.folder / "theirs"):
        folder.mkdir()
    runs = {case: partial(_lives, workspace, ours, neighbour)
            for case, neighbour in ((ALONE, None), (ELSEWHERE, elsewhere), (BESIDE, beside))}
    messages, times = {}, {}
    for case, results in interleave("A small file's life", runs, options.repeats).items():
        messages[case], times[case] = map(median, zip(*results))

    report.paragraph("### A small file's life")
    report.paragraph(f"Create, write {FILE_SIZE:,} bytes, close, stat and remove, as the median of "
                     f"{options.repeats} runs of {LIVES:,} files. The busy mount does the same, "
                     "on the same cores.")
    report.table(["Case", "Control messages", "µs", "Time / alone"],
                 [[case, *map(number, (messages[case], times[case], times[case] / times[ALONE]))]
                  for case in runs])
    return [
        Target("A small file's life: control messages, beside a busy mount / alone",
               ratio(messages[BESIDE], messages[ALONE]), at_most=1.05),
        Target("A small file's life: time, beside a busy mount / with that on another peer",
               times[BESIDE] / times[ELSEWHERE], at_most=FLAT),
    ]
