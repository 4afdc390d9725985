import os
import uuid
from types import SimpleNamespace

import dmafs
import pytest
from support import running, wait_for


@pytest.fixture
def server():
    with dmafs.Server(listen="127.0.0.1:0") as started:
        yield started


@pytest.fixture
def peer(server):
    """A client of `server`."""
    with dmafs.connect(server.address) as connected:
        yield connected


@pytest.fixture
def pool():
    with dmafs.connect(os.environ["POOL"]) as connected:
        yield connected


@pytest.fixture
def name():
    """One that no other test uses."""
    return uuid.uuid4().hex


@pytest.fixture(params=["POOL", "VOLUME"])
def url(request, name):
    """Of a name that is free, on a peer and then on a volume."""
    return f"dmafs://{os.environ[request.param]}/{name}"


@pytest.fixture
def victim(tmp_path):
    """A peer with the buffer `data`, for the test to stop or kill."""
    ready = tmp_path / "ready"
    with running([os.environ["DMAFS"], "serve", "--listen", "127.0.0.1:0", "--buffer", "data=4M",
                  "--ready-file", ready]) as process:
        wait_for(ready.exists)
        yield SimpleNamespace(process=process, address=ready.read_text().strip())
