"""usage: file_phases.py PHASE FOLDER COUNT OTHERS

Takes COUNT small files through one phase of their life, in a folder that holds OTHERS files too,
and prints the seconds for each file. The phase `fill` makes the others.
It is a process of its own so that the benchmark can end it when a mount hangs.
"""

import os
import sys
import time
from multiprocessing import Pool

FILE_SIZE = 1024
FILL = "fill"
FILLERS = 4


def create(folder: str, names: list[str]) -> None:
    content = os.urandom(FILE_SIZE)
    for name in names:
        descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        if os.write(descriptor, content) != FILE_SIZE:
            raise OSError(f"the write to {name} was short")
        os.close(descriptor)


def stat(folder: str, names: list[str]) -> None:
    for name in names:
        if os.lstat(f"{folder}/{name}").st_size != FILE_SIZE:
            sys.exit(f"{name} has the wrong size")


def remove(folder: str, names: list[str]) -> None:
    for name in names:
        os.unlink(f"{folder}/{name}")


# Whether each lists the whole folder first, and what it then does to its own files.
PHASES = {
    "Create": (False, create),
    "List names": (True, None),
    "List with stat": (True, stat),
    "Remove": (False, remove),
}


def fill(folder: str, others: int) -> None:
    os.mkdir(folder)
    with Pool(FILLERS) as pool:
        names = [f"rest{index:08}" for index in range(others)]
        pool.starmap(create, [(folder, names[first::FILLERS]) for first in range(FILLERS)])


def measure(phase: str, folder: str, count: int, others: int) -> float:
    names = [f"file{index:08}" for index in range(count)]
    lists, work = PHASES[phase]
    start = time.perf_counter()
    if lists and (found := len(os.listdir(folder))) != count + others:
        sys.exit(f"{found} of {count + others} files were listed")
    listed = time.perf_counter()
    if work:
        work(folder, names)
    return (listed - start) / (count + others) + (time.perf_counter() - listed) / count


def main(phase: str, folder: str, count: str, others: str) -> None:
    if phase == FILL:
        fill(folder, int(others))
    else:
        print(measure(phase, folder, int(count), int(others)))


if __name__ == "__main__":
    main(*sys.argv[1:])
