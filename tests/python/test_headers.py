"""A damaged or hostile header gives a short ValueError, and costs no memory to speak of."""

import json
import random
import tracemalloc
from contextlib import suppress
from functools import partial

import numpy
import pytest


def npy(text=None, **fields):
    text = text or repr({"descr": "<f4", "fortran_order": False, "shape": (2,)} | fields)
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + bytes(8)


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def tensors(text=None, **entries):
    text = text or json.dumps(entries)
    return len(text).to_bytes(8, "little") + text.encode() + bytes(8)


BAD_NPY = {
    "empty": b"", "other": b"PK\3\4" * 9, "cut header": npy()[:20], "cut data": npy()[:-1],
    "version": b"\x93NUMPY\4\0" + bytes(99), "long": b"\x93NUMPY\2\0\xff\xff\xff\xff{}",
    "code": npy("__import__('os').abort()"), "nested": npy("(" * 60000), "list": npy("[]"),
    "signs": npy("-" * 60000 + "1"), "no keys": npy("{}"), "objects": npy(descr="|O", shape=(1,)),
    "field of objects": npy(descr=[("a", "|O")], shape=(1,)), "type": npy(descr="x" * 50000),
    "no size": npy(descr="|S0", shape=(1 << 40,)), "subarray": npy(descr=("<f4", (2,)), shape=(1,)),
    "huge": npy(shape=(1 << 40,)), "negative": npy(shape=(-1, -2)), "float": npy(shape=(2.0,)),
    "overflow": npy(shape=(0, 1 << 62, 1 << 62)), "dimensions": npy(shape=(1,) * 65),
    "order": npy(fortran_order="no"),
}
BAD_SAFETENSORS = {
    "empty": b"", "long": b"\xff" * 16, "cut header": tensors(w=entry())[:20],
    "cut data": tensors(w=entry())[:-1], "no text": b"\1\0\0\0\0\0\0\0\xff",
    "nested": tensors("[" * 300_000), "list": tensors("[]"), "number": tensors(w=1),
    "digits": tensors("9" * 100_000), "no keys": tensors(w={}),
    "type": tensors(w=entry("x" * 50000)), "size": tensors(w=entry(shape=[3])),
    "huge": tensors(w=entry("U8", [1 << 40], [0, 1 << 40])),
    "negative": tensors(w=entry(shape=[-1, -2])), "float": tensors(w=entry(offsets=[0.0, 8.0])),
    "in the header": tensors(w=entry(offsets=[-8, 0])), "overlap": tensors(a=entry(), b=entry()),
    "gap": tensors(w=entry(shape=[1], offsets=[4, 8])),
    "overflow": tensors(w=entry(shape=[0, 1 << 62, 1 << 62], offsets=[0, 0])),
    "dimensions": tensors(w=entry(shape=[99] * 100_000)),
}


def check_refusal(load, form):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"^bad cannot be read as {form}: ") as caught:
            load("bad")
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("case", BAD_NPY)
def test_npy(server, peer, case):
    server.expose("bad", BAD_NPY[case])
    check_refusal(peer.load_array, ".npy")


@pytest.mark.parametrize("case", BAD_SAFETENSORS)
def test_safetensors(server, peer, case):
    server.expose("bad", BAD_SAFETENSORS[case])
    check_refusal(partial(peer.load_tensors, framework="numpy"), "safetensors")


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("good", [npy(), tensors(w=entry())], ids=["npy", "safetensors"])
def test_a_changed_byte_gives_no_other_error(server, peer, good):
    def load():
        if good == npy():
            return peer.load_array("file")
        return numpy.concatenate([*peer.load_tensors("file", framework="numpy").values()])

    server.expose("file", memory := bytearray(good))
    assert load().tolist() == [0, 0]
    choose = random.Random(1)
    for _ in range(500):
        memory[:] = good
        memory[choose.randrange(len(good))] = choose.randrange(128)
        with suppress(ValueError):
            assert load().nbytes <= len(good)
