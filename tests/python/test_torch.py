"""torch's tensors, and its DataLoader."""

import gc
import os

import numpy
import pytest
import safetensors.torch
import torch
from dataset import Samples
from torch._subclasses.fake_tensor import FakeTensorMode


def raw(tensors):
    return {name: (each.dtype, each.shape, each.reshape(-1).view(torch.uint8).tolist())
            for name, each in tensors.items()}


def test_every_type_travels(server, peer):
    noise = torch.randint(2, (48,), dtype=torch.uint8)
    tensors = {code: noise.view(dtype).reshape(2, -1).clone()
               for code, dtype in safetensors.torch._TYPES.items()}
    server.expose("theirs", safetensors.torch.save(tensors))
    assert raw(peer.load_tensors("theirs")) == raw(tensors)
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "tied": tensors["F32"],
                "row": torch.rand(3, 4)[1], "cell": torch.rand(3, 4)[1:2, 2]}
    server.expose_tensors("ours", tensors)
    for loaded in (peer.load_tensors("ours"), safetensors.torch.load(peer.open("ours").read())):
        assert raw(loaded) == raw({name: each.clone(memory_format=torch.contiguous_format)
                                   for name, each in tensors.items()})
    with pytest.raises(TypeError, match="NumPy has no"):
        peer.load_tensors("ours", framework="numpy")


def test_a_model_follows_its_owner(server, peer):
    model, follower = (torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
                       for _ in range(2))
    weights = server.expose_tensors("model", model.state_dict(keep_vars=True))
    before = raw(model.state_dict())
    with weights.updating():
        model(torch.rand(8, 4)).sum().backward()
        torch.optim.SGD(model.parameters(), lr=1).step()
    peer.load_tensors("model", into=follower.state_dict())
    assert raw(follower.state_dict()) == raw(model.state_dict()) != before


def freed():
    tensor = torch.zeros(2, 2)
    tensor.untyped_storage().resize_(0)
    return tensor


def on_a_gpu():
    with FakeTensorMode():
        return torch.empty(2, 2, device="cuda")


def fake():
    with FakeTensorMode():
        return torch.empty(2, 2)


@pytest.mark.parametrize(("make", "text"), [
    (lambda: torch.zeros(2, 2).T, "not contiguous"),
    (lambda: torch.zeros(1).expand(2, 2), "not contiguous"),
    (lambda: torch.eye(2).to_sparse(), "not contiguous"),
    (lambda: torch.zeros(2, 2, dtype=torch.complex64).conj(), "changes signs"),
    (lambda: torch.zeros(2, 2, device="meta"), "on meta"),
    (on_a_gpu, "on cuda"), (fake, "not a plain tensor"), (freed, "has been freed"),
])
def test_memory_that_is_not_the_values_is_refused(server, peer, make, text):
    server.expose_tensors("good", {"w": torch.zeros(2, 2)})
    for call in (lambda: server.expose_tensors("bad", {"w": make()}),
                 lambda: peer.load_tensors("good", into={"w": make()})):
        with pytest.raises((TypeError, ValueError), match=f"w .*{text}"):
            call()


def test_exposed_memory_cannot_be_freed_or_moved(server, peer):
    tensor = torch.ones(1 << 20)
    with server.expose_tensors("one", {"w": tensor}):
        server.expose_tensors("other", {"w": tensor[1:]}).withdraw()
        for resize in (lambda: tensor.untyped_storage().resize_(0),
                       lambda: tensor.detach().resize_(1 << 21)):
            with pytest.raises(RuntimeError, match="not resizable"):
                resize()
        with pytest.raises(BufferError, match="shared memory"):
            tensor.view(2, -1).share_memory_()
        assert peer.load_tensors("one")["w"].sum() == 1 << 20
    tensor.share_memory_()
    server.expose_tensors("shared", {"w": tensor, "temporary": torch.ones(1 << 20)})
    tensor.share_memory_().set_()
    gc.collect()
    assert [each.sum() for each in peer.load_tensors("shared").values()] == [1 << 20] * 2


@pytest.mark.parametrize("change", [lambda model: model.half(), lambda model: model.weight.t_()])
def test_an_update_that_is_not_in_place_withdraws_the_file(server, peer, change):
    model = torch.nn.Linear(2, 2).requires_grad_(False)
    weights = server.expose_tensors("model", model.state_dict(keep_vars=True))
    with pytest.raises(BufferError, match="weight was given other memory"), weights.updating():
        change(model)
    with pytest.raises(FileNotFoundError):
        peer.load_tensors("model")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:This DataLoader")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader(server, peer, method):
    server.expose("bytes", bytes(range(64)))
    for index in range(64):
        server.expose_array(f"samples/{index}", numpy.full(1000, index))
    samples = Samples(peer, 64)
    loader = torch.utils.data.DataLoader(samples, batch_size=4, num_workers=2,
                                         multiprocessing_context=method)
    *ways, workers = (torch.cat(column).tolist() for column in zip(*loader))
    assert ways == [list(range(64))] * 3
    assert len(set(workers) - {os.getpid()}) == 2
    assert samples[5] == (5, 5, 5, os.getpid())
