"""Whether an extent of a sparse file costs more time or memory when the file has more of them."""

import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import extent_phases
import report
from extent_phases import PAGE
from filesystems import mount_peers, start_peers
from options import KIB, MIB
from report import Target, number, ratio
from workspace import BenchError, Process, Workspace

# A tree is deeper and a cache misses more often. A list that is walked or shifted would cost as many
# times more as there are more extents.
FLAT = 1.5
# Bytes an extent that are too few for their growth to be told from the allocator's whims.
LEAST_BYTES = 4


class Bookkeeping:
    """What a daemon allocates from now on, apart from the pages of its pool and staging area."""

    def __init__(self, daemon: Process) -> None:
        self._smaps = Path(f"/proc/{daemon.pid}/smaps")
        # Those two are mapped at the start, and with MADV_DONTFORK.
        self._areas = [span for span, _, flags in self._mappings() if "dc" in flags.split()]
        self._before = self._resident()

    def _mappings(self) -> list[tuple[range, int, str]]:
        pattern = r"^(\w+)-(\w+) .*?^Anonymous: *(\d+) kB.*?^VmFlags:([^\n]*)"
        return [(range(int(start, 16), int(end, 16)), int(size) * KIB, flags) for
                start, end, size, flags in
                re.findall(pattern, self._smaps.read_text(), re.MULTILINE | re.DOTALL)]

    def _resident(self) -> int:
        return sum(size for span, size, _ in self._mappings()
                   if not any(span.start in area for area in self._areas))

    def grown(self) -> int:
        return max(self._resident() - self._before, 0)


def _measure(workspace: Workspace, count: int) -> tuple[dict[str, float], dict[str, float]]:
    """For each extent: microseconds by phase, and bytes by who holds them."""
    with ExitStack() as stack:
        # Too small for the holes, but with the room that a file takes ahead while it grows.
        pool = count * PAGE + count * PAGE // 8 + 64 * MIB
        [peer] = start_peers(workspace, stack, [["--pool", str(pool)]])
        writer, reader = (stack.enter_context(mount_peers(workspace, {"peer": peer}))
                          for _ in range(2))
        at_writer, at_reader = (mount.folder / "peer" / "sparse" for mount in (writer, reader))
        books = {"Peer": Bookkeeping(peer.process),
                 "Writing mount": Bookkeeping(writer.processes[0]),
                 "Reading mount": Bookkeeping(reader.processes[0])}
        times, sizes = {}, dict.fromkeys(books, 0.0)

        def run_phase(phase: str, path: Path) -> None:
            report.progress(f"{count:,} extents: {phase.lower()}")
            command = [sys.executable, extent_phases.__file__, phase, str(path), str(count)]
            times[phase] = float(workspace.run(command)) / count * 1e6
            for name, book in books.items():
                sizes[name] = max(sizes[name], book.grown() / count)

        for phase, path in (("Write", at_writer), ("Read", at_reader)):
            # A mount may forget a layout at the last close, so this keeps it for the measurement.
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
            try:
                run_phase(phase, path)
            finally:
                os.close(descriptor)
        if (taken := at_reader.stat().st_blocks * 512) != count * PAGE:
            raise BenchError(f"{count:,} pages of data take {taken:,} bytes")
        run_phase("Remove", at_writer)
        return times, sizes


def run(workspace: Workspace, _stack: ExitStack) -> list[Target]:
    if "dmafs" not in workspace.options.contenders:
        return []
    few, many = workspace.options.extents
    (few_times, few_sizes), (many_times, many_sizes) = (_measure(workspace, count)
                                                        for count in (few, many))
    costs = [(f"{phase}, µs", few_times[phase], many_times[phase], 0) for phase in few_times]
    costs += [(f"{name}, bytes", few_sizes[name], many_sizes[name], LEAST_BYTES)
              for name in few_sizes]
    rows, targets = [], []
    for title, with_few, with_many, least in costs:
        growth = ratio(max(with_many, least), max(with_few, least))
        rows.append([title, *map(number, (with_few, with_many, growth))])
        targets.append(Target(f"Per extent, at {many:,} / at {few:,}: {title}", growth,
                              at_most=FLAT))
    report.paragraph("### Extents of a sparse file")
    report.paragraph("The cost of each extent, in one round. Every other page is written, in random "
                     "order, and read so from a second mount. Removing lasts until the pool has the "
                     "memory back. The bytes are what each daemon allocates besides the data; "
                     f"fewer than {LEAST_BYTES} count as {LEAST_BYTES}.")
    report.table(["Cost", f"{few:,}", f"{many:,}", f"{many:,} / {few:,}"], rows)
    return targets
