"""Whether large transfers starve small calls, when many processes start in one directory."""

import json
import sys
from contextlib import ExitStack
from statistics import median

import crowd
import report
from filesystems import Dmafs, Filesystem, Setting, Sshfs
from options import MIB
from report import Target, number
from workspace import Workspace

# Creates that queue behind the transfers spread over the whole run, so the median is near half of
# it and the longest near all of it. Creates that pass them take at most half of that.
MOST_OF_THE_RUN = {"median": 0.25, "longest": 0.5}


def _measure(workspace: Workspace, filesystem: Filesystem,
             setting: Setting) -> tuple[dict[str, float], float]:
    """The waits, and the length of the run."""
    report.progress(f"Crowd: {filesystem.name}")
    with filesystem.mount(setting) as mount:
        (mount.folder / "crowd").mkdir()
        result = json.loads(workspace.run([sys.executable, crowd.__file__, mount.folder / "crowd",
                                           str(workspace.options.crowd)]))
    return {"median": median(result["waits"]), "longest": max(result["waits"])}, result["seconds"]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    options = workspace.options
    size = crowd.BLOCKS * crowd.BLOCK
    entrants: dict[Filesystem, Setting] = {}
    if Dmafs.name in options.contenders:
        entrants[Dmafs(workspace, stack, MIB, pool=2 * options.crowd * size)] = Dmafs.DEFAULT
    if Sshfs.name in options.contenders:
        entrants[Sshfs(workspace, stack, 0)] = Sshfs.settings["write"][1]
    results = {filesystem.name: _measure(workspace, filesystem, setting)
               for filesystem, setting in entrants.items()}
    if results:
        report.paragraph("### Creates among large transfers")
        report.paragraph(f"Seconds, in one round. {options.crowd:,} processes start at once. Each "
                         f"creates a file in one directory, and then writes and reads "
                         f"{crowd.PASSES * size // MIB} MiB in blocks of 1 MiB, with O_DIRECT.")
        report.table(["Contender", "Median wait for the create", "Longest wait", "Whole run",
                      "median / run", "longest / run"],
                     [[name, *map(number, [*waits.values(), seconds,
                                           *(wait / seconds for wait in waits.values())])]
                      for name, (waits, seconds) in results.items()])
    if Dmafs.name not in results:
        return []
    waits, seconds = results[Dmafs.name]
    return [Target(f"Creates among large transfers: {name} wait / whole run", waits[name] / seconds,
                   at_most=most) for name, most in MOST_OF_THE_RUN.items()]
