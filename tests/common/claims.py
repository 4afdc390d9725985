"""Races threads on the mounts one and two to rename the same jobs, and prints how that ended."""

import os
import threading

from calls import outcome, put, together

JOBS = 150
MOUNTS = "one", "two", "two"
start = threading.Barrier(len(MOUNTS))


def claim(index, make, old, new, replaces):
    outcomes = []
    for job in range(JOBS):
        names = [f"{MOUNTS[index]}/a/{name}{job}" for name in (old, new)]
        if index == job % len(MOUNTS):
            for name in names[: 1 + replaces]:
                make(name)
        start.wait()
        outcomes.append(outcome(os.rename, *names))
    return outcomes


os.mkdir("one/a/new")
os.mkdir("one/a/taken")
for kind, make in ("file", put), ("directory", os.mkdir):
    for new in f"taken/{kind}", f"new/taken-{kind}", f"new/replaced-{kind}":
        race = make, f"new/{kind}", new, "replaced" in new
        claims = together(*((claim, index, *race) for index in range(len(MOUNTS))))
        print(f"{new}:", " or ".join(sorted({", ".join(sorted(job)) for job in zip(*claims)})))
