"""What makes a comparison fair on a noisy machine: trials of settings, and interleaved rounds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import report
from filesystems import DATA, Filesystem, Setting
from workloads import Files, Sample, Workload, run_fio
from workspace import Workspace

Key = TypeVar("Key")
Result = TypeVar("Result")


def interleave(title: str, runs: Mapping[Key, Callable[[], Result]],
               rounds: int) -> dict[Key, list[Result]]:
    """Each round makes every run once, and starts one further on than the round before.

    With no title it reports no progress.
    """
    keys = list(runs)
    results: dict[Key, list[Result]] = {key: [] for key in keys}
    for index in range(rounds if keys else 0):
        if title:
            report.progress(f"{title}: round {index + 1} of {rounds}")
        first = index % len(keys)
        for key in keys[first:] + keys[:first]:
            results[key].append(runs[key]())
    return results


def run_on_new_mount(workspace: Workspace, workload: Workload, filesystem: Filesystem,
                     setting: Setting, seconds: float) -> Sample:
    with filesystem.mount(setting) as mount:
        return run_fio(workspace, workload, mount, setting.access, seconds,
                       Files([DATA], workspace.options.size))


def best_setting(title: str, unit: str, settings: Sequence[Setting],
                 trial: Callable[[Setting], float]) -> Setting:
    """The one whose trials give the highest rate."""
    rates: dict[Setting, list[float]] = {setting: [] for setting in settings}
    leaders = list(settings)
    # One short trial can be lucky, so the two leaders meet again.
    for survivors in (2, 1):
        if len(leaders) > 1:
            for setting in leaders:
                rates[setting].append(trial(setting))
                report.progress(f"{title} with {setting}: "
                                f"{report.number(rates[setting][-1])} {unit}")
            leaders = sorted(leaders, key=lambda setting: -sum(rates[setting]))[:survivors]
    return leaders[0]


def best_run(workspace: Workspace, workload: Workload, filesystem: Filesystem,
             settings: Sequence[Setting]) -> tuple[Setting, Callable[[], Sample]]:
    """The fastest of the settings with fio, and a function that makes one full run with it."""
    options = workspace.options
    run = partial(run_on_new_mount, workspace, workload, filesystem)
    best = best_setting(f"{workload.title}: {filesystem.name}", workload.unit, settings,
                        lambda setting: workload.rate(run(setting, options.trial_seconds)))
    return best, partial(run, best, options.seconds)
