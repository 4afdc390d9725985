"""NumPy's arrays, held against NumPy's own reader and writer and those of safetensors."""

import io

import numpy
import pytest
import safetensors.numpy

GRID = numpy.arange(24.0).reshape(2, 3, 4)
ARRAYS = {
    "c": GRID, "fortran": GRID.T, "slice": GRID[1], "scalar": numpy.array(3), "empty": GRID[:0],
    "big-endian": GRID.astype(">i2"), "text": numpy.array(["a", "größe"]),
    "dates": numpy.array(["2020-01-01"], "M8[D]"),
    "records": numpy.array([(1, (2.5, 3))],
                           numpy.dtype([("a", "u1"), ("π", "f4", 2)], align=True)),
}


def same(one, other):
    return (one.dtype, one.shape) == (other.dtype, other.shape) and (one == other).all()


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_an_array_travels_with_its_type_and_shape(server, peer, array):
    server.expose_array("a.npy", array)
    assert same(numpy.load(peer.open("a.npy")), array)
    assert same(peer.load_array("a.npy"), array)
    into = numpy.zeros_like(array)
    assert peer.load_array("a.npy", into=into) is into
    assert same(into, array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_what_numpy_wrote_is_loaded(pool, name, version):
    with pool.open(name, "w") as file:
        numpy.lib.format.write_array(file, GRID.T, version)
    assert same(pool.load_array(name), GRID.T)


@pytest.mark.parametrize(("array", "error", "text"), [
    (GRID[:, ::2], ValueError, "not contiguous"),
    (numpy.broadcast_to(1, 5), ValueError, "not contiguous"),
    (numpy.array([{}]), TypeError, "pointers"),
    (numpy.ma.array([1, 2], mask=[0, 1]), TypeError, "not a plain array"),
    ([1, 2], TypeError, "not a plain array"),
])
def test_memory_that_is_not_the_values_is_refused(server, array, error, text):
    with pytest.raises(error, match=text):
        server.expose_array("a", array)
    with pytest.raises(error, match=text):
        server.expose_tensors("a", {"w": array})


@pytest.mark.parametrize(("into", "text"), [
    (numpy.zeros(24), r"not float64 \(24,\)"), (numpy.zeros(GRID.shape, "i8"), "not int64"),
    (numpy.zeros(GRID.shape, order="F"), "order|contiguous"),
    (numpy.frombuffer(bytes(GRID.nbytes)).reshape(GRID.shape), "read-only"),
])
def test_a_target_that_does_not_fit_is_left_alone(server, peer, into, text):
    server.expose_array("a", GRID)
    server.expose_tensors("t", {"w": GRID})
    with pytest.raises(ValueError, match=text):
        peer.load_array("a", into=into)
    with pytest.raises(ValueError, match=text):
        peer.load_tensors("t", into={"w": into})
    assert not into.any()


def test_arrays_are_one_safetensors_file(server, peer):
    arrays = {"odd": numpy.arange(3, dtype="u1"), "π": GRID, "none": GRID[:0],
              "one": numpy.array(True)}
    server.expose_tensors("ours", arrays, metadata={"step": "7"})
    server.expose("theirs", safetensors.numpy.save(arrays, {"step": "7"}))
    data = peer.open("ours").read()
    assert b'"__metadata__":{"step":"7"}' in data
    for loaded in (safetensors.numpy.load(data), peer.load_tensors("ours", framework="numpy"),
                   peer.load_tensors("theirs", framework="numpy")):
        assert loaded.keys() == arrays.keys()
        assert all(same(loaded[name], array) for name, array in arrays.items())
    with pytest.raises(TypeError, match=">i2"):
        server.expose_tensors("other", {"w": ARRAYS["big-endian"]})


def test_a_load_that_takes_several_reads(server, peer):
    arrays = {str(size): numpy.random.default_rng(size).integers(1 << 60, size=size)
              for size in (3, 5_000_001, 0, 700_000, 1, 900_001)}
    server.expose_tensors("t", arrays)
    loaded = peer.load_tensors("t", framework="numpy")
    assert all(same(loaded[name], array) for name, array in arrays.items())
    into = {name: numpy.zeros_like(array) for name, array in arrays.items()}
    with peer.registered(into["700000"][5:]):
        peer.load_tensors("t", into=into)
    assert all(same(into[name], array) for name, array in arrays.items())
    # This would overlap, had the load left its own registration.
    with peer.registered(into["5000001"]):
        pass


def test_some_tensors_are_loaded_alone(server, peer):
    server.expose_tensors("t", {name: numpy.full(4, ord(name)) for name in "abc"})
    into = {name: numpy.zeros(4, int) for name in "ca"}
    peer.load_tensors("t", into=into)
    assert [set(array) for array in into.values()] == [{ord("c")}, {ord("a")}]
    with pytest.raises(KeyError, match="no tensor d"):
        peer.load_tensors("t", into={"d": numpy.zeros(4, int)})


def test_an_update_may_change_the_header(server, peer, monkeypatch):
    """Here it comes after the header was read, and before the data."""
    def saved(array):
        numpy.save(file := io.BytesIO(), array)
        return file.getvalue()

    def update_once(*arguments, **options):
        if "order" in options:
            monkeypatch.undo()
            with buffer.updating():
                memory[:] = saved(GRID.astype("i8"))
        return numpy.zeros(*arguments, **options)

    buffer = server.expose("a", memory := bytearray(saved(GRID)))
    monkeypatch.setattr(numpy, "empty", update_once)
    assert same(peer.load_array("a"), GRID.astype("i8"))
