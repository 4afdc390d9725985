"""Changes and reads the same files through mounts and libdmafs, and fails at a stale result.

model.py has the rule. The seed fixes each writer's calls and pauses, but not how threads interleave.
"""

import argparse
import errno
import itertools
import math
import os
import random
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager

from clients import Library, Mount
from model import FOLDERS, LOST, NAMES, Overtaken, Scene, Wrong
from reader import Reader
from writer import ATTRIBUTES, BYTES, EVERYTHING, Writer

SMALL, LARGE = 9000, 3 << 20
# Each scene's changes, the size of its first file, and the range of its pauses in seconds. The short
# ones make races, and the long ones let leases be granted, renewed and run out.
SCENES = [
    (EVERYTHING, SMALL, (0.001, 0.02)),
    (EVERYTHING, SMALL, (0.003, 0.3)),
    (EVERYTHING, SMALL, (0.01, 1.5)),
    (EVERYTHING, SMALL, (0.3, 2)),
    (BYTES + ATTRIBUTES, SMALL, (0.003, 0.3)),
    (BYTES + ATTRIBUTES, SMALL, (0.1, 1.5)),
    (BYTES, LARGE, (0.01, 0.5)),
    (BYTES, LARGE, (0.2, 1.5)),
]
PHASES_OF_A_SCENE = 500
# However slow the machine, the run goes on until each client has done this much.
LEAST = {"changes": 10, "looks": 200}


def pause(chance, shortest, longest):
    time.sleep(math.exp(chance.uniform(math.log(shortest), math.log(longest))))


class Checker:
    def __init__(self, clients, seed, lossy):
        self._clients = clients
        self._seed = seed
        self._lossy = lossy
        self._scenes = {}
        self._over = False
        self.counts = {client.name: Counter() for client in clients}

    @contextmanager
    def _through(self, client, kind):
        """Counts the block, and ends it quietly if a fault may be why it failed."""
        try:
            yield
            self.counts[client.name][kind] += 1
        except Overtaken:
            self.counts[client.name]["overtaken"] += 1
        except OSError as error:
            if not (self._lossy and error.errno in LOST):
                raise Wrong(f"a call through {client.name} failed") from error
            self.counts[client.name][errno.errorcode[error.errno]] += 1
            client.recover()
            time.sleep(0.005)

    def _look(self, scene, client, name, chance):
        for look in Reader(scene, client, name, chance).looks():
            with self._through(client, "looks"):
                look()

    def _read(self, client):
        chance = random.Random(f"{self._seed} {client.name}")
        while not self._over:
            for scene in list(self._scenes.values()):
                names = scene.focus if chance.random() < 0.8 else NAMES + FOLDERS
                self._look(scene, client, chance.choice(names), chance)
            pause(chance, 0.0005, 1.5 if chance.random() < 0.02 else 0.02)

    def _change(self, scene, writer, client, changes, chance):
        """Gives False if the outcome is unknown."""
        for change in chance.sample(changes, len(changes)):
            try:
                if not writer.attempt(change, client, scene.focus[0], scene.focus[-1]):
                    continue
            except OSError:
                with self._through(client, "changes"):
                    raise
                return False
            self.counts[client.name]["changes"] += 1
            # New threads, since the readers of a stopped mount are stuck in their calls by now.
            for other, name in itertools.product(self._clients, scene.focus):
                if other is not client:
                    start(self._look, scene, other, name, random.Random(chance.random()))
            self._look(scene, client, scene.focus[0], random.Random(chance.random()))
            break
        return True

    def _play(self, scene, changes, pauses, chance):
        writer, client = Writer(scene, chance), chance.choice(self._clients)
        for _ in range(PHASES_OF_A_SCENE):
            if changes is EVERYTHING:
                scene.focus = chance.choice(NAMES * 2 + FOLDERS), chance.choice(NAMES)
            pause(chance, *pauses)
            for _ in range(chance.choice((1, 1, 2, 4))):
                if chance.random() < 0.6:
                    client = chance.choice(self._clients)
                if self._over or not self._change(scene, writer, client, changes, chance):
                    return

    def _write(self, index, changes, size, pauses):
        """A failed change may take effect at any later time, so a new scene follows it."""
        chance = random.Random(f"{self._seed} {index}")
        mounts = [client for client in self._clients if isinstance(client, Mount)]
        for number in itertools.count():
            if self._over:
                return
            mount, scene = chance.choice(mounts), None
            with self._through(mount, "scenes"):
                scene = Scene(f"scene{index}.{number}", mount, chance.randbytes(size))
            if scene:
                self._scenes[index] = scene
                self._play(scene, changes, pauses, chance)

    def run(self, seconds):
        for index, scene in enumerate(SCENES):
            start(self._write, index, *scene)
        for client in self._clients:
            start(self._read, client)
        time.sleep(seconds)
        while any(counts[kind] < least for counts in self.counts.values()
                  for kind, least in LEAST.items()):
            time.sleep(0.1)
        self._over = True
        while threading.active_count() > 1:
            time.sleep(0.01)


def start(function, *arguments):
    threading.Thread(target=function, args=arguments).start()


def fail(failure):
    """Ends the process at once, as other threads may be stuck in a mount."""
    error = failure.exc_value
    stale = isinstance(error, Wrong) and not error.__cause__
    sys.stderr.write(f"wrong result: {error}\n" if stale
                     else "".join(traceback.format_exception(error)))
    sys.stderr.flush()
    os._exit(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--mount", action="append", default=[], metavar="PEER_FOLDER")
    parser.add_argument("--released", action="append", default=[], metavar="PEER_FOLDER")
    parser.add_argument("--library", nargs=3, required=True, metavar=("FILE", "OPTIONS", "ADDRESS"))
    parser.add_argument("--lossy", action="store_true", help="faults may make calls fail")
    options = parser.parse_args()
    os.umask(0o022)
    threading.excepthook = fail
    checker = Checker([*(Mount(folder, False) for folder in options.mount),
                       *(Mount(folder, True) for folder in options.released),
                       Library(*options.library)], options.seed, options.lossy)
    checker.run(options.seconds)
    for name, counts in checker.counts.items():
        print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main()
