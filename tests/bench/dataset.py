"""usage: dataset.py fill|EPOCH FOLDER COUNT

Makes a dataset of COUNT files, or reads each of them once as a DataLoader does and prints the
seconds. The order is random, and follows from the number EPOCH. The names are known without a
listing, as from a manifest. It is a process of its own so that the benchmark can end it when a
mount hangs.
"""

import os
import random
import sys
import time
from multiprocessing import Pool

FILL = "fill"
FILLERS = 4
CLASSES = 100
SMALLEST = 4 << 10
LARGEST = 100 << 10
NOISE = random.Random(0).randbytes(1 << 20)


def path_of(folder: str, index: int) -> str:
    return f"{folder}/class{index % CLASSES:03}/sample{index:08}"


def content(index: int) -> bytes:
    chance = random.Random(index)
    start = chance.randrange(len(NOISE) - LARGEST)
    return NOISE[start:start + chance.randint(SMALLEST, LARGEST)]


def create(folder: str, index: int) -> None:
    with open(path_of(folder, index), "xb") as file:
        file.write(content(index))


def fill(folder: str, count: int) -> None:
    for index in range(min(count, CLASSES)):
        os.makedirs(os.path.dirname(path_of(folder, index)))
    with Pool(FILLERS) as pool:
        pool.starmap(create, [(folder, index) for index in range(count)])


def epoch(folder: str, count: int, number: int) -> float:
    """The time that it takes to check the bytes does not count."""
    seconds = 0.0
    for index in random.Random(number).sample(range(count), count):
        path = path_of(folder, index)
        start = time.perf_counter()
        with open(path, "rb") as file:
            found = file.read()
        seconds += time.perf_counter() - start
        if found != content(index):
            sys.exit(f"{path} has wrong bytes")
    return seconds


def main(task: str, folder: str, count: str) -> None:
    if task == FILL:
        fill(folder, int(count))
    else:
        print(epoch(folder, int(count), int(task)))


if __name__ == "__main__":
    main(*sys.argv[1:])
