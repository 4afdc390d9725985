"""Saves checkpoints as a training job does, and checks them against a ledger.

    checkpoints.py save LEDGER LARGEST FOLDER [OTHER...]   until it is killed or finds a fault
    checkpoints.py check LEDGER LARGEST FOLDER             once; any error is a fault

A checkpoint is written to a draft, synced, and renamed to one of a few names. Under each name there
must be all of one version, and none older than the last whose rename returned. `save` checks that
after each, through the folders in turn, and counts those rounds in LEDGER.rounds.
"""

import errno
import mmap
import os
import random
import sys
import time
from pathlib import Path

NAMES = 3
BEGUN = NAMES
FAULTS = {errno.EIO, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.ENOTCONN, errno.ECONNABORTED}


def content(version, largest):
    source = random.Random(version)
    return b"%19d\n" % version + source.randbytes(source.randrange(largest))


def save(ledger, largest, folder):
    ledger[BEGUN] += 1
    version = ledger[BEGUN]
    with (folder / "draft").open("wb") as draft:
        draft.write(content(version, largest))
        draft.flush()
        os.fsync(draft.fileno())
    (folder / "draft").rename(folder / str(version % NAMES))
    ledger[version % NAMES] = version


def check(ledger, largest, folder):
    for name in range(NAMES):
        least, path = ledger[name], folder / str(name)
        try:
            found = path.read_bytes()
        except FileNotFoundError:
            if least:
                sys.exit(f"{path} is missing")
            continue
        version = int(found[:19]) if found[:19].strip().isdigit() else -1
        if version < least or version % NAMES != name or found != content(version, largest):
            sys.exit(f"{path} is not all of version {least} or a later one: {found[:19]!r}")


def main(verb, path, largest, *folders):
    folders, largest = [Path(folder) for folder in folders], int(largest)
    with Path(path).open("a+b") as file:
        file.truncate(8 * (NAMES + 1))
        ledger = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
    if verb == "check":
        check(ledger, largest, folders[0])
        return
    rounds = os.open(f"{path}.rounds", os.O_WRONLY | os.O_CREAT)
    while True:
        try:
            save(ledger, largest, folders[0])
            check(ledger, largest, folders[ledger[BEGUN] % len(folders)])
            os.pwrite(rounds, b"%19d\n" % ledger[BEGUN], 0)
        except OSError as error:
            if error.errno not in FAULTS:
                raise
        time.sleep(0.02)


main(*sys.argv[1:])
