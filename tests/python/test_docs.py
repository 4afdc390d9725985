"""The examples of the docs run, and the reference names all that is public."""

import io
import os
import re
from pathlib import Path

import dmafs
import pytest

ROOT = Path(os.environ["ROOT"])


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled", "ignore:TypedStorage")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setattr("os.sync", lambda: None)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(),
                          re.DOTALL | re.MULTILINE)
    # The README takes these for granted.
    names = {}
    exec("import dmafs, torch; model = torch.nn.Linear(2, 2)", names)  # noqa: S102
    for example in examples:
        for host, here in (('"0.0.0.0"', '"127.0.0.1:0"'), ('"node1"', "server.address"),
                           ("node2", os.environ["POOL"])):
            example = example.replace(host, here)
        exec(example, names)  # noqa: S102
    names["server"].close()


def test_the_reference_is_complete():
    reference = (ROOT / "docs/python.md").read_text().partition("## Reference")[2]
    members = {member for kind in (dmafs.Server, dmafs.Buffer, dmafs.Peer, dmafs.File)
               for member in vars(kind)
               if kind is not dmafs.File or not hasattr(io.RawIOBase, member)}
    public = {name for name in members | set(dmafs.__all__) if name[0] != "_"}
    assert {name for name in public if not re.search(rf"`{name}\b", reference)} == set()
