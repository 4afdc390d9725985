"""Moves a state dict from a child into tensors that this process already has, in several ways.

usage: python_state_dict.py FOLDER BYTES ROUNDS CONTENDER...

A way has a part for each process. The clock runs from asking the sender until the last byte is in
place. Connections are made beforehand, all over TCP on loopback, and a first round is not counted.
"""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import dmafs
import numpy
import redis
import torch
import torch.distributed as dist
from method import interleave
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from workspace import cpu_seconds

WIDTH = 1024


def state_dict(size):
    return {f"layer{index}.{name}": torch.zeros(shape) for index in range(size // (4 * WIDTH**2))
            for name, shape in (("weight", (WIDTH, WIDTH)), ("bias", WIDTH))}


def values(index):
    return torch.arange(WIDTH) + float(index)


class Side:
    """Each method is a way, which both processes call."""

    def __init__(self, sends, pipe, folder, size, port, contenders):
        self.sends, self.pipe, self.tensors = sends, pipe, state_dict(size)
        if "dmafs" in contenders and sends:
            self.server, self.wide = (
                dmafs.Server(listen="127.0.0.1:0", provider="tcp", lanes=lanes) for lanes in (1, 2))
            for server in self.server, self.wide:
                server.expose_tensors("live", self.tensors)
                pipe.send(server.address)
        elif "dmafs" in contenders:
            self.peer, self.wide = (dmafs.connect(pipe.recv(), provider="tcp", lanes=lanes)
                                    for lanes in (1, 2))
        if "gloo" in contenders:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            dist.init_process_group("gloo", f"file://{folder}/gloo", world_size=2,
                                    rank=0 if sends else 1)
        if "redis" in contenders:
            self.redis = redis.Redis("127.0.0.1", port, retry=Retry(ConstantBackoff(0.05), 600))
            self.redis.ping()

    def expose_and_load(self):
        if self.sends:
            with self.server.expose_tensors("model", self.tensors):
                self.pipe.send(None)
                self.pipe.recv()
        else:
            self.pipe.recv()
            self.peer.load_tensors("model", into=self.tensors)
            self.pipe.send(None)

    def load_alone(self):
        """What each move costs once the tensors are exposed, even after they have changed."""
        if not self.sends:
            self.peer.load_tensors("live", into=self.tensors)

    def load_on_lanes(self):
        if not self.sends:
            self.wide.load_tensors("live", into=self.tensors)

    def isend_and_irecv(self):
        start = partial(dist.isend, dst=1) if self.sends else partial(dist.irecv, src=0)
        for request in [start(tensor) for tensor in self.tensors.values()]:
            request.wait()

    def broadcast(self):
        for request in [dist.broadcast(tensor, 0, async_op=True)
                        for tensor in self.tensors.values()]:
            request.wait()

    def set_and_get(self):
        if self.sends:
            pipeline = self.redis.pipeline(transaction=False)
            for name, tensor in self.tensors.items():
                pipeline.set(name, memoryview(tensor.numpy()).cast("B"))
            pipeline.execute()
            self.pipe.send(None)
        else:
            self.pipe.recv()
            self.get_alone()

    def get_alone(self):
        """What a further reader pays. Redis advises pipelines of a bounded size."""
        names = [] if self.sends else list(self.tensors)
        for first in range(0, len(names), 4):
            pipeline, batch = self.redis.pipeline(transaction=False), names[first:first + 4]
            for name in batch:
                pipeline.get(name)
            for name, data in zip(batch, pipeline.execute()):
                self.tensors[name].view(-1).numpy()[:] = numpy.frombuffer(data, numpy.float32)


WAYS = {
    ("dmafs", "expose_tensors, load_tensors"): Side.expose_and_load,
    ("dmafs", "load_tensors alone"): Side.load_alone,
    ("dmafs", "the same, with lanes=2"): Side.load_on_lanes,
    ("gloo", "isend, irecv"): Side.isend_and_irecv,
    ("gloo", "broadcast"): Side.broadcast,
    ("redis", "pipelined SET, GET"): Side.set_and_get,
    ("redis", "pipelined GET alone"): Side.get_alone,
}


def send(pipe, *settings):
    side = Side(True, pipe, *settings)
    for index, tensor in enumerate(side.tensors.values()):
        tensor[:] = values(index)
    while way := pipe.recv():
        WAYS[way](side)


def receive(side, processes, way):
    """The seconds that it takes, and those of processor time."""
    for tensor in side.tensors.values():
        tensor.zero_()
    cpu_before, start = process_time() + cpu_seconds(processes), perf_counter()
    side.pipe.send(way)
    WAYS[way](side)
    seconds, cpu = perf_counter() - start, process_time() + cpu_seconds(processes) - cpu_before
    for index, tensor in enumerate(side.tensors.values()):
        if not torch.equal(tensor, values(index).expand_as(tensor)):
            sys.exit(f"{way} moved wrong values")
    return seconds, cpu


def start_redis(stack, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = stack.enter_context(subprocess.Popen(
        [Path(sys.executable).with_name("redis-server"), "--bind", "127.0.0.1", "--port", str(port),
         "--dir", folder, "--save", "", "--appendonly", "no"], stdout=subprocess.DEVNULL))
    stack.callback(server.kill)
    return port, [server]


def main(folder, size, rounds, *contenders):
    # Idle threads of OpenMP spin, on processors that the contenders need.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    with ExitStack() as stack:
        port, servers = start_redis(stack, folder) if "redis" in contenders else (None, [])
        settings, (pipe, far_end) = (folder, int(size), port, contenders), multiprocessing.Pipe()
        sender = multiprocessing.get_context("spawn").Process(
            target=send, args=(far_end, *settings), daemon=True)
        sender.start()
        far_end.close()
        side = Side(False, pipe, *settings)
        runs = {way: partial(receive, side, [sender, *servers], way)
                for way in WAYS if way[0] in contenders}
        interleave("", runs, 1)
        samples = interleave("", runs, int(rounds))
        pipe.send(None)
        versions = f"Python {sys.version.split()[0]}, torch {torch.__version__}"
        if port:
            versions += (f", Redis {side.redis.info()['redis_version']} with no persistence, "
                         f"redis-py {redis.__version__} with hiredis")
    print(json.dumps([f"{versions}. {len(side.tensors)} tensors, medians of {rounds}.",
                      [[*way, *map(median, zip(*each))] for way, each in samples.items()]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
