"""Serves a model of 1 GiB for cp-takes-a-live-model, and goes on at each SIGUSR1."""

import os
import re
import signal
import sys
from pathlib import Path

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

import safetensors.torch
import torch


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


os.chdir(sys.argv[1])
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048, device="meta") for _ in range(64)))
model.to_empty(device="cpu").requires_grad_(False)
for layer in model:
    # Random numbers for all of it would take seconds.
    torch.add(torch.rand(2048, 1), torch.rand(2048), out=layer.weight)
    layer.bias.uniform_()
model[-1].bias[-1] = 1
size = sum(tensor.nbytes for tensor in model.parameters())

# All that dmafs costs is counted: its import, its server, the mount's connection and the copy.
Path("/proc/self/clear_refs").write_text("5")
before = memory("VmRSS")
import dmafs

with dmafs.Server(listen="127.0.0.1:0") as server:
    weights = server.expose_tensors("model.safetensors", model.state_dict())
    Path("job.address").write_text(server.address)
    signal.sigwait([signal.SIGUSR1])
    with weights.updating():
        model[-1].bias[-1] = 42
    print("changed", flush=True)
    signal.sigwait([signal.SIGUSR1])
    growth = memory("VmHWM") - before
assert growth < size / 100, (growth, size)
print("the process grew by less than 1% of the model")

model[-1].bias[-1] = 1
copy = safetensors.torch.load_file("copy.safetensors")
assert copy.keys() == model.state_dict().keys()
assert all(torch.equal(copy[name], tensor) for name, tensor in model.state_dict().items())
print("the copy is equal")
