"""Calls that are cut short, peers that die, forks and exits."""

import errno
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import dmafs
import dmafs._stable
import fsspec
import numpy
import pytest
from support import DEADLINE, freeze, python, raises_errno, wait_until_blocked


@contextmanager
def once_blocked(action, under=None):
    """Has another thread act once this one waits in the library, which must release the GIL."""
    caller = threading.current_thread()
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(lambda: (wait_until_blocked(caller, under), action()))
        yield
        done.result()


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture
def stuck(victim):
    """A file whose peer does not answer, and for which no timeout will come."""
    with dmafs.connect(victim.address, timeout="1h") as peer:
        file = peer.open("data", "r+")
        file.read(1)
        freeze(victim.process)
        yield peer, file


@pytest.mark.parametrize("call", ["read", "write", "wait", "stat", "load", "connect"])
def test_ctrl_c_ends_a_blocked_call(victim, stuck, call):
    (peer, file), memory = stuck, bytearray(b"x" * (1 << 20))
    with once_blocked(press_ctrl_c), pytest.raises(KeyboardInterrupt):
        {"read": lambda: file.readinto(memory), "write": lambda: file.write(bytes(1 << 20)),
         "wait": file.wait, "stat": lambda: peer.stat("data"),
         "load": lambda: peer.load_array("data"),
         "connect": lambda: dmafs.connect(victim.address, timeout="1h")}[call]()
    victim.process.send_signal(signal.SIGCONT)
    assert file.read(1 << 20) == bytes(1 << 20)
    assert memory == b"x" * (1 << 20)


def test_one_ctrl_c_gets_a_reader_out_of_its_with_block(victim):
    with (once_blocked(press_ctrl_c, "wait"), pytest.raises(KeyboardInterrupt),
          dmafs.connect(victim.address, timeout="1h") as peer, peer.open("data") as file):
        freeze(victim.process)
        file.wait()


def test_ctrl_c_in_a_load_leaves_its_memory_alone(victim, monkeypatch):
    array, register = numpy.ones(3 << 20, "u1"), dmafs._stable.Plan._register
    with dmafs.connect(victim.address, timeout="1h") as peer, ExitStack() as stack:
        def stop_the_peer(*arguments):
            registrations = register(*arguments)
            freeze(victim.process)
            stack.enter_context(once_blocked(press_ctrl_c, "reap"))
            return registrations

        numpy.save(peer.open("data", "r+"), numpy.zeros_like(array))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(dmafs._stable.Plan, "_register", stop_the_peer)
            peer.load_array("data", into=array)
        victim.process.send_signal(signal.SIGCONT)
        assert not peer.load_array("data").any()
        with peer.registered(array):
            assert array.all()


def test_a_file_that_is_collected_does_not_swallow_ctrl_c(stuck, pool, name, monkeypatch):
    garbage, last_error = [pool.open(name, "w")], dmafs._handle.last_error
    monkeypatch.setattr(dmafs._handle, "last_error",
                        lambda status: garbage.clear() or last_error(status))
    with once_blocked(press_ctrl_c), pytest.raises(KeyboardInterrupt):
        stuck[1].read(1)
    assert not garbage


def test_ctrl_c_ends_a_wait_for_events(server):
    with once_blocked(press_ctrl_c), pytest.raises(KeyboardInterrupt):
        server.next_event()


@contextmanager
def handling_sigint(handler):
    before = signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_handler_that_returns_lets_the_call_go_on(victim, stuck):
    with (handling_sigint(lambda: victim.process.send_signal(signal.SIGCONT)),
          once_blocked(press_ctrl_c)):
        assert stuck[1].read(3) == bytes(3)


@pytest.mark.parametrize("by", ["thread", "handler"])
def test_closing_ends_a_blocked_read(stuck, by):
    peer, file = stuck
    with (handling_sigint(peer.close), once_blocked(peer.close if by == "thread" else press_ctrl_c),
          raises_errno(errno.EBADF)):
        file.read(3)


def test_a_handler_may_close_the_peer_under_a_blocked_close(victim):
    peer = dmafs.connect(victim.address, timeout=DEADLINE)
    file = peer.open("data", "r+b")
    file.write(b"abc")
    freeze(victim.process)

    def close_and_go_on():
        peer.close()
        victim.process.send_signal(signal.SIGCONT)

    with handling_sigint(close_and_go_on), once_blocked(press_ctrl_c):
        file.close()
    with pytest.raises(ValueError, match="closed"):
        peer.stat("data")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_peer_is_an_oserror(victim, fault):
    files = fsspec.filesystem("dmafs", timeout=0.3 * DEADLINE / 30)
    path, peer = f"{victim.address}/data", dmafs.connect(victim.address, **files.storage_options)
    with peer:
        file = peer.open("data")
        assert files.exists(path)
        freeze(victim.process)
        victim.process.send_signal(fault)
        # fsspec's own exists() and find() would say that there is nothing.
        for call in (lambda: file.read(1), lambda: peer.stat("data"), lambda: files.exists(path),
                     lambda: files.find(path), lambda: files.cat_file(path),
                     lambda: dmafs.connect(victim.address, **files.storage_options)):
            with raises_errno(errno.EHOSTDOWN, errno.ETIMEDOUT):
                call()


def run(program, *arguments):
    done = subprocess.run(python(program, *arguments), capture_output=True, text=True,
                          timeout=DEADLINE, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_forked_child_connects_again_and_leaves_the_parent_alone():
    assert run("""
        import os, sys, warnings, dmafs

        warnings.simplefilter("ignore", DeprecationWarning)
        server = dmafs.Server(listen="127.0.0.1:0")
        buffer = server.expose("data", b"abcdef")
        file = dmafs.connect(server.address).open("data")
        file.read(2)
        if not os.fork():
            print(file.read(2))
            try:
                buffer.announce()
            except ChildProcessError:
                sys.exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]), file.read())
    """) == "b'cd'\n3 b'cdef'\n"


def test_exit_with_everything_open():
    run("""
        import asyncio, threading, dmafs

        def forever(call):
            ready = threading.Event()
            def repeat():
                while True:
                    ready.set()
                    call()
            threading.Thread(target=repeat, daemon=True).start()
            ready.wait()

        def update():
            with buffer.updating():
                pass

        server = dmafs.Server(listen="127.0.0.1:0")
        buffer = server.expose("data", bytearray(32 << 20))
        peer = dmafs.connect(server.address)
        file, memory = peer.open("data"), bytearray(32 << 20)
        registration = peer.registered(memory)
        registration.__enter__()
        for call in (lambda: file.wait(1 << 60), lambda: file.readinto_at(memory, 0), update,
                     lambda: peer.open("data").close(), server.next_event,
                     lambda: asyncio.run(file.readinto_at_async(bytearray(1 << 20), 0)),
                     lambda: asyncio.run(file.wait_async(1 << 60))):
            forever(call)
        file.readinto_at(bytearray(32 << 20), 0)
    """)


def test_what_is_written_at_exit_arrives(pool, name):
    run("""
        import atexit, io, sys, threading

        @atexit.register
        def write_on_a_thread():
            go.set()
            thread.join()

        import dmafs

        go = threading.Event()
        log = io.TextIOWrapper(dmafs.connect(sys.argv[1]).open(sys.argv[2], "w"))
        thread = threading.Thread(target=lambda: (go.wait(), log.write("late, "), log.flush(),
                                                  log.write("never flushed")), daemon=True)
        thread.start()
    """, pool.address, name)
    assert pool.open(name).read() == b"late, never flushed"
