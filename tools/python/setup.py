"""Adds libdmafs to the package, with what cffi needs to know of its header.

The library is built from the checkout around this folder, in $DMAFS_BUILD if that is set. With
$DMAFS_TARBALL it is taken from that binary tarball instead, with the libraries that it needs.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from cffi import FFI
from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parents[2]
TARBALL = os.environ.get("DMAFS_TARBALL")


def write_declarations(module: Path) -> None:
    header = (ROOT / "fabric/include/dmafs.h").read_text()
    header = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    # Of the preprocessor's lines, cffi takes only those that define a number.
    header = re.sub(r"^#(?!define \w+ +\d)(.*\\\n)*.*", "", header, flags=re.MULTILINE)
    ffi = FFI()
    ffi.cdef("struct iovec { void *iov_base; size_t iov_len; };" + header)
    ffi.set_source("dmafs._declarations", None)
    ffi.emit_python_code(str(module))


def build_library(folder: Path) -> None:
    build = os.environ.get("DMAFS_BUILD", work)
    jobs = len(os.sched_getaffinity(0))
    subprocess.run(["make", "-s", f"-j{jobs}", f"BUILD={build}", "library"], cwd=ROOT, check=True)
    shutil.copy(ROOT / build / "libdmafs.so.0", folder)


def unpack_library(tarball: str, folder: Path) -> None:
    subprocess.run(["tar", "-xf", tarball, "--strip-components=1", "-C", work], check=True)
    shutil.copy(f"{work}/lib/libdmafs.so.0", folder)
    for source in (f"{work}/lib/dmafs", f"{work}/share/doc/dmafs/licences"):
        shutil.copytree(source, folder / Path(source).name,
                        ignore=shutil.ignore_patterns("libfuse*"))


class BuildPackage(build_py):
    def run(self) -> None:
        super().run()
        package = Path(self.build_lib, "dmafs")
        write_declarations(package / "_declarations.py")
        (package / "lib").mkdir()
        if TARBALL:
            unpack_library(TARBALL, package / "lib")
        else:
            build_library(package / "lib")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    """It depends on the platform, but not on the version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", "manylinux_2_28_x86_64" if TARBALL else super().get_tag()[2]


# Nothing is left in the checkout, from where a later build would take it.
with TemporaryDirectory() as work:
    setup(version=re.findall(r"VERSION := (\S+)", (ROOT / "Makefile").read_text())[0],
          distclass=BinaryDistribution,
          cmdclass={"build_py": BuildPackage, "bdist_wheel": Wheel},
          options={"build": {"build_base": f"{work}/python"}, "egg_info": {"egg_base": work}})
