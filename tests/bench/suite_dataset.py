"""Two epochs over a dataset of small files in random order, from a cold mount."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass

import dataset
import report
from filesystems import Dmafs, Filesystem, Mount, Setting, Sshfs, Tmpfs
from method import best_setting
from options import KIB, MIB
from report import Target, number, ratio
from workspace import Workspace

# The most control messages that a file may cost in each.
EPOCHS = {"First": 1, "Second": 0.1}
TRIAL_FILES = 500


@dataclass(frozen=True)
class Epoch:
    rate: float  # Files a second.
    messages: float  # For each file.


def _run_script(workspace: Workspace, task: str, mount: Mount, count: int) -> str:
    return workspace.run([sys.executable, dataset.__file__, task, mount.folder / "dataset",
                          str(count)])


def _epochs(workspace: Workspace, filesystem: Filesystem, setting: Setting,
            count: int) -> dict[str, Epoch]:
    epochs = {}
    with filesystem.mount(setting) as mount:
        for index, name in enumerate(EPOCHS):
            before = mount.counter("messages")
            seconds = float(_run_script(workspace, str(index), mount, count))
            epochs[name] = Epoch(count / seconds, (mount.counter("messages") - before) / count)
    return epochs


def _best_setting(workspace: Workspace, sshfs: Sshfs) -> Setting:
    def trial(setting: Setting) -> float:
        epochs = _epochs(workspace, sshfs, setting, min(TRIAL_FILES, workspace.options.dataset))
        return len(epochs) / sum(1 / epoch.rate for epoch in epochs.values())

    # The defaults forget after a second, which a trial would be too short to show.
    return best_setting("Dataset: sshfs", "files/s",
                        [each for each in Sshfs.FOR_REPEATS if each != Sshfs.DEFAULT], trial)


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    count = options.dataset
    tmpfs = Tmpfs(workspace, stack, 0)
    entrants: dict[Filesystem, Setting] = {tmpfs: Tmpfs.DEFAULT}
    if Dmafs.name in options.contenders:
        entrants[Dmafs(workspace, stack, MIB, pool=count * 64 * KIB + 256 * MIB)] = Dmafs.DEFAULT
    for filesystem, setting in entrants.items():
        report.progress(f"Dataset: filling {filesystem.name}")
        with filesystem.mount(setting) as mount:
            _run_script(workspace, dataset.FILL, mount, count)
    note = ""
    if Sshfs.name in options.contenders:
        sshfs = Sshfs(workspace, stack, 0, tmpfs)
        entrants[sshfs] = _best_setting(workspace, sshfs)
        note = f" sshfs is at its best, with {entrants[sshfs]}."

    results = {}
    for filesystem, setting in entrants.items():
        report.progress(f"Dataset: reading from {filesystem.name}")
        results[filesystem.name] = _epochs(workspace, filesystem, setting, count)

    rows, targets = [], []
    names = [name for name in (Dmafs.name, Sshfs.name, Tmpfs.name) if name in results]
    for epoch, most in EPOCHS.items():
        rates = {name: results[name][epoch].rate for name in names}
        messages = results[Dmafs.name][epoch].messages if Dmafs.name in results else None
        shares = (ratio(rates.get(Dmafs.name), rates.get(kind.name)) for kind in (Sshfs, Tmpfs))
        rows.append([epoch, *map(number, [*rates.values(), *shares, messages])])
        targets.append(Target(f"Dataset, {epoch.lower()} epoch: control messages / files", messages,
                              at_most=most))
    report.paragraph("### A dataset")
    report.paragraph(f"Files a second, in one round. One Python process opens, reads and closes "
                     f"{count:,} files of {dataset.SMALLEST // KIB} to {dataset.LARGEST // KIB} KiB "
                     f"in {dataset.CLASSES} directories, in random order and with no listing. The "
                     f"first epoch has a new mount.{note}")
    report.table(["Epoch", *names, "dmafs / sshfs", "dmafs / tmpfs", "Control messages a file"],
                 rows)
    return targets
