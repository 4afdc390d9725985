"""The benchmark that `make bench` runs.

A suite is a function that measures, prints its tables and returns its targets. What it starts on
the ExitStack that it is given ends before the next suite begins.
"""

import sys
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing

import jobs
import machine
import options
import report
import suite_cached
import suite_client
import suite_commands
import suite_compare
import suite_copies
import suite_copy
import suite_crowd
import suite_dataset
import suite_everyday
import suite_extents
import suite_files
import suite_io
import suite_lanes
import suite_links
import suite_members
import suite_neighbour
import suite_pieces
import suite_preload
import suite_python
import suite_run
import suite_scale
import suite_volume
from workloads import WORKLOADS
from workspace import BenchError, Interrupted, Workspace

SUITES: dict[str, Callable[[Workspace, ExitStack], list[report.Target]]] = {
    "io": suite_io.run,
    "run": suite_run.run,
    "preload": suite_preload.run,
    "client": suite_client.run,
    "python": suite_python.run,
    "commands": suite_commands.run,
    "pieces": suite_pieces.run,
    "everyday": suite_everyday.run,
    "dataset": suite_dataset.run,
    "neighbour": suite_neighbour.run,
    "crowd": suite_crowd.run,
    "cached": suite_cached.run,
    "copy": suite_copy.run,
    "scale": suite_scale.run,
    "files": suite_files.run,
    "extents": suite_extents.run,
    "volume": suite_volume.run,
    "copies": suite_copies.run,
    "links": suite_links.run,
    "lanes": suite_lanes.run,
    "members": suite_members.run,
    "compare": suite_compare.run,
    "compare-client": suite_compare.run_client,
    "compare-files": suite_compare.run_files,
}
WORKLOADS_OF: dict[str, Collection[str]] = {
    "io": WORKLOADS,
    "run": suite_run.COMMANDS,
    "client": suite_client.CLIENT_WORKLOADS,
    "python": [*suite_python.READS, suite_python.STATE_DICT],
    "commands": suite_commands.COMMANDS,
    "pieces": suite_pieces.WORKLOADS,
    "everyday": jobs.JOBS,
    "scale": suite_scale.WORKLOADS,
    "volume": WORKLOADS,
    "compare": suite_compare.NAMES,
    "compare-client": suite_client.CLIENT_WORKLOADS,
}
CONTENDERS = ("dmafs", "nbdfuse", "sshfs", "raw", "glusterfs", "moosefs", "gloo", "redis")
STOLEN_SHARE_MAX = 0.03
MISSED_STATUS = 3


def run_suites(workspace: Workspace) -> list[report.Target]:
    report.paragraph(machine.describe(workspace))
    targets = []
    for name in workspace.options.suites:
        start, before = time.monotonic(), machine.processor_ticks()
        with ExitStack() as stack:
            targets += SUITES[name](workspace, stack)
        report.progress(f"the {name} suite took {time.monotonic() - start:.0f} s")
        stolen, ticks = (now - then for now, then in zip(machine.processor_ticks(), before))
        if stolen > ticks * STOLEN_SHARE_MAX:
            report.paragraph(f"The host withheld {stolen / ticks:.0%} of the processors' time "
                             f"during the {name} suite, so its figures are not to be trusted.")
    report.paragraph("### Targets")
    report.table(["Ratio", "Target", "Result", "Measured"], [target.row() for target in targets],
                 text_columns=3)
    return targets


def main() -> int:
    chosen = options.parse(SUITES, CONTENDERS, WORKLOADS_OF)
    try:
        with closing(Workspace(chosen)) as workspace:
            missed = [target for target in run_suites(workspace) if target.missed]
    except (BenchError, OSError) as error:
        report.progress(str(error))
        return 1
    except Interrupted as signal:
        report.progress("interrupted")
        return 128 + int(signal.args[0])
    for target in missed:
        report.progress(f"missed: {target.title}")
    return MISSED_STATUS if missed else 0


if __name__ == "__main__":
    sys.exit(main())
