"""What the suites print: Markdown on standard output, and progress on standard error."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

ABSENT = "-"
COSTS = ("p50, µs", "p99, µs", "CPU seconds per GiB")


def progress(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    print(text, end="\n\n", flush=True)


def number(value: float | None) -> str:
    """Three significant digits, or the whole number where that has more."""
    if value is None:
        return ABSENT
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The columns after the first `text_columns` hold numbers, and are aligned to the right."""
    widths = [max(4, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if index < text_columns else ":")
            for index, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (cell.ljust(width) if index < text_columns else cell.rjust(width)
                  for index, (cell, width) in enumerate(zip(cells, widths)))
        return f"| {' | '.join(padded)} |"

    paragraph("\n".join(map(line, [header, rule, *rows])))


@dataclass(frozen=True)
class Target:
    """Bounds on a ratio, whose value is None if the flags left out a part of it."""

    title: str
    value: float | None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        return self.value is not None and not (
            (self.at_least or 0) <= self.value <= (self.at_most or self.value))

    def row(self) -> list[str]:
        bounds = [f"{word} {bound:.2f}" for word, bound in
                  (("at least", self.at_least), ("at most", self.at_most)) if bound is not None]
        verdict = "not measured" if self.value is None else "missed" if self.missed else "met"
        return [self.title, ", ".join(bounds), verdict, number(self.value)]
