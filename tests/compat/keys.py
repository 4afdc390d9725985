"""usage: keys.py lines|json|metrics <REPORT

Prints each key of one of dmafs's reports with the type of its value, sorted.
"""

import json
import re
import sys


def type_of(value):
    return type(value).__name__


def keys_of_lines(text):
    for line in text.splitlines():
        key, value = line.split(": ", 1)
        try:
            yield f"{key} {type_of(json.loads(value))}"
        except ValueError:
            yield f"{key} str"


def keys_of_value(path, value):
    yield f"{path or '.'} {type_of(value)}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from keys_of_value(f"{path}.{key}", member)
    elif isinstance(value, list):
        for index, element in enumerate(value):
            label = element.get("name", index) if isinstance(element, dict) else index
            yield from keys_of_value(f"{path}[{label}]", element)


def keys_of_json(text):
    return keys_of_value("", json.loads(text))


def keys_of_metrics(text):
    """A series is its name and its labels, but for the values that differ from run to run."""
    for line in text.splitlines():
        if line.startswith("# TYPE "):
            yield line
        elif not line.startswith("#"):
            series, value = line.rsplit(" ", 1)
            float(value)
            yield re.sub(r'\b(address|version)="[^"]*"', r"\1", series)


KINDS = {"lines": keys_of_lines, "json": keys_of_json, "metrics": keys_of_metrics}
print(*sorted(set(KINDS[sys.argv[1]](sys.stdin.read()))), sep="\n")
