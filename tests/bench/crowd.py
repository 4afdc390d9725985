"""usage: crowd.py FOLDER COUNT

Lets COUNT processes go at once. Each creates a file in FOLDER, and then writes and reads it in large
blocks. Prints JSON: the seconds from the start until each had its file, and until all were done.
"""

import json
import mmap
import os
import sys
import time
import traceback

BLOCK = 1 << 20
BLOCKS = 2
PASSES = 4


def work(path: str, index: int) -> float:
    """Gives the time at which the file was there."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_DIRECT, 0o644)
    created = time.monotonic()
    block = mmap.mmap(-1, BLOCK, flags=mmap.MAP_PRIVATE)
    offsets = range(0, BLOCKS * BLOCK, BLOCK)
    for lap in range(PASSES):
        for offset in offsets:
            block[-32:] = b"%32d" % hash((index, lap, offset))
            if os.pwrite(descriptor, block, offset) != BLOCK:
                raise OSError(f"a write to {path} was short")
        for offset in offsets:
            if (os.preadv(descriptor, [block], offset) != BLOCK
                    or int(block[-32:]) != hash((index, lap, offset))):
                raise OSError(f"{path} has wrong bytes")
    os.close(descriptor)
    return created


def main(folder: str, count: str) -> None:
    gate, opener = os.pipe()
    times = memoryview(mmap.mmap(-1, int(count) * 8)).cast("d")
    for index in range(len(times)):
        if os.fork() == 0:
            try:
                os.close(opener)
                times[index] = -1
                os.read(gate, 1)
                times[index] = work(f"{folder}/file{index:08}", index)
            except OSError:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
    while not all(times):
        time.sleep(0.01)
    start = time.monotonic()
    os.close(opener)
    statuses = [os.wait()[1] for _ in times]
    if any(statuses):
        sys.exit("a process failed")
    print(json.dumps({"waits": [created - start for created in times],
                      "seconds": time.monotonic() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
