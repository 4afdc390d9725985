"""random_calls SEED COUNT TMPFS MOUNT...

Makes each random call on tmpfs and then through one of the mounts, and stops at the first that ends
differently. Only rmtree looks at a name first, as mv or cp would, so the others meet whatever their
mount's kernel remembers from before another mount's changes.
"""

import collections
import errno
import fcntl
import os
import random
import re
import shutil
import stat
import sys

from calls import (
    EXCHANGE,
    KEEP_SIZE,
    NOREPLACE,
    PUNCH_HOLE,
    data_ranges,
    fallocate,
    link_descriptor,
    rename,
    xattrs,
)

HANDLES = 3
NOT_OPEN = 1 << 20
OPEN_FLAGS = os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW


def describe(status):
    size = None if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_blocks)
    return stat.filemode(status.st_mode), status.st_nlink, size


def linux_is_at_least(*version):
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= version


class Side:
    """The calls, on either tmpfs or the mounts. Each takes the folder that it goes through."""

    def __init__(self):
        self.files = {}
        self.tops = {}
        self.directories = {}

    def mkdir(self, top, call):
        os.mkdir(f"{top}/{call.path}")

    def rmdir(self, top, call):
        os.rmdir(f"{top}/{call.path}")

    def rmtree(self, top, call):
        shutil.rmtree(f"{top}/{call.path}")

    def unlink(self, top, call):
        os.unlink(f"{top}/{call.path}")

    def rename(self, top, call):
        rename(f"{top}/{call.path}", f"{top}/{call.other}", call.exclusive)

    def exchange(self, top, call):
        rename(f"{top}/{call.path}", f"{top}/{call.other}", EXCHANGE)

    def link(self, top, call):
        os.link(f"{top}/{call.path}", f"{top}/{call.other}", follow_symlinks=False)

    def mksocket(self, top, call):
        """Unlike a FIFO, a socket cannot be opened, so no later call waits on it."""
        os.mknod(f"{top}/{call.path}", stat.S_IFSOCK | 0o644)

    def setxattr(self, top, call):
        os.setxattr(f"{top}/{call.path}", f"user.{call.handle}", b"%d" % call.size, call.offset % 3)

    def removexattr(self, top, call):
        os.removexattr(f"{top}/{call.path}", f"user.{call.handle}")

    def readxattrs(self, top, call):
        return xattrs(f"{top}/{call.path}")

    def symlink(self, top, call):
        os.symlink(call.other, f"{top}/{call.path}")

    def readlink(self, top, call):
        return os.readlink(f"{top}/{call.path}")

    def stat(self, top, call):
        return describe(os.stat(f"{top}/{call.path}", follow_symlinks=not call.exclusive))

    def listdir(self, top, call):
        return sorted(os.listdir(f"{top}/{call.path}"))

    def chmod(self, top, call):
        os.chmod(f"{top}/{call.path}", 0o700 | call.size % 0o100)

    def truncate(self, top, call):
        os.truncate(f"{top}/{call.path}", call.size)

    def open(self, top, call):
        self._open(top, call, call.flags)

    def opendir(self, top, call):
        self._keep(self.directories, call, os.open(f"{top}/{call.path}", os.O_DIRECTORY))

    def tmpfile(self, top, call):
        self._open(top, call, os.O_TMPFILE | call.flags & os.O_EXCL)

    def linkat(self, _, call):
        """Both names must be on one mount, so it goes through the one that opened the file."""
        link_descriptor(self._file(call), f"{self.tops.get(call.handle, '.')}/{call.path}")

    def pwrite(self, _, call):
        return os.pwrite(self._file(call), bytes([call.size % 251]) * call.size, call.offset)

    def pread(self, _, call):
        return os.pread(self._file(call), call.size, call.offset)

    def ftruncate(self, _, call):
        os.ftruncate(self._file(call), call.size)

    def fallocate(self, _, call):
        """It writes too, because tmpfs takes pages that are only reserved for holes."""
        fd = self._file(call)
        os.posix_fallocate(fd, call.offset, call.size)
        flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        fcntl.fcntl(fd, fcntl.F_SETFL, flags & ~os.O_APPEND)
        os.pwrite(fd, os.pread(fd, call.size, call.offset), call.offset)
        fcntl.fcntl(fd, fcntl.F_SETFL, flags)

    def punch(self, _, call):
        fallocate(self._file(call), PUNCH_HOLE | KEEP_SIZE, call.offset, call.size)

    def seek_end(self, _, call):
        return os.lseek(self._file(call), 0, os.SEEK_END)

    def seek_hole(self, _, call):
        return os.lseek(self._file(call), call.offset, os.SEEK_HOLE)

    def seek_data(self, _, call):
        return data_ranges(self._file(call))

    def fstat(self, _, call):
        return describe(os.fstat(self._file(call)))

    def mkdirat(self, _, call):
        os.mkdir(call.path, dir_fd=self._directory(call))

    def unlinkat(self, _, call):
        os.unlink(call.path, dir_fd=self._directory(call))

    def renameat(self, _, call):
        directory = self._directory(call)
        os.rename(call.path, call.other, src_dir_fd=directory, dst_dir_fd=directory)

    def statat(self, _, call):
        return describe(os.stat(call.path, dir_fd=self._directory(call)))

    def listat(self, _, call):
        return sorted(os.listdir(self._directory(call)))

    def _open(self, top, call, flags):
        self._keep(self.files, call, os.open(f"{top}/{call.path}", os.O_RDWR | flags, 0o644))
        self.tops[call.handle] = top

    def _file(self, call):
        return self.files.get(call.handle, NOT_OPEN)

    def _directory(self, call):
        return self.directories.get(call.handle, NOT_OPEN)

    @staticmethod
    def _keep(handles, call, fd):
        if call.handle in handles:
            os.close(handles[call.handle])
        handles[call.handle] = fd


Call = collections.namedtuple("Call", "name path other exclusive flags handle size offset")
# FUSE has O_TMPFILE since Linux 6.1, and tmpfs has user.* attributes since 6.6.
SINCE = dict(tmpfile=(6, 1), setxattr=(6, 6), removexattr=(6, 6))
NAMES = [name for name in vars(Side)
         if not name.startswith("_") and linux_is_at_least(*SINCE.get(name, ()))]
UNEVEN = dict(mkdir=6, rename=8, exchange=3, link=2, unlink=4, open=4, opendir=3, pwrite=2,
              rmtree=0.5, symlink=0.5, mksocket=0.5)
WEIGHTS = [UNEVEN.get(name, 1) for name in NAMES]


def draw(chance):
    def path():
        return "/".join(chance.choices("ab", k=chance.choice((1, 1, 2, 2, 3))))

    return Call(chance.choices(NAMES, WEIGHTS)[0], path(), path(),
                NOREPLACE * (chance.random() < 0.2),
                sum(flag for flag in OPEN_FLAGS if chance.random() < 0.3),
                chance.randrange(HANDLES), chance.randrange(1, 20000), chance.randrange(20000))


def result(side, top, call):
    try:
        return "ok", getattr(side, call.name)(top, call)
    except OSError as error:
        return errno.errorcode.get(error.errno, "refused by Python"), None


def main(seed, count, tmpfs, *mounts):
    chance = random.Random(seed)
    model, subject = Side(), Side()
    succeeded = set()
    for index in range(int(count)):
        call, mount = draw(chance), chance.choice(mounts)
        wanted, got = result(model, tmpfs, call), result(subject, mount, call)
        if got != wanted:
            sys.exit(f"call {index}, {call} in {mount}: {got!r:.80}, but on tmpfs {wanted!r:.80}")
        if got[0] == "ok":
            succeeded.add(call.name)
    print("never succeeded:", sorted(set(NAMES) - succeeded))


if __name__ == "__main__":
    main(*sys.argv[1:])
