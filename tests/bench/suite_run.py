"""Whole commands on a large file under `dmafs run`, beside raw libfabric and a tmpfs."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import report
from baseline import Raw
from filesystems import DATA, Dmafs, dd_onto
from method import interleave
from options import MIB
from report import Target, number, ratio
from workloads import Workload, loopback_carries
from workspace import Command, Workspace

NULL = Path("/dev/null")
READINTO = """import sys
buffer = bytearray(1 << 20)
with open(sys.argv[1], "rb", buffering=0) as file:
    while file.readinto(buffer):
        pass
"""
RUN, FUSE, TMPFS = "dmafs run", "dmafs", "tmpfs"


@dataclass(frozen=True)
class Typed:
    title: str
    command: Callable[[Path, Path], Command]  # Of a source and a target.
    writes: bool = False
    to_file: bool = False  # It reads into a new file on the tmpfs.
    own: bool = False  # `dmafs cp` stands in for it, and needs no mount.


def _dd(source: Path, target: Path) -> Command:
    return ["dd", f"if={source}", f"of={target}", "bs=1M"]


def _cp(source: Path, target: Path) -> Command:
    return ["cp", source, target]


COMMANDS = {
    "run-dd-out": Typed("`dd bs=1M if=REMOTE of=/dev/null`", _dd),
    "run-dd-in": Typed("`dd bs=1M if=LOCAL of=REMOTE conv=notrunc`", dd_onto, writes=True),
    "run-cat": Typed("`cat REMOTE >/dev/null`", lambda source, _: [
        "sh", "-c", 'exec cat "$1" >/dev/null', "sh", source]),
    "run-cp-out": Typed("`cp REMOTE LOCAL`", _cp, to_file=True),
    "run-cp-in": Typed("`cp LOCAL REMOTE`", _cp, writes=True),
    "run-readinto": Typed("Python's `readinto`, 1 MiB at a time", lambda source, _: [
        sys.executable, "-c", READINTO, source]),
    "own-cp-null": Typed("`dmafs cp REMOTE /dev/null`", _dd, own=True),
    "own-cp-out": Typed("`dmafs cp REMOTE LOCAL`", _cp, to_file=True, own=True),
    "own-cp-in": Typed("`dmafs cp LOCAL REMOTE`", dd_onto, writes=True, own=True),
}


class Runs:
    """Each public method gives the MB/s of one run."""

    def __init__(self, workspace: Workspace, dmafs: Dmafs) -> None:
        self._workspace = workspace
        self._size = workspace.options.run_size
        self._source = workspace.random_file(self._size)
        self._local = workspace.folder() / "copy"
        self._dmafs = dmafs

    def _rate(self, typed: Typed, command: Command) -> float:
        if typed.to_file:
            self._local.unlink(missing_ok=True)
        return self._size / self._workspace.time(command) / 1e6

    def _target(self, typed: Typed) -> Path:
        return self._local if typed.to_file else NULL

    def remote(self, typed: Typed, under_run: bool) -> float:
        peer = self._dmafs.peer
        with self._dmafs.mount(Dmafs.RUN if under_run else Dmafs.DEFAULT) as mount:
            remote = mount.folder / DATA
            if typed.own:
                command = (peer.cp(self._source, peer.url(DATA)) if typed.writes else
                           peer.cp(peer.url(DATA), self._target(typed)))
            else:
                command = [*mount.runner, *(typed.command(self._source, remote) if typed.writes
                                            else typed.command(remote, self._target(typed)))]
            with loopback_carries(typed.title, lambda: self._size):
                rate = self._rate(typed, command)
        if typed.to_file:
            self._workspace.run(["cmp", self._source, self._local])
        return rate

    def tmpfs(self, typed: Typed) -> float:
        if typed.writes and not self._local.exists():
            self._workspace.run(_cp(self._source, self._local))
        return self._rate(typed, typed.command(
            self._source, self._local if typed.writes else self._target(typed)))


def _raw_rate(raw: Raw, typed: Typed) -> float:
    workload = Workload(typed.title, "write" if typed.writes else "read", MIB)
    return workload.rate(raw.run(workload))


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    chosen = [COMMANDS[name] for name in options.workloads_among(COMMANDS)]
    if Dmafs.name not in options.contenders or not chosen:
        return []
    dmafs = Dmafs(workspace, stack, options.run_size)
    dmafs.load([Dmafs.DEFAULT])
    raw = Raw(workspace, stack) if Raw.name in options.contenders else None

    runs = Runs(workspace, dmafs)
    rows, targets = [], []
    for typed in chosen:
        each = {RUN: partial(runs.remote, typed, under_run=True),
                TMPFS: partial(runs.tmpfs, typed)}
        if not typed.own:
            each[FUSE] = partial(runs.remote, typed, under_run=False)
        if raw:
            each[raw.name] = partial(_raw_rate, raw, typed)
        rates = {name: median(results) for name, results in
                 interleave(typed.title, each, options.rounds).items()}
        share = ratio(rates[RUN], min(rates[TMPFS], rates.get(Raw.name, 0)))
        rows.append([typed.title, *map(number, [*map(rates.get, (RUN, FUSE, TMPFS, Raw.name)),
                                                share])])
        targets.append(Target(f"{typed.title}: direct / the lesser of raw and tmpfs", share,
                              at_least=0.85))
    report.paragraph("### Commands under dmafs run")
    report.paragraph(f"MB/s for {options.run_size // MIB:,} MiB, from the command's start to its "
                     "exit. LOCAL is on a tmpfs, and in the tmpfs column so is REMOTE. Raw moves "
                     "1 MiB at a time.")
    report.table(["Command", "direct", "through FUSE", TMPFS, Raw.name, "direct / the lesser"],
                 rows)
    return targets
