"""Races threads on the mounts one and two to rename the same jobs, and prints how that ended."""

import os
import threading

from calls import outcome, put, together

JOBS = 150
MOUNTS = "one", "two", "two"
start = threading.Barrier(len(MOUNTS))


def claim(index, make, old, new, replaces):
    outcomes = []
    names = [f"{MOUNTS[index]}/a/{name}" for name in (old, new)]
    for job in range(JOBS):
        start.wait()
        if index == job % len(MOUNTS):
            outcome(os.rmdir if make is os.mkdir else os.unlink, names[1])
            for name in names[: 1 + replaces]:
                make(name)
        start.wait()
        outcomes.append(outcome(os.rename, *names))
    return outcomes


def race(make, old, new, replaces=False):
    claims = together(*((claim, index, make, old, new, replaces) for index in range(len(MOUNTS))))
    print(f"{new}:", " or ".join(sorted({", ".join(sorted(job)) for job in zip(*claims)})))


os.mkdir("one/a/new")
os.mkdir("one/a/taken")
for kind, make in ("file", put), ("directory", os.mkdir):
    race(make, f"new/{kind}", f"taken/{kind}")
    race(make, f"new/{kind}", f"new/taken-{kind}")
    race(make, f"new/{kind}", f"new/replaced-{kind}", replaces=True)
# uthash gives these two names one hash.
race(put, "job232945", "job386501")
