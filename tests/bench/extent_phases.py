"""usage: extent_phases.py PHASE FILE COUNT

Takes a file in which every other page is a hole, COUNT pages of data in all, through one phase of
its life, and prints the seconds. It is a process of its own so that the benchmark can end it when a
mount hangs. The order is random, since a list of extents is cheapest to change at its end.
"""

import os
import random
import sys
import time

PAGE = os.sysconf("SC_PAGE_SIZE")


def content(index: int) -> bytes:
    return (index + 1).to_bytes(8, "little") * (PAGE // 8)


def write(path: str, order: list[int]) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    for index in order:
        if os.pwrite(descriptor, content(index), (2 * index + 1) * PAGE) != PAGE:
            sys.exit(f"the write of extent {index} was short")
    os.close(descriptor)


def read(path: str, order: list[int]) -> None:
    """Each read takes an extent with the hole before it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    hole = bytes(PAGE)
    for index in order:
        if os.pread(descriptor, 2 * PAGE, 2 * index * PAGE) != hole + content(index):
            sys.exit(f"extent {index} or the hole before it has wrong bytes")
    os.close(descriptor)


def remove(path: str, order: list[int]) -> None:
    """It lasts until the pool has the memory back."""
    folder = os.path.dirname(path)
    before = os.statvfs(folder)
    os.unlink(path)
    while (os.statvfs(folder).f_bfree - before.f_bfree) * before.f_frsize < len(order) * PAGE:
        time.sleep(0.002)


PHASES = {"Write": write, "Read": read, "Remove": remove}


def main(phase: str, path: str, count: str) -> None:
    order = list(range(int(count)))
    random.Random(phase).shuffle(order)
    start = time.perf_counter()
    PHASES[phase](path, order)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
