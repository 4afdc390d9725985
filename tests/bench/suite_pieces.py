"""Programs that read a file of 4 MiB in small pieces: on a new mount, and a second time there."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

import report
from filesystems import DATA, Dmafs, Filesystem, Nbdfuse, Setting, Sshfs
from method import best_setting, interleave
from options import MIB
from report import Target, number, ratio
from workloads import mount_carries
from workspace import BenchError, Workspace

SIZE = 4 * MIB
RIVALS = (Nbdfuse.name, Sshfs.name)
SETTINGS: dict[type[Filesystem], list[Setting]] = {
    Dmafs: [Dmafs.DEFAULT],
    Nbdfuse: Nbdfuse.CACHED,
    Sshfs: [Sshfs.DEFAULT, Sshfs.STALE, *Sshfs.for_commands["read"][:1]],
}


@dataclass(frozen=True)
class Reader:
    title: str
    script: str  # Reads "$1".
    prints: str  # How its output starts. It is formatted with the file's digest.
    again: bool


WORKLOADS = {
    f"{name}-4m" + "-again" * again: Reader(title + (", again" if again else ", cold"), script,
                                            prints, again)
    for name, title, script, prints in (
        ("sha256sum", "`sha256sum REMOTE`", 'exec sha256sum "$1"', "{digest} "),
        ("dd", "`dd if=REMOTE of=/dev/null`", 'exec dd if="$1" of=/dev/null 2>&1',
         f"{SIZE // 512}+0 records in\n"),
    )
    for again in (False, True)
}


def _run_on_new_mount(workspace: Workspace, reader: Reader, filesystem: Filesystem,
                      setting: Setting) -> float:
    """Gives MB/s."""
    digest = hashlib.sha256(workspace.random_file(SIZE).read_bytes()).hexdigest()
    with filesystem.mount(setting) as mount:
        def read() -> float:
            seconds, output = workspace.run_timed(["sh", "-c", reader.script, "sh",
                                                   mount.folder / DATA])
            if not output.startswith(reader.prints.format(digest=digest)):
                raise BenchError(f"{reader.title} on {filesystem.name} printed {output}")
            return SIZE / seconds / 1e6

        with mount_carries(reader.title, mount, False, lambda: SIZE):
            cold = read()
        return read() if reader.again else cold


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    candidates = {kind(workspace, stack, SIZE): settings for kind, settings in SETTINGS.items()
                  if kind.name in options.contenders}
    for filesystem, settings in candidates.items():
        filesystem.load(settings)

    rows, chosen, targets = [], [], []
    for reader in (WORKLOADS[name] for name in options.workloads_among(WORKLOADS)):
        runs = {}
        for filesystem, settings in candidates.items():
            run_with = partial(_run_on_new_mount, workspace, reader, filesystem)
            best = best_setting(f"{reader.title}: {filesystem.name}", "MB/s", settings, run_with)
            runs[filesystem.name] = partial(run_with, best)
            chosen.append([reader.title, filesystem.name, str(best)])
        rates = {name: median(results)
                 for name, results in interleave(reader.title, runs, options.repeats).items()}
        rivals = [rates[name] for name in RIVALS if name in rates]
        share = ratio(rates.get(Dmafs.name), max(rivals, default=None))
        rows.append([reader.title, *map(number, [*rates.values(), share])])
        targets.append(Target(f"{reader.title}, 4 MiB: dmafs / best rival",
                              share if len(rivals) == len(RIVALS) else None, at_least=0.95))

    if chosen:
        report.paragraph("### Reading in small pieces")
        report.paragraph(f"MB/s for a file of 4 MiB, as the median of {options.repeats} runs. Each "
                         "has a new mount, where the command runs cold, and then again.")
        report.table(["Command", *(each.name for each in candidates), "dmafs / best rival"], rows)
        report.table(["Command", "Contender", "Its best settings"], chosen, text_columns=3)
    return targets
