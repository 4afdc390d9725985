"""The scratch folder, and the processes and mounts of one run, none of which outlives it.

Children run in sessions of their own, so Ctrl-C reaches only this process. Its handler just takes
note, and the next wait raises Interrupted, so that no clean-up is ever cut short.
"""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from options import KIB, MIB, Options

Command = Sequence[str | Path]
Process = subprocess.Popen[bytes]

START_SECONDS = 30
STOP_SECONDS = 5
RUN_SECONDS = 900


class BenchError(Exception):
    """The run cannot go on."""


class Interrupted(Exception):
    """A signal, whose number is the argument, asked for the end of the run."""


def describe(command: Command) -> str:
    return shlex.join(map(str, command))


def cpu_seconds(processes: Sequence[Process]) -> float:
    """The user and system time so far of all threads of these processes."""
    # These are the clocks of clock_getcpuclockid(3). /proc counts in ticks, which many peers with
    # little to do would each round down.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def stop(process: Process) -> None:
    """Ends a child with its own children: politely, then by force."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)


def _check_scratch(options: Options) -> None:
    needed = 2 * options.size + options.files[1] * os.sysconf("SC_PAGE_SIZE")
    if {"commands", "everyday", "compare"} & set(options.suites):
        needed += 3 * options.command_size
    if "volume" in options.suites:
        needed += options.size
    if "dataset" in options.suites:
        needed += options.dataset * 64 * KIB
    if "crowd" in options.suites:
        needed += options.crowd * 2 * MIB
    if shutil.disk_usage(options.scratch).free < needed:
        raise BenchError(f"{options.scratch} has less than {needed // MIB:,} MiB free: "
                         "choose another --scratch or a smaller --size")
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", "--", options.scratch], text=True)
    if kind.strip() != "tmpfs":
        raise BenchError(f"{options.scratch} is no tmpfs, which would be unfair to sshfs: "
                         "choose another --scratch")


class Workspace:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._signal = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._note_signal)
        _check_scratch(options)
        self.root = Path(tempfile.mkdtemp(prefix="dmafs-bench.", dir=options.scratch.resolve()))
        # Without the second, Debian's libfabric answers signals by writing backtrace files.
        self._environment = os.environ | {
            "XDG_CONFIG_HOME": str(self.root / "config"),
            "IPATH_NO_BACKTRACE": "1",
            "LC_ALL": "C",
        }

    def close(self) -> None:
        shutil.rmtree(self.root)

    def _note_signal(self, number: int, _frame: object) -> None:
        self._signal = number

    def _check_deadline(self, deadline: float, what: str) -> None:
        if self._signal:
            raise Interrupted(self._signal)
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def built(self, name: str) -> Path:
        return self.options.build.absolute() / name

    def random_file(self, size: int) -> Path:
        path = self.root / f"random-{size}"
        if not path.exists():
            self.run(["dd", "if=/dev/urandom", f"of={path}", "bs=1M", "iflag=fullblock",
                      f"count={size // MIB}"])
        return path

    @property
    def data(self) -> Path:
        """The file of random bytes that every contender gets a copy of."""
        return self.random_file(self.options.size)

    def spawn(self, command: Command, stdin: int, stdout: int, stderr: int) -> Process:
        """Starts a child, which the caller must stop()."""
        try:
            return subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr,
                                    env=self._environment, start_new_session=True)
        except FileNotFoundError:
            raise BenchError(f"{command[0]} is not installed") from None

    def run(self, command: Command) -> str:
        """Runs a command that must succeed, and returns its output."""
        deadline = time.monotonic() + RUN_SECONDS + self.options.seconds
        process = self.spawn(command, subprocess.DEVNULL, subprocess.PIPE, subprocess.PIPE)
        try:
            while True:
                self._check_deadline(deadline, describe(command))
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.25)
                    break
        finally:
            stop(process)
        if process.returncode != 0:
            raise BenchError(f"{describe(command)} ended with status {process.returncode}:\n"
                             + (output + errors).decode(errors="replace"))
        return output.decode()

    def run_timed(self, command: Command) -> tuple[float, str]:
        """The seconds from the start of a command that must succeed to its exit, and its output."""
        start = time.perf_counter()
        output = self.run(command)
        return time.perf_counter() - start, output

    def time(self, command: Command) -> float:
        return self.run_timed(command)[0]

    def wait_until(self, ready: Callable[[], bool], process: Process, command: Command) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if process.poll() is not None:
                raise BenchError(f"a daemon ended with status {process.returncode}")
            self._check_deadline(deadline, describe(command))
            time.sleep(0.005)

    @contextmanager
    def daemon(self, command: Command, ready: Callable[[], bool],
               stdin: int = subprocess.DEVNULL) -> Iterator[Process]:
        """Keeps a command running, and enters the block once it is ready."""
        with tempfile.NamedTemporaryFile(dir=self.root) as log:
            process = self.spawn(command, stdin, log.fileno(), log.fileno())
            try:
                self.wait_until(ready, process, command)
                yield process
            except BenchError as error:
                if said := Path(log.name).read_text(errors="replace")[-2000:]:
                    raise BenchError(f"{error}\n{describe(command)} said:\n{said}") from None
                raise
            finally:
                stop(process)

    @contextmanager
    def mount(self, command: Command, mountpoint: Path) -> Iterator[Process]:
        """Keeps a FUSE daemon running in the foreground on an existing folder."""
        # The table is read because stat would hang on a sick mount.
        def mounted() -> bool:
            entry = f"/{self.root.name}/{mountpoint.relative_to(self.root)} "
            return entry in Path("/proc/self/mounts").read_text()

        def unmount() -> None:
            if mounted():
                self.spawn(["fusermount3", "-uz", mountpoint], *[subprocess.DEVNULL] * 3).wait()

        try:
            with self.daemon(command, mounted) as process:
                try:
                    yield process
                finally:
                    unmount()
        finally:
            # A daemon that was stopped while it started may have left its mount.
            unmount()
