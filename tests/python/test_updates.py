"""Loads beside an owner that keeps changing its tensors."""

import itertools

import dmafs
import numpy
import pytest
import safetensors.numpy
from support import python, running

# Each update gives every element its own number, a tensor at a time.
OWNER = """
    import itertools, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    import dmafs, numpy

    tensors = {f"layer{index}": numpy.zeros(1 << 15) for index in range(8)}
    server = dmafs.Server(listen="127.0.0.1:0")
    weights = server.expose_tensors("model", tensors)
    print(server.address, flush=True)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    for step in itertools.count(1):
        signal.sigwait([signal.SIGALRM])
        with weights.updating():
            for tensor in tensors.values():
                for row in tensor.reshape(-1, 16):
                    row[:] = step
"""


@pytest.fixture(scope="module")
def owner():
    with (running(python(OWNER)) as process,
          dmafs.connect(process.stdout.readline().strip()) as peer):
        yield peer


def count_torn(load):
    """Of at least 1,000 loads, which span at least 30 updates."""
    torn, seen = 0, set()
    for count in itertools.count():
        if count >= 1000 and len(seen) > 30:
            return torn
        tensors = load().values()
        steps = {min(map(numpy.min, tensors)), max(map(numpy.max, tensors))}
        torn += len(steps) > 1
        seen |= steps


def test_no_load_is_torn(owner):
    assert count_torn(lambda: owner.load_tensors("model", framework="numpy")) == 0


def test_plain_reads_are_torn(owner):
    assert count_torn(lambda: safetensors.numpy.load(owner.open("model").read())) > 0


def test_a_load_gives_up_at_its_deadline(server, peer):
    grid = server.expose_array("grid", numpy.ones(3))
    with grid.updating(), pytest.raises(TimeoutError, match="between updates"):
        peer.load_array("grid", timeout=0.01)
    assert peer.load_array("grid").sum() == 3
