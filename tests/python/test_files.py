"""A peer's files and names."""

import errno
import io
import os
import pickle
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dmafs
import numpy
import pytest
from support import descriptors, raises_errno


def test_the_public_names():
    assert sorted(name for name in vars(dmafs) if name[0] != "_") == [
        "Buffer", "Event", "File", "Peer", "Server", "Space", "connect"]


@pytest.mark.parametrize("mode", ["r+b", "w+b", "a+b"])
def test_calls_end_as_on_a_local_file(pool, name, tmp_path, mode):
    (tmp_path / name).write_bytes(b"before")
    with pool.open(name, "wb") as file:
        file.write(b"before")
    choose = random.Random(1)
    with pool.open(name, mode) as file, open(tmp_path / name, mode, buffering=0) as local:
        assert isinstance(file, io.RawIOBase)
        for _ in range(1000):
            size = choose.randrange(10_000)
            method, *arguments = choose.choice([
                ("read", size), ("read",), ("write", choose.randbytes(size)), ("tell",),
                ("seek", size), ("seek", size, os.SEEK_CUR), ("seek", 0, os.SEEK_END),
                ("truncate", size), ("truncate",), ("readline", 20)])
            assert getattr(file, method)(*arguments) == getattr(local, method)(*arguments), method
    assert pool.open(name).read() == (tmp_path / name).read_bytes()


def test_any_contiguous_buffer_is_read_and_written_in_place(pool, name):
    sent = numpy.random.default_rng(1).random((700, 1000))
    received = numpy.zeros_like(sent)
    with pool.open(name, "w+") as file:
        assert file.write_at(sent, 3) == sent.nbytes
        with pool.registered(received):
            assert file.readinto_at(received, 3) == sent.nbytes
        assert (received == sent).all()
        assert file.tell() == 0
        with pytest.raises(ValueError, match="contiguous"):
            file.readinto(received[::2])
        with pytest.raises(ValueError, match="contiguous"):
            file.write(sent.T)
        with pytest.raises(BufferError):
            file.readinto(b"constant")


def test_names(pool, name):
    pool.mkdir(name, 0o777)
    with pool.open(Path(name, "größe"), "x") as file:
        file.write(b"abc")
    pool.rename(f"{name}/größe", f"{name}/new")
    assert pool.stat(name).st_mode == stat.S_IFDIR | 0o755
    assert {entry: (found.st_size, found.st_mode) for entry, found in pool.listdir(name).items()
            } == {"new": (3, stat.S_IFREG | 0o644)}
    with raises_errno(errno.ENOTEMPTY):
        pool.rmdir(name)
    with pytest.raises(FileExistsError):
        pool.open(f"{name}/new", "x")
    with pytest.raises(IsADirectoryError):
        pool.open(name)
    pool.remove(f"{name}/new")
    pool.rmdir(name)
    with pytest.raises(FileNotFoundError, match=name):
        pool.stat(name)


def test_a_write_is_whole_or_raises(pool, name):
    space = pool.space()
    assert 0 < space.free_bytes <= space.bytes == 128 << 20
    with pool.open(name, "w") as file, raises_errno(errno.ENOSPC):
        file.write(bytes(space.free_bytes + 4096))
    pool.remove(name)


def test_misuse_is_refused(pool, name):
    file = pool.open(name, "w")
    with raises_errno(errno.EBADF):
        file.read(1)
    with raises_errno(errno.EINVAL):
        file.seek(-1)
    for misuse in (lambda: pool.open(name, "rt"), lambda: pool.open(name + "\0b"),
                   lambda: file.write_at(b"x", -1), lambda: file.wait(timeout=-1)):
        with pytest.raises(ValueError):
            misuse()
    with pytest.raises(OSError, match="timout"):
        dmafs.connect(pool.address, timout=1)
    pool.close()
    for late in (lambda: file.write(b"x"), lambda: pool.stat(name)):
        with pytest.raises(ValueError, match="is closed"):
            late()
    file.close()


def test_locks_exclude(pool, name):
    with pool.open(name, "w+") as one, pool.open(name, "r+") as other:
        with one.locked(0, 10):
            with pytest.raises(TimeoutError), other.locked(5, 1, shared=True, timeout=0):
                pass
            with other.locked(10, 1, timeout=0):
                pass
        with one.locked(shared=True, timeout=0), other.locked(shared=True, timeout=0):
            pass


def test_threads_share_a_file(pool, name):
    def round_trip(index):
        data, back = bytes([index]) * 5000, bytearray(5000)
        file.write_at(data, index * 5000)
        file.readinto_at(back, index * 5000)
        return back == data

    with pool.open(name, "w+") as file, ThreadPoolExecutor(8) as threads:
        assert all(threads.map(round_trip, range(256)))


def test_a_pickled_file_goes_on_where_it_was_unless_it_is_replaced(pool, name):
    with pool.open(name, "w+") as file:
        file.write(b"abcdef")
        file.seek(2)
        pickled = pickle.dumps(file)
    assert pickle.loads(pickled).read() == b"cdef"
    pool.open(name + "2", "w").close()
    pool.rename(name + "2", name)
    with raises_errno(errno.ESTALE):
        pickle.loads(pickled).read()


def test_a_connection_ends_with_its_last_reference(pool, name):
    pool.open(name, "w").close()
    before = descriptors()
    file = dmafs.connect(pool.address).open(name)
    assert file.read() == b""
    assert descriptors() > before
    del file
    assert descriptors() == before
