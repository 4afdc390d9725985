"""The commands that users type, each timed whole on a new mount."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import report
from filesystems import DATA, Dmafs, Filesystem, Mount, Nbdfuse, Setting, Sshfs
from method import best_setting, interleave
from options import MIB
from report import Target, number, ratio
from workloads import mount_carries
from workspace import BenchError, Command, Workspace, describe

DEFAULT = "dmafs"
CACHED = "dmafs, cache=open"
NULL = Path(os.devnull)


def _redirected(program: str, source: Path, target: Path) -> Command:
    return ["sh", "-c", f'exec {program} "$1" >"$2"', "sh", source, target]


class Commands:
    """Each public method runs one on the mount's copy of the data, and gives its MB/s."""

    def __init__(self, workspace: Workspace, size: int) -> None:
        self._workspace = workspace
        self._size = size
        self._source = workspace.random_file(size)
        self._copy = workspace.folder() / "copy"

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self._source.read_bytes()).hexdigest()

    def _whole_file(self, command: Command, mount: Mount, writes: bool) -> float:
        with mount_carries(describe(command), mount, writes, lambda: self._size):
            return self._size / self._workspace.time(command) / 1e6

    def _dd(self, source: Path, target: Path, mount: Mount, writes: bool) -> float:
        """Blocks this small may need minutes for the file, so dd is interrupted after a run."""
        def moved() -> int:
            match = re.search(r"^(\d+) bytes", self._copy.read_text(), re.MULTILINE)
            if not match or "dd:" in self._copy.read_text():
                raise BenchError(f"dd failed:\n{self._copy.read_text()}")
            return int(match[1])

        script = 'timeout --foreground -s INT "$1" dd if="$2" of="$3" 2>"$4" || [ $? = 124 ]'
        with mount_carries("dd", mount, writes, moved):
            seconds = self._workspace.time(["sh", "-c", script, "sh",
                                            str(self._workspace.options.seconds / 2), source,
                                            target, self._copy])
        return moved() / seconds / 1e6

    def cp_out(self, mount: Mount) -> float:
        self._copy.unlink(missing_ok=True)
        rate = self._whole_file(["cp", mount.folder / DATA, self._copy], mount, writes=False)
        self._workspace.run(["cmp", self._source, self._copy])
        self._copy.unlink()
        return rate

    def cat_out(self, mount: Mount) -> float:
        return self._whole_file(_redirected("cat", mount.folder / DATA, NULL), mount, writes=False)

    def sha256sum(self, mount: Mount) -> float:
        rate = self._whole_file(_redirected("sha256sum", mount.folder / DATA, self._copy), mount,
                                writes=False)
        if not self._copy.read_text().startswith(self._digest):
            raise BenchError(f"{mount.folder / DATA} has the wrong digest")
        return rate

    def dd_out(self, mount: Mount) -> float:
        return self._dd(mount.folder / DATA, NULL, mount, writes=False)

    def cp_in(self, mount: Mount) -> float:
        return self._whole_file(["cp", self._source, mount.folder / DATA], mount, writes=True)

    def cat_in(self, mount: Mount) -> float:
        return self._whole_file(_redirected("cat", self._source, mount.folder / DATA), mount,
                                writes=True)

    def dd_in(self, mount: Mount) -> float:
        # Or the run would pay for cutting off however much the one before it had left.
        self._workspace.run(["dd", f"if={NULL}", f"of={mount.folder / DATA}"])
        return self._dd(self._source, mount.folder / DATA, mount, writes=True)


@dataclass(frozen=True)
class Typed:
    title: str
    pattern: str
    run: Callable[[Commands, Mount], float]
    at_defaults: float | None = None  # The share of the best rival's rate that they must reach.


# They run in this order, as the last leaves the file short.
COMMANDS = {
    "cp-out": Typed("`cp REMOTE LOCAL`", "read", Commands.cp_out),
    "cat-out": Typed("`cat REMOTE >/dev/null`", "read", Commands.cat_out),
    "sha256sum": Typed("`sha256sum REMOTE`", "read", Commands.sha256sum, at_defaults=0.95),
    "dd-out": Typed("`dd if=REMOTE of=/dev/null`", "read", Commands.dd_out),
    "cp-in": Typed("`cp LOCAL REMOTE`", "write", Commands.cp_in),
    "cat-in": Typed("`cat LOCAL >REMOTE`", "write", Commands.cat_in),
    "dd-in": Typed("`dd if=LOCAL of=REMOTE`", "write", Commands.dd_in),
}


def run_on_new_mount(commands: Commands, typed: Typed, filesystem: Filesystem,
                     setting: Setting) -> float:
    with filesystem.mount(setting) as mount:
        return typed.run(commands, mount)


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    size = options.command_size
    commands = Commands(workspace, size)
    rivals = [kind(workspace, stack, size) for kind in (Nbdfuse, Sshfs)
              if kind.name in options.contenders]
    for rival in rivals:
        rival.load([each for group in rival.for_commands.values() for each in group])
    entrants: dict[str, tuple[Filesystem, Setting]] = {}
    if Dmafs.name in options.contenders:
        dmafs = Dmafs(workspace, stack, size)
        dmafs.load([Dmafs.DEFAULT])
        entrants = {DEFAULT: (dmafs, Dmafs.DEFAULT), CACHED: (dmafs, Dmafs.CACHE_OPEN)}

    rows, settings, targets = [], [], []
    for typed in (COMMANDS[name] for name in options.workloads_among(COMMANDS)):
        run_on = partial(run_on_new_mount, commands, typed)
        for rival in rivals:
            setting = best_setting(f"{typed.title}: {rival.name}", "MB/s",
                                   rival.for_commands[typed.pattern], partial(run_on, rival))
            entrants[rival.name] = rival, setting
            settings.append([typed.title, rival.name, str(setting)])
        runs = {name: partial(run_on, *entrant) for name, entrant in entrants.items()}
        rates = {name: median(results) for name, results in
                 interleave(typed.title, runs, options.rounds).items()}
        best_rival = max((rates[rival.name] for rival in rivals), default=None)
        shares = [ratio(rates.get(name), best_rival) for name in (DEFAULT, CACHED)]
        rows.append([typed.title, *map(number, [*rates.values(), *shares])])
        targets.append(Target(f"{typed.title}: cache=open / best rival",
                              shares[1] if len(rivals) == 2 else None, at_least=1))
        if typed.at_defaults:
            targets.append(Target(f"{typed.title}: dmafs / best rival",
                                  shares[0] if len(rivals) == 2 else None,
                                  at_least=typed.at_defaults))

    if entrants and rows:
        report.paragraph("### Commands")
        report.paragraph(f"MB/s for a file of {size // MIB:,} MiB. LOCAL is on a tmpfs. dd is "
                         f"interrupted after {options.seconds / 2:g} s.")
        report.table(["Command", *entrants, "dmafs / best rival", "cache=open / best rival"], rows)
    if settings:
        report.table(["Command", "Rival", "Its best settings"], settings, text_columns=3)
    return targets
