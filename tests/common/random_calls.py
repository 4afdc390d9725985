"""random_calls SEED COUNT TMPFS MOUNT...

Makes each random call on tmpfs and then through one of the mounts, and stops at the first that ends
differently. Only rmtree looks at a name first, as mv or cp would, so the others meet whatever their
mount's kernel remembers from before another mount's changes.
"""

import collections
import errno
import os
import random
import shutil
import stat
import sys

from calls import NOREPLACE, rename

HANDLES = 3
NOT_OPEN = 1 << 20
OPEN_FLAGS = os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW


def describe(status):
    size = None if stat.S_ISDIR(status.st_mode) else status.st_size
    return stat.filemode(status.st_mode), status.st_nlink, size


class Side:
    """The calls, on either tmpfs or the mounts. Each takes the folder that it goes through."""

    def __init__(self):
        self.files = {}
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
        self._keep(self.files, call, os.open(f"{top}/{call.path}", os.O_RDWR | call.flags, 0o644))

    def opendir(self, top, call):
        self._keep(self.directories, call, os.open(f"{top}/{call.path}", os.O_DIRECTORY))

    def pwrite(self, _, call):
        return os.pwrite(self._file(call), bytes([call.size % 251]) * call.size, call.offset)

    def pread(self, _, call):
        return os.pread(self._file(call), call.size, call.offset)

    def ftruncate(self, _, call):
        os.ftruncate(self._file(call), call.size)

    def fallocate(self, _, call):
        os.posix_fallocate(self._file(call), call.offset, call.size)

    def seek_end(self, _, call):
        return os.lseek(self._file(call), 0, os.SEEK_END)

    def seek_hole(self, _, call):
        """A pool's files have no holes, so only the error past the end is compared."""
        os.lseek(self._file(call), call.offset, os.SEEK_HOLE)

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
NAMES = [name for name in vars(Side) if not name.startswith("_")]
UNEVEN = dict(mkdir=6, rename=8, unlink=3, open=4, opendir=3, rmtree=0.5, symlink=0.5)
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
