"""usage: file_phases.py PHASE FOLDER COUNT

Takes COUNT small files through one phase of their life, and prints the seconds that it took.
It is a process of its own so that the benchmark can end it when a mount hangs.
"""

import os
import sys
import time

FILE_SIZE = 1024


def create(folder: str, names: list[str]) -> None:
    content = os.urandom(FILE_SIZE)
    os.mkdir(folder)
    for name in names:
        descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        if os.write(descriptor, content) != FILE_SIZE:
            sys.exit(f"the write to {name} was short")
        os.close(descriptor)


def list_names(folder: str, names: list[str]) -> None:
    if (count := len(os.listdir(folder))) != len(names):
        sys.exit(f"{count} of {len(names)} files were listed")


def list_and_stat(folder: str, names: list[str]) -> None:
    with os.scandir(folder) as entries:
        count = sum(entry.stat(follow_symlinks=False).st_size == FILE_SIZE for entry in entries)
    if count != len(names):
        sys.exit(f"{count} of {len(names)} files were listed with the right size")


def remove(folder: str, names: list[str]) -> None:
    for name in names:
        os.unlink(f"{folder}/{name}")
    os.rmdir(folder)


PHASES = {
    "Create": create,
    "List names": list_names,
    "List with stat": list_and_stat,
    "Remove": remove,
}


def main(phase: str, folder: str, count: str) -> None:
    names = [f"file{index:08}" for index in range(int(count))]
    start = time.perf_counter()
    PHASES[phase](folder, names)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
