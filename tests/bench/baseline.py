"""Raw libfabric, and the library's client, which the same driver times."""

import json
import signal
from contextlib import ExitStack

from workloads import Sample, Workload
from workspace import Command, Process, Workspace


def run_driver(workspace: Workspace, driver: Command, address: str, server: Process,
               workload: Workload) -> Sample:
    output = workspace.run([*driver, address, str(server.pid), workspace.data, workload.pattern,
                            str(workload.block), str(workload.jobs),
                            str(workspace.options.seconds)])
    return Sample(**json.loads(output))


class Raw:
    """Its target never sleeps, so it is kept stopped between its own runs."""

    name = "raw"

    def __init__(self, workspace: Workspace, stack: ExitStack) -> None:
        self._workspace = workspace
        ready = workspace.folder() / "ready"
        ready.touch()
        self._program = workspace.built("tests/bench/raw")
        self._target = stack.enter_context(workspace.daemon(
            [self._program, "--serve", workspace.data, ready],
            lambda: ready.read_text().endswith("\n")))
        self._port = ready.read_text().strip()
        self._target.send_signal(signal.SIGSTOP)
        stack.callback(self._target.send_signal, signal.SIGCONT)

    def run(self, workload: Workload) -> Sample:
        self._target.send_signal(signal.SIGCONT)
        try:
            return run_driver(self._workspace, [self._program], self._port, self._target, workload)
        finally:
            self._target.send_signal(signal.SIGSTOP)
