"""Exposed memory, and its events."""

import errno
import gc
import mmap
import signal
import weakref

import dmafs
import numpy
import pytest
from support import DEADLINE, raises_errno


def test_readers_see_the_memory_itself(server, peer):
    memory = bytearray(b"old")
    server.expose("a/b", memory)
    file = peer.open("a/b")
    memory[:] = b"new"
    assert file.read() == b"new"
    with pytest.raises(PermissionError):
        peer.open("a/b", "r+")
    with pytest.raises(FileExistsError):
        server.expose("a/b", b"")
    with pytest.raises(BufferError):
        server.expose("constant", b"abc", writable=True)


@pytest.mark.parametrize("end", ["withdraw", "close"])
def test_memory_lives_for_as_long_as_it_is_exposed(server, peer, end):
    array = numpy.full(1 << 20, 7, numpy.uint8)
    alive, buffer = weakref.ref(array), server.expose("data", array)
    del array
    gc.collect()
    assert peer.open("data").read() == b"\7" * (1 << 20)
    buffer.withdraw() if end == "withdraw" else server.close()
    assert alive() is None
    with pytest.raises(ValueError, match="is closed"):
        buffer.announce()


def test_exposed_memory_cannot_be_resized(server, peer):
    memory, array = bytearray(10), numpy.zeros(10)
    with server.expose("memory", memory), server.expose_array("array", array[2:]):
        file = peer.open("memory")
        with pytest.raises(BufferError):
            memory.clear()
        with pytest.raises(ValueError, match="cannot resize"):
            array.resize(1 << 20, refcheck=False)
    memory.clear()
    array.resize(1 << 20, refcheck=False)
    with raises_errno(errno.ESTALE):
        file.read(1)


def test_a_buffer_that_is_refused_is_let_go(server):
    memory = bytearray(10)
    with raises_errno(errno.EINVAL):
        server.expose("a/../b", memory)
    memory.clear()


def test_an_inbox_gives_events(server, peer):
    memory = bytearray(100)
    inbox = server.expose("inbox", memory, writable=True, resizable=True, write_events=True)
    inbox.length = 0
    assert server.next_event(timeout=0) is None
    with peer.open("inbox", "a") as file:
        file.write(b"hello")
        assert server.next_event(DEADLINE) == dmafs.Event(inbox, True, False, False)
        file.sync()
        assert server.next_event(DEADLINE).synced
    assert server.next_event().closed
    assert memory[:inbox.length] == b"hello"


def test_announcements_and_updates_end_waits(server, peer):
    buffer, file = server.expose("data", b"x"), peer.open("data")
    first = file.wait()
    assert file.wait(first, timeout=0.01) is None
    buffer.announce()
    second = file.wait(first)
    with buffer.updating():
        assert file.wait(second, timeout=0) is None
    assert first < second < file.wait(second)


def test_the_memory_under_an_array_stays(server):
    mapping = mmap.mmap(-1, 4096)
    with server.expose_array("a", numpy.ndarray(4096, "u1", mapping)), pytest.raises(BufferError):
        mapping.close()
    mapping.close()


def test_ctrl_c_as_an_update_ends_blocks_no_load(server, peer):
    buffer = server.expose_array("a", numpy.arange(3))
    buffer._moved = lambda: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), buffer.updating():
        pass
    assert list(peer.load_array("a", timeout=0.1)) == [0, 1, 2]
