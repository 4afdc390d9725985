"""Holds an idle mount's .info and .metrics against its .info.json."""

import itertools
import json
import math
import re
import sys
from pathlib import Path

mount = Path(sys.argv[1])
info = json.loads((mount / ".info.json").read_bytes())


def shown(value):
    if isinstance(value, str):
        return re.sub(r"[\x00-\x1f]", lambda found: f"\\x{ord(found[0]):02x}", value)
    return json.dumps(value)


def lines_of(prefix, subject):
    return [f"{prefix}{key}: {shown(value)}" for key, value in subject.items()
            if key != "name" and not isinstance(value, (dict, list))]


def steady(lines):
    """A lane's time moves on between two readings."""
    return [re.sub(r"(cpu_microseconds: )\d+$", r"\1", line) for line in lines]


lines = lines_of("", info) + lines_of("staging.", info["staging"])
for lane in info["lanes"]:
    lines += lines_of(f"lane.{lane['name']}.", lane)
for peer in info["peers"]:
    lines += lines_of(f"peer.{shown(peer['name'])}.", peer)
assert steady(lines) == steady((mount / ".info").read_text("utf-8").splitlines()), lines

samples = {}
for line in (mount / ".metrics").read_text("utf-8").splitlines():
    if not line.startswith("#"):
        series, value = line.rsplit(" ", 1)
        assert series not in samples, series
        samples[series] = float(value)

for key, metric in {"size": "size_bytes", "pinned": "pinned", "slots": "slots",
                    "free": "free_slots", "pending": "pending_slots"}.items():
    assert samples[f"dmafs_staging_{metric}"] == info["staging"][key], key

for lane in info["lanes"]:
    label = f'{{lane="{lane["name"]}"}}'
    for key in "paths", "paths_up", "read_bytes_total", "written_bytes_total":
        assert samples[f"dmafs_lane_{key}{label}"] == lane[key.removesuffix("_total")], key
    assert 0 <= samples[f"dmafs_lane_cpu_seconds_total{label}"] - lane["cpu_microseconds"] / 1e6 < 1

for peer in info["peers"]:
    name = peer["name"].replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")

    def sample(metric, more="", name=name):
        return samples[f'dmafs_peer_{metric}{{peer="{name}"{more}}}']

    assert sample("state", f',state="{peer["state"]}"') == 1
    assert sample("slots") == peer["slots"]
    for key in "reads writes read_bytes written_bytes messages errors reconnects".split():
        assert sample(f"{key}_total") == peer[key], key
    for kind in "read", "write":
        latency, metric = peer[f"{kind}_latency"], f"{kind}_latency_seconds"
        bounds, counts = zip(*latency["buckets"])
        assert sum(counts) == latency["count"] == sample(f"{metric}_count") == peer[f"{kind}s"]
        assert math.isclose(latency["sum_seconds"], sample(f"{metric}_sum"))
        assert bounds[-1] is None and list(bounds[:-1]) == sorted(set(bounds[:-1]))
        for bound, total in zip(bounds, itertools.accumulate(counts)):
            assert sample(f"{metric}_bucket", f',le="{bound or "+Inf"}"') == total, bound
        # The sum and the bounds are in one unit.
        least = sum(count * bound for count, bound in zip(counts[1:], bounds))
        most = sum(count * (bound or math.inf) for count, bound in zip(counts, bounds) if count)
        assert least <= latency["sum_seconds"] <= most

print("they agree on", len(info["peers"]), "peers")
