"""Everyday jobs, the files that they work on, and the checks of their results."""

import shutil
import sys
import tarfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from workspace import BenchError, Workspace

# Whoever can build dmafs has these.
HEADERS = Path("/usr/include/linux")
LARGE = "large"
IMPORT = ("import sys; sys.path.insert(0, sys.argv[1]); import numpy; "
          "print(numpy.__file__, numpy.arange(1000).sum())")


def _find_numpy(workspace: Workspace) -> tuple[str, Path]:
    """A distribution's numpy belongs to its own Python, which may not be this one."""
    for python in (sys.executable, "/usr/bin/python3"):
        try:
            found = workspace.run([python, "-I", "-c", "import numpy; print(numpy.__path__[0])"])
        except BenchError:
            continue
        return python, Path(found.strip())
    raise BenchError("numpy is not installed")


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise BenchError(what)


class Jobs:
    """Each job takes one folder for each of its mounts, checks its result and gives its seconds."""

    def __init__(self, workspace: Workspace, local: Path) -> None:
        """Fills the folder `local`, which each filesystem must then show or hold a copy of."""
        self._workspace = workspace
        self._local = local
        self._python, package = _find_numpy(workspace)
        # A wheel keeps its shared libraries in a second folder.
        for folder in (package, package.with_name("numpy.libs")):
            if folder.is_dir():
                shutil.copytree(folder, local / "tree/python" / folder.name,
                                ignore_dangling_symlinks=True)
        # This leaves bytecode, where the package came without.
        self.import_numpy([local])
        shutil.copytree(HEADERS, local / "tree/headers")
        shutil.copy(workspace.random_file(workspace.options.command_size), local / LARGE)
        self._archive = workspace.folder() / "headers.tar"
        workspace.run(["tar", "-cf", self._archive, "-C", local / "tree", "headers"])
        self._unpacked: set[Path] = set()

    @cached_property
    def _headers(self) -> dict[str, bytes]:
        tree = self._local / "tree"
        return {str(path.relative_to(tree)): path.read_bytes()
                for path in (tree / "headers").rglob("*") if path.is_file()}

    @cached_property
    def _files(self) -> Counter[tuple[str, int]]:
        """How many of the tree's files have each name and size, but for those that ls hides."""
        tree = self._local / "tree"
        return Counter((path.name, path.stat().st_size) for path in tree.rglob("*")
                       if path.is_file() and "/." not in f"/{path.relative_to(tree)}")

    @cached_property
    def _checksum(self) -> list[str]:
        return self._workspace.run(["cksum", self._local / LARGE]).split()[:2]

    def describe(self) -> str:
        return (f"The tree of headers has {len(self._headers):,} files, and `ls -lR` lists "
                f"{self._files.total():,}.")

    def import_numpy(self, folders: Sequence[Path]) -> float:
        path = folders[0] / "tree/python"
        seconds, output = self._workspace.run_timed([self._python, "-I", "-c", IMPORT, path])
        _expect(output == f"{path}/numpy/__init__.py 499500\n", f"import numpy printed {output}")
        return seconds

    def ls(self, folders: Sequence[Path]) -> float:
        seconds, output = self._workspace.run_timed(["ls", "-lR", folders[0] / "tree"])
        rows = (line.split(maxsplit=8) for line in output.splitlines() if line.startswith("-"))
        _expect(Counter((row[8], int(row[4])) for row in rows) == self._files,
                f"ls -lR gave wrong names or sizes in {folders[0]}")
        return seconds

    def tar(self, folders: Sequence[Path]) -> float:
        # GNU tar would read no file for an archive in /dev/null.
        packed = self._archive.with_name("packed.tar")
        seconds = self._workspace.time(["tar", "-cf", packed, "-C", folders[0] / "tree", "headers"])
        with tarfile.open(packed) as archive:
            found = {member.name: file.read() for member in archive
                     if (file := archive.extractfile(member))}
        _expect(found == self._headers, f"tar packed wrong files from {folders[0]}")
        packed.unlink()
        return seconds

    def cksum(self, folders: Sequence[Path]) -> float:
        seconds, output = self._workspace.run_timed(["cksum", folders[0] / LARGE])
        _expect(output.split()[:2] == self._checksum, f"cksum printed {output}")
        return seconds

    def _unpack_and_remove(self, folder: Path) -> float:
        folder.mkdir(exist_ok=True)
        # These flags make root's tar do what anybody's does.
        seconds = self._workspace.time(["tar", "-xf", self._archive, "-C", folder,
                                        "--no-same-owner", "--no-same-permissions"])
        # Reading the files would warm caches, so only a mount's first run, which warms up, does.
        if folder not in self._unpacked:
            self._unpacked.add(folder)
            self._workspace.run(["diff", "-r", self._local / "tree/headers", folder / "headers"])
        more, output = self._workspace.run_timed(["rm", "-rv", folder / "headers"])
        _expect(output.count("removed '") == len(self._headers) and not any(folder.iterdir()),
                f"rm removed wrong files from {folder}")
        return seconds + more

    def unpack(self, folders: Sequence[Path]) -> float:
        """Each mount works in a directory of its own, and the slowest counts."""
        with ThreadPoolExecutor(len(folders)) as pool:
            return max(pool.map(self._unpack_and_remove,
                                [folder / f"work{index}" for index, folder in enumerate(folders)]))


@dataclass(frozen=True)
class Job:
    title: str
    run: Callable[[Jobs, Sequence[Path]], float]
    mounts: int = 1


JOBS = {
    "import": Job("`import numpy`", Jobs.import_numpy),
    "ls": Job("`ls -lR`", Jobs.ls),
    "tar": Job("tar of the headers", Jobs.tar),
    "cksum": Job("cksum of a large file", Jobs.cksum),
    "unpack": Job("Unpack and remove the headers", Jobs.unpack),
    "unpack-2": Job("The same from two mounts", Jobs.unpack, mounts=2),
}
