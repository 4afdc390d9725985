"""Makes a mount hold leases, for the tests of what happens when they are recalled."""

import os
from contextlib import suppress

from calls import get, wait_for


def counter(mount, name):
    """One of the mount's counters for the peer a."""
    with open(f"{mount}/.info") as file:
        return next(int(line.split()[1]) for line in file if line.startswith(f"peer.a.{name}:"))


def look(folder):
    """What a directory shows of itself and of the files in it."""
    found = {}
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):
            found[name] = os.stat(f"{folder}/{name}").st_mode, get(f"{folder}/{name}")
    return found


def hold(mount, *folders):
    """Looks at directories of the peer a, until that takes no transfer and no message."""
    def is_free():
        before = counter(mount, "reads"), counter(mount, "messages")
        for folder in folders:
            look(f"{mount}/a/{folder}")
        return (counter(mount, "reads"), counter(mount, "messages")) == before

    wait_for(is_free)
