"""The Python package: readinto beside raw libfabric, and a state dict beside gloo and Redis."""

import json
from contextlib import ExitStack
from pathlib import Path

import report
from options import MIB
from report import Target, number, ratio
from suite_client import beside_raw
from workspace import Command, Workspace

READS = ("read-1m", "randread-4k")
STATE_DICT = "state-dict"


def _program(workspace: Workspace, name: str) -> Command:
    """In the environment that `make python-programs` has made."""
    return [f"{workspace.options.build.absolute()}-python/bin/python", "-B",
            Path(__file__).with_name(name)]


def _state_dict(workspace: Workspace) -> list[Target]:
    options = workspace.options
    contenders = [name for name in ("dmafs", "gloo", "redis") if name in options.contenders]
    if STATE_DICT not in options.workloads or not contenders:
        return []
    report.progress("moving a state dict")
    output = workspace.run([*_program(workspace, "python_state_dict.py"), workspace.folder(),
                            str(options.size), str(options.repeats), *contenders])
    # gloo prints ahead of the JSON.
    versions, ways = json.loads(output.splitlines()[-1])
    best = {name: min(seconds for contender, _, seconds, _ in ways if contender == name)
            for name in contenders}
    report.paragraph(f"### A state dict of {options.size // MIB:,} MiB between two processes")
    report.paragraph(versions)
    report.table(["Contender", "How", "ms", "MB/s", "CPU seconds", "Time / dmafs"],
                 [[contender, how, *map(number, (seconds * 1000, options.size / seconds / 1e6, cpu,
                                                 ratio(seconds, best.get("dmafs"))))]
                  for contender, how, seconds, cpu in ways], text_columns=2)
    return [Target(f"State dict: dmafs / the fastest way of {rival}",
                   ratio(best.get(rival), best.get("dmafs")), at_least=1)
            for rival in ("gloo", "redis")]


def run(workspace: Workspace, stack: ExitStack) -> list[Target]:
    with ExitStack() as peers:
        targets = beside_raw(workspace, peers, "Python's readinto", "python",
                             _program(workspace, "python_client.py"), READS, 0.6)
    return targets + _state_dict(workspace)
