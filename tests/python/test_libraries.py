"""Round trips through dmafs://, on a peer and on a volume."""

import fsspec
import numpy
import pandas
import pytest
import torch
import torch.distributed.checkpoint as dcp
import zarr


def test_parquet(url):
    table = pandas.DataFrame({"x": numpy.arange(300_000) / 3, "kind": ["a", "b", "c"] * 100_000})
    table.to_parquet(f"{url}/table.parquet", row_group_size=50_000)
    assert pandas.read_parquet(f"{url}/table.parquet").equals(table)
    assert pandas.read_parquet(f"{url}/table.parquet", columns=["x"]).equals(table[["x"]])


@pytest.mark.parametrize("shards", [None, (200, 200)])
def test_zarr(url, shards):
    values = numpy.random.default_rng(1).random((400, 400))
    group = zarr.open_group(url, mode="w")
    group.create_array("grid", shape=(400, 800), dtype="f8", chunks=(100, 100),
                       shards=shards)[:, :400] = values
    again = zarr.open_group(url, mode="r")
    assert list(again) == ["grid"]
    assert (again["grid"][:, :400] == values).all()
    assert (again["grid"][150:160, 50:60] == values[150:160, 50:60]).all()
    assert not again["grid"][:, 400:].any()
    assert not list(zarr.open_group(url, mode="w"))


def test_torch_save(url):
    state = torch.nn.Linear(1000, 1000).state_dict()
    with fsspec.open(url, "wb") as file:
        torch.save(state, file)
    with fsspec.open(url) as file:
        torch.testing.assert_close(torch.load(file), state, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled", "ignore:Detected an existing",
                            "ignore:TypedStorage")
def test_distributed_checkpoint(url, monkeypatch):
    # For a file with no descriptor, torch syncs every disk of the machine.
    monkeypatch.setattr("os.sync", lambda: None)
    older, saved, loaded = (torch.nn.Linear(1000, 1000).state_dict() for _ in range(3))
    for state in (older, saved):
        dcp.save(state, checkpoint_id=url)
    dcp.load(loaded, checkpoint_id=url)
    torch.testing.assert_close(loaded, saved, rtol=0, atol=0)
