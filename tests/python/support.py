"""What the tests share, besides fixtures."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

DEADLINE = 30 * int(os.environ["CHECK_TIME_SCALE"])


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "the condition is still false"
        time.sleep(0.002)


def wait_until_blocked(thread, under=None):
    """Until the thread is in a call of the library, and in one that `under` has made."""
    def is_blocked():
        frame = sys._current_frames()[thread.ident]
        return (frame.f_code.co_qualname in ("Handle.call", "Handle._finish", "_poll_events")
                and under in (None, frame.f_back.f_code.co_name))

    wait_for(is_blocked)


@contextmanager
def raises_errno(*numbers):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in numbers, caught.value


def python(program, *arguments):
    return [sys.executable, "-c", textwrap.dedent(program), *arguments]


@contextmanager
def running(command):
    """A child that runs for as long as the block."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))
