"""Times File.readinto() as driver.c times the other clients, with its arguments and its output."""

import json
import mmap
import os
import random
import sys
from array import array
from itertools import cycle, pairwise
from time import perf_counter, process_time
from types import SimpleNamespace

import dmafs
from workspace import cpu_seconds


def measure(file, memory, offsets, seconds, server):
    times, cpu_before = array("d"), process_time() + cpu_seconds([server])
    times.append(now := perf_counter())
    deadline, moved = now + seconds, 0
    for offset in cycle(offsets):
        file.seek(offset)
        moved += file.readinto(memory)
        times.append(now := perf_counter())
        if now >= deadline:
            break
    cpu = process_time() + cpu_seconds([server]) - cpu_before
    latencies = sorted(end - start for start, end in pairwise(times))
    return offset, {"moved": moved, "seconds": now - times[0], "cpu_seconds": cpu,
                    "p50": latencies[len(latencies) // 2],
                    "p99": latencies[len(latencies) * 99 // 100]}


def main(address, pid, path, pattern, block, _in_flight, seconds):
    pages = mmap.mmap(-1, 2 * int(block), mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    memory = memoryview(pages)[:int(block)]
    offsets = array("q", range(0, os.path.getsize(path), len(memory)))
    if pattern == "randread":
        random.shuffle(offsets)
    with (dmafs.connect(address, provider="tcp") as peer, peer.open("data") as file,
          peer.registered(memory), open(path, "rb") as source):
        file.readinto(memory)
        last, sample = measure(file, memory, offsets, float(seconds), SimpleNamespace(pid=int(pid)))
        if bytes(memory) != os.pread(source.fileno(), len(memory), last):
            sys.exit("the last block differs from the file")
    print(json.dumps(sample))


if __name__ == "__main__":
    main(*sys.argv[1:])
