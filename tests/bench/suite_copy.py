"""What growing a file costs: cp into a pool, beside dd onto memory that is there already."""

from contextlib import ExitStack
from statistics import median

import report
from filesystems import DATA, Dmafs, dd_onto
from method import interleave
from report import Target, number
from workspace import Command, Workspace

CP = "`cp` into a new pool file"
DD = "`dd bs=1M conv=notrunc` onto a buffer"


def _measure(workspace: Workspace, stack: ExitStack) -> dict[str, float]:
    """The median MB/s of each command."""
    size = workspace.options.size
    # The second half is for the room that a file takes ahead while it grows.
    dmafs = Dmafs(workspace, stack, size, pool=2 * size)
    dmafs.load([Dmafs.DEFAULT])
    folder = stack.enter_context(dmafs.mount(Dmafs.DEFAULT)).folder

    def rate(command: Command) -> float:
        return size / workspace.time(command) / 1e6

    def copy() -> float:
        result = rate(["cp", workspace.data, folder / "copy"])
        workspace.run(["cmp", workspace.data, folder / "copy"])
        workspace.run(["rm", folder / "copy"])
        return result

    runs = {CP: copy, DD: lambda: rate(dd_onto(workspace.data, folder / DATA))}
    rates = interleave("Copy", runs, workspace.options.rounds)
    return {command: median(results) for command, results in rates.items()}


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    share = None
    if Dmafs.name in workspace.options.contenders:
        rates = _measure(workspace, stack)
        share = rates[CP] / rates[DD]
        report.paragraph("### Copying in from tmpfs")
        report.table(["Command", "MB/s"], [[name, number(rate)] for name, rate in rates.items()])
    return [Target("Copying in: cp into the pool / dd onto a buffer", share, at_least=0.6)]
