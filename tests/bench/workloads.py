"""Patterns of reads and writes, and one run of each through fio or the raw baseline."""

import json
from dataclasses import dataclass
from pathlib import Path

from filesystems import DATA, Access, Mount
from options import KIB, MIB
from workspace import BenchError, Workspace, cpu_seconds


@dataclass(frozen=True)
class Sample:
    moved: int  # Bytes.
    seconds: float
    cpu_seconds: float  # Of the caller, the FUSE daemon and the servers.
    p50: float  # Seconds for one request.
    p99: float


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


def run_fio(workspace: Workspace, workload: Workload, mount: Mount, access: Access,
            seconds: float) -> Sample:
    # Each job keeps to its own part of the file, and through the page cache it makes one pass at
    # most, so no block is asked for twice. Writes are timed until fsync has returned.
    share = workspace.options.size // workload.jobs
    path = str(mount.folder / DATA).replace(":", r"\:")
    command = [
        "fio", "--output-format=json", "--name=bench", f"--filename={path}", "--thread",
        "--ioengine=psync", "--iomem=mmap", "--allow_file_create=0", "--fallocate=none",
        "--group_reporting", "--randrepeat=0", f"--rw={workload.pattern}",
        f"--bs={workload.block}", f"--numjobs={workload.jobs}", f"--size={share}",
        f"--offset_increment={share}", f"--runtime={round(seconds * 1000)}ms",
        f"--direct={int(access is Access.O_DIRECT)}", f"--end_fsync={int(workload.writes)}",
    ]
    if workload.writes or access is not Access.CACHED:
        command.append("--time_based")

    cpu_before, carried_before = cpu_seconds(mount.processes), _loopback_bytes()
    output = workspace.run(command)
    daemon_cpu = cpu_seconds(mount.processes) - cpu_before
    carried = _loopback_bytes() - carried_before

    # fio may print notes ahead of the JSON.
    job = json.loads(output[output.index("{"):])["jobs"][0]
    result = job["write" if workload.writes else "read"]
    moved = result["io_bytes"]
    if not 0 < moved <= carried:
        raise BenchError(f"{workload.title}: fio counted {moved:,} bytes, "
                         f"but loopback carried {carried:,}")
    caller_cpu = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    percentiles = result["clat_ns"]["percentile"]
    return Sample(moved, max(result["runtime"], 1) / 1000, daemon_cpu + caller_cpu,
                  percentiles["50.000000"] / 1e9, percentiles["99.000000"] / 1e9)


def run_raw(workspace: Workspace, workload: Workload) -> Sample:
    options = workspace.options
    output = workspace.run([options.build.absolute() / "tests/bench/raw", workspace.data,
                            workload.pattern, str(workload.block), str(workload.jobs),
                            str(options.seconds)])
    return Sample(**json.loads(output))
