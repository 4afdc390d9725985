"""Patterns of reads and writes, and one run of each through fio."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from filesystems import Access, Mount
from options import GIB, KIB, MIB
from workspace import BenchError, Workspace, cpu_seconds

# Raw connects before its clock starts. So does `dmafs run`, which stays on FUSE for 0.25 s.
RUN_RAMP_SECONDS = 0.3


@dataclass(frozen=True)
class Sample:
    moved: int  # Bytes.
    seconds: float
    cpu_seconds: float  # Of the caller, the FUSE daemon and the servers.
    p50: float  # Seconds for one request.
    p99: float


def median_costs(runs: Sequence[Sample]) -> tuple[float, float, float]:
    """In the order and units of report.COSTS."""
    return (median(run.p50 for run in runs) * 1e6, median(run.p99 for run in runs) * 1e6,
            median(run.cpu_seconds / run.moved for run in runs) * GIB)


@dataclass(frozen=True)
class Files:
    names: Sequence[str]  # In a mount. Requests go to each in turn.
    size: int  # Of each.


@dataclass(frozen=True)
class Workload:
    title: str
    pattern: str  # As fio's --rw.
    block: int
    jobs: int = 1

    @property
    def writes(self) -> bool:
        return self.pattern.endswith("write")

    @property
    def unit(self) -> str:
        return "requests/s" if self.block <= 4 * KIB else "MB/s"

    def rate(self, sample: Sample) -> float:
        return sample.moved / sample.seconds / (1e6 if self.unit == "MB/s" else self.block)


WORKLOADS = {
    "read-1m": Workload("Read 1 MiB", "read", MIB),
    "write-1m": Workload("Write 1 MiB", "write", MIB),
    "read-128k": Workload("Read 128 KiB", "read", 128 * KIB),
    "randread-4k": Workload("Random read 4 KiB", "randread", 4 * KIB),
    "randwrite-4k": Workload("Random write 4 KiB", "randwrite", 4 * KIB),
    "randread-4k-8": Workload("Random read 4 KiB, 8 jobs", "randread", 4 * KIB, jobs=8),
}


def _loopback_bytes() -> int:
    for line in Path("/proc/net/dev").read_text().splitlines():
        interface, _, counters = line.partition(":")
        if interface.strip() == "lo":
            return int(counters.split()[0])
    raise BenchError("/proc/net/dev lists no loopback interface")


@contextmanager
def loopback_carries(what: str, counted: Callable[[], int]) -> Iterator[None]:
    """Fails a run that a cache has served, or whose writes have not left."""
    before = _loopback_bytes()
    yield
    carried = _loopback_bytes() - before
    if not 0 < counted() <= carried:
        raise BenchError(f"{what} counted {counted():,} bytes, but loopback carried {carried:,}")


@contextmanager
def mount_carries(what: str, mount: Mount, writes: bool,
                  counted: Callable[[], int]) -> Iterator[None]:
    """The same, and dmafs must count the bytes too, since other programs also use loopback."""
    name = "written_bytes" if writes else "read_bytes"
    before = mount.counter(name)
    with nullcontext() if mount.host else loopback_carries(what, counted):
        yield
    carried = mount.counter(name) - before
    if mount.info and carried < counted():
        raise BenchError(f"{what} counted {counted():,} bytes, but {name} rose by {carried:,}")


def run_fio(workspace: Workspace, workload: Workload, mount: Mount, access: Access,
            seconds: float | None, files: Files) -> Sample:
    """With no `seconds` it makes one pass, which may extend the files."""
    # Each job keeps to its own part of the file, and through the page cache it makes one pass at
    # most, so no block is asked for twice. Writes are timed until fsync has returned.
    share = files.size // workload.jobs
    folder = str(mount.folder).replace(":", r"\:")
    command = [
        "fio", "--output-format=json", "--name=bench", f"--directory={folder}",
        f"--filename={':'.join(files.names)}", "--thread", "--ioengine=psync", "--iomem=mmap",
        "--allow_file_create=0", "--fallocate=none", "--group_reporting", "--randrepeat=0",
        "--clocksource=clock_gettime", "--disk_util=0", f"--rw={workload.pattern}",
        f"--bs={workload.block}", f"--numjobs={workload.jobs}",
        f"--size={share * len(files.names)}", f"--offset_increment={share}",
        f"--direct={int(access is Access.O_DIRECT)}", f"--end_fsync={int(workload.writes)}",
    ]
    if seconds is None:
        command.append("--create_on_open=1")
    else:
        command.append(f"--runtime={round(seconds * 1000)}ms")
        if workload.writes or access is not Access.CACHED:
            command.append("--time_based")
    ramp = RUN_RAMP_SECONDS if mount.runner and seconds else 0
    command.append(f"--ramp_time={round(ramp * 1000)}ms")

    cpu_before = cpu_seconds(mount.processes)
    with mount_carries(f"{workload.title}: fio", mount, workload.writes,
                       lambda: int(result["io_bytes"])):
        output = workspace.run([*mount.runner, *command])
        # fio may print notes ahead of the JSON.
        job = json.loads(output[output.index("{"):])["jobs"][0]
        result = job["write" if workload.writes else "read"]
    timed = max(result["runtime"], 1) / 1000
    daemon_cpu = (cpu_seconds(mount.processes) - cpu_before) * timed / (timed + ramp)
    caller_cpu = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    percentiles = result["clat_ns"]["percentile"]
    return Sample(result["io_bytes"], timed, daemon_cpu + caller_cpu,
                  percentiles["50.000000"] / 1e9, percentiles["99.000000"] / 1e9)
