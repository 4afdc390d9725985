"""The command line."""

import argparse
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
COMPARISONS = ("compare", "compare-client", "compare-files")


@dataclass(frozen=True)
class Options:
    suites: list[str]
    contenders: list[str]
    workloads: list[str]
    rounds: int
    seconds: float
    trial_seconds: float
    size: int
    command_size: int
    run_size: int
    large_size: int
    peers: int
    members: int
    names: int
    files: list[int]
    large_rounds: int
    extents: list[int]
    repeats: int
    dataset: int
    crowd: int
    mount_options: str
    build: Path
    against: Path | None
    scratch: Path
    chart: Path | None

    def workloads_among(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name in self.workloads]


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(text.split(",")))
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is none of {', '.join(known)}")
        return chosen

    return names


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _two_counts(text: str) -> list[int]:
    counts = [_count(part) for part in text.split(",")]
    if len(counts) != 2 or counts[0] >= counts[1]:
        raise argparse.ArgumentTypeError(f"'{text}' is not a count and then a larger one")
    return counts


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or float(text) < 0.01:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds from 0.01 up")
    return float(text)


def _size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]*)([MG])(i?B)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 64M or 1G")
    return int(match[1]) * (MIB if match[2] == "M" else GIB)


def parse(suites: Collection[str], contenders: Collection[str],
          workloads_of: Mapping[str, Collection[str]]) -> Options:
    parser = argparse.ArgumentParser(
        prog="bench",
        description="Measures dmafs beside its rivals over loopback. Markdown goes to standard "
        "output and progress to standard error. The status is 3 if a target is missed.",
        epilog="To tune one workload: make bench "
        "BENCH_FLAGS='--suites io --workloads read-1m --contenders dmafs,raw --rounds 1'",
    )

    def flag(name: str, kind: Callable[[str], object], default: str, metavar: str,
             text: str) -> None:
        parser.add_argument(name, type=kind, default=default, metavar=metavar,
                            help=f"{text} (default: {default.replace(',', ', ') or 'none'})")

    flag("--suites", _names_from(suites),
         ",".join(name for name in suites if name not in COMPARISONS), "A,B",
         f"what to measure; with --against, any of {', '.join(COMPARISONS)}")
    flag("--contenders", _names_from(contenders), ",".join(contenders), "A,B", "whom to measure")
    workloads = list(dict.fromkeys(name for names in workloads_of.values() for name in names))
    parser.add_argument("--workloads", type=_names_from(workloads), default=workloads,
                        metavar="A,B", help="which parts of a suite (default: all). " + " ".join(
                            f"Of {suite}: {', '.join(names)}."
                            for suite, names in workloads_of.items()))
    flag("--rounds", _count, "3", "N", "runs that each median is taken from")
    flag("--seconds", _seconds, "1", "S", "length of a run")
    flag("--trial-seconds", _seconds, "0.3", "S", "length of a trial of a rival's settings")
    flag("--size", _size, "1G", "SIZE", "size of the file")
    flag("--command-size", _size, "256M", "SIZE", "size of the file that commands and cksum read")
    flag("--run-size", _size, "4G", "SIZE", "size of the file in the run suite")
    flag("--large-size", _size, "10G", "SIZE", "size of the larger file in the scale suite")
    flag("--peers", _count, "64", "N", "the larger number of peers in the scale suite")
    flag("--names", _count, "1000000", "N",
         "the larger number in the copies suite, a multiple of 10,000")
    flag("--members", _count, "256", "N", "the larger number in the members suite")
    flag("--files", _two_counts, "10000,100000", "N,M", "numbers of small files")
    flag("--large-rounds", _count, "3", "N", "rounds with the larger number of files")
    flag("--extents", _two_counts, "250000,1000000", "N,M",
         "numbers of extents in a sparse file, each of which takes a page of memory")
    flag("--repeats", _count, "5", "N",
         "rounds in the everyday, pieces and neighbour suites, and of the state dict")
    flag("--dataset", _count, "20000", "N", "number of files in the dataset")
    flag("--crowd", _count, "500", "N", "number of processes in the crowd suite")
    flag("--mount-options", str, "", "K=V,...", "further options for dmafs mount")
    flag("--build", Path, "build", "DIR", "where make left the programs")
    parser.add_argument("--against", type=Path, metavar="DIR",
                        help="another build, for the compare suites. make bench AGAINST=COMMIT "
                        "builds a commit, and runs those suites on it")
    flag("--scratch", Path, "/dev/shm", "DIR", "a tmpfs with room for the files")
    parser.add_argument("--chart", type=Path, metavar="FILE",
                        help="write a chart of the io suite there, as SVG")
    chosen = Options(**vars(parser.parse_args()))
    if chosen.chart and ("io" not in chosen.suites or not chosen.chart.parent.is_dir()):
        parser.error("--chart needs the io suite, and a file in a folder that exists")
    if any(name in COMPARISONS for name in chosen.suites) != bool(chosen.against):
        parser.error("--against and the compare suites need each other")
    if chosen.against and chosen.rounds < 2:
        parser.error("the compare suites need at least two rounds")
    if chosen.size < 8 * MIB:
        parser.error("--size must be at least 8M")
    if "scale" in chosen.suites and chosen.large_size <= chosen.size:
        parser.error("--large-size must be larger than --size")
    return chosen
