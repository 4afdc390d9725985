"""usage: make_names.py FOLDER FIRST END

Makes empty files with those numbers, 1,000 to a directory. Both are multiples of that.
"""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

EACH = 1000
MAKERS = 8


def fill(folder: Path) -> None:
    folder.mkdir()
    for number in range(1, EACH):
        os.mknod(folder / f"file-{number}")


if __name__ == "__main__":
    with Pool(MAKERS) as pool:
        pool.map(fill, [Path(sys.argv[1], str(first))
                        for first in range(int(sys.argv[2]), int(sys.argv[3]), EACH)])
