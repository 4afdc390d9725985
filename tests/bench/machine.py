"""The line that says where, and with what, the figures were measured."""

import os
import platform
import re
from pathlib import Path

from options import GIB, MIB
from workspace import BenchError, Command, Workspace


def _processor() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def processor_ticks() -> tuple[int, int]:
    """Since boot: those that the host of a virtual machine kept for others, and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


def _version(workspace: Workspace, command: Command) -> str:
    """The one that follows the program's name, as sshfs also prints its libraries' versions."""
    name = re.escape(Path(command[0]).name)
    match = re.search(rf"^(?:{name}|version)\b\D*(\d[\d.]*)", workspace.run(command),
                      re.MULTILINE | re.IGNORECASE)
    if not match:
        raise BenchError(f"{command[0]} gave no version")
    return match[1]


def describe(workspace: Workspace) -> str:
    """Runs each program that will be needed, so a missing one is found at the start."""
    options = workspace.options
    programs: dict[str, dict[str, Command]] = {
        "dmafs": {"dmafs": [workspace.built("dmafs"), "--version"]},
        "nbdfuse": {name: [name, "--version"] for name in ("nbdfuse", "nbdkit")},
        "sshfs": {"sshfs": ["sshfs", "--version"]},
        "glusterfs": {"glusterfs": ["glusterfs", "--version"]},
        "moosefs": {"MooseFS": ["mfsmaster", "-v"]},
    }
    commands = {name: command for contender in options.contenders
                for name, command in programs.get(contender, {}).items()}
    commands["libfabric"] = [workspace.built("tests/bench/raw"), "--version"]
    commands["libfuse"] = ["fusermount3", "--version"]
    commands["fio"] = ["fio", "--version"]
    versions = ", ".join(f"{name} {_version(workspace, command)}"
                         for name, command in commands.items())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    extra = f" dmafs is mounted with `-o {options.mount_options}`." if options.mount_options else ""
    return (f"{_processor()}, {len(os.sched_getaffinity(0))} cores, {memory / GIB:.0f} GiB, "
            f"Linux {platform.release()}; {versions}. TCP over loopback, a file of "
            f"{options.size // MIB:,} MiB, runs of {options.seconds:g} s, medians of "
            f"{options.rounds}.{extra}")
