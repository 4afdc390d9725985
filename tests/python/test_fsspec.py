"""The filesystem for dmafs://, which fsspec must find by its entry point."""

import errno
import os
import pickle
import random
import shutil

import fsspec
import pytest
from fsspec.tests import abstract
from support import raises_errno


@pytest.fixture
def fs():
    return fsspec.filesystem("dmafs")


class TestAbstract(abstract.AbstractCopyTests, abstract.AbstractGetTests, abstract.AbstractPutTests,
                   abstract.AbstractOpenTests, abstract.AbstractPipeTests,
                   abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self):
        return fsspec.filesystem("dmafs")

    @pytest.fixture
    def fs_path(self, fs, url):
        fs.mkdir(url)
        return url.removeprefix("dmafs://")


def test_no_abstract_class_is_left_out():
    assert all(issubclass(TestAbstract, kind) for name, kind in vars(abstract).items()
               if name.endswith("Tests"))


def test_ranges_are_as_slices(fs, name):
    choose = random.Random(1)
    files = {f"{os.environ[peer]}/{name}/{index}": choose.randbytes(index * 50)
             for peer in ("POOL", "VOLUME") for index in range(200)}
    fs.pipe(files)
    assert fs.cat(list(files)) == files
    paths = choose.choices(list(files), k=2000)
    starts, ends = ([choose.choice([None, choose.randrange(-12000, 12000)]) for _ in paths]
                    for _ in range(2))
    assert fs.cat_ranges(paths, starts, ends) == [
        files[path][start:end] for path, start, end in zip(paths, starts, ends)]


def test_a_bad_range_spoils_no_other(fs, url):
    fs.pipe(f"{url}/file", b"abc")
    paths = [f"{url}/missing", f"{url}/file", url, f"{url}/../file"]
    assert [getattr(each, "errno", each) for each in fs.cat_ranges(paths, 1, None)] == [
        errno.ENOENT, b"bc", errno.EISDIR, errno.EINVAL]
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges(paths, 1, None, on_error="raise")
    assert list(fs.cat(paths[:2], on_error="omit").values()) == [b"abc"]


def test_a_move_on_one_peer_is_a_rename(fs, url):
    fs.pipe(f"{url}/a", b"abc")
    node = fs.info(f"{url}/a")["ino"]
    fs.mv(f"{url}/a", f"{url}/new/b")
    assert [entry["ino"] for entry in fs.ls(f"{url}/new")] == [node]
    other = f"dmafs://{os.environ['POOL']}/{url.rpartition('/')[2]}-moved"
    fs.mv(f"{url}/new/b", other)
    assert (fs.cat(other), fs.find(url)) == (b"abc", [])


def test_a_move_removes_only_what_it_has_moved(fs, url):
    fs.pipe({f"{url}/d/a": b"a", f"{url}/d/old/b": b"b"})
    before, node = fs.find(url), fs.info(f"{url}/d/a")["ino"]
    for source, target in ("d/*", "d/old/"), ("d", "d/old"), ("d", "d"):
        with pytest.raises(OSError, match="into itself"):
            fs.mv(f"{url}/{source}", f"{url}/{target}", recursive=True)
        assert fs.find(url) == before
    fs.mv(f"{url}/d", f"{url}/e", recursive=True, maxdepth=1)
    assert fs.cat(f"{url}/d/old/b") == b"b"
    fs.mv(f"{url}/d", f"{url}/out/", recursive=True)
    assert not fs.exists(f"{url}/d")
    assert sorted(fs.cat(fs.find(url)).values()) == [b"a", b"b"]
    assert node in [entry["ino"] for entry in fs.find(url, detail=True).values()]


def test_a_copy_onto_itself_loses_nothing(fs, url):
    fs.pipe(url, b"abc")
    with pytest.raises(shutil.SameFileError):
        fs.cp_file(url, url.replace("127.0.0.1", "localhost"))
    assert fs.cat(url) == b"abc"


def test_text_compression_appends_and_pickling(fs, url):
    for mode, line in (("wt", "one\n"), ("at", "two\n")):
        with fsspec.open(f"{url}/log.gz", mode, compression="infer") as file:
            file.write(line)
    pickled = pickle.dumps(fsspec.open(f"{url}/log.gz", "rt", compression="infer"))
    with pickle.loads(pickled) as file:
        assert list(file) == ["one\n", "two\n"]


def test_a_program_is_a_filesystem_too(fs, server):
    server.expose("a/b", b"one\ntwo\n")
    top = server.address
    assert fs.glob(f"{top}/*/*") == [f"{top}/a/b"]
    assert fs.read_block(f"{top}/a/b", 1, 6, delimiter=b"\n") == b"two\n"
    fs.makedirs(f"{top}/a", exist_ok=True)
    with raises_errno(errno.EACCES, errno.EPERM, errno.EROFS):
        fs.pipe(f"{top}/new", b"")
    with pytest.raises(ValueError, match="names no peer"):
        fs.ls("dmafs://")
