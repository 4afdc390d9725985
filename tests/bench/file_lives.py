"""usage: file_lives.py FOLDER COUNT | file_lives.py FOLDER forever READY

Takes small files through their whole life, one after the other, and prints the seconds for each.
With `forever`, it makes the file READY once the first is gone, and goes on until it is ended.
"""

import itertools
import sys
import time
from pathlib import Path

from file_phases import create, remove, stat

FOREVER = "forever"


def live(folder: str, index: int) -> None:
    for phase in (create, stat, remove):
        phase(folder, [f"file{index:08}"])


def main(folder: str, count: str, ready: str = "") -> None:
    if count == FOREVER:
        for index in itertools.count():
            live(folder, index)
            if index == 0:
                Path(ready).touch()
    start = time.perf_counter()
    for index in range(int(count)):
        live(folder, index)
    print((time.perf_counter() - start) / int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
