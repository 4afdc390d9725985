"""A bar chart as SVG: a panel for each workload, and in it a bar for each contender."""

from collections.abc import Mapping
from html import escape

from report import number

COLUMNS = 2
MARGIN = 20
PANEL_WIDTH = 390
NAME_WIDTH = 74
LONGEST_BAR = 240
LINE = 21
BAR = 14

# The chart has a ground of its own, as a page's theme need not be the one that the browser reports.
STYLE = """
text { font: 13px sans-serif; fill: #1f2328 }
.title { font-weight: bold }
.note { fill: #59636e }
.ground { fill: #ffffff; stroke: #d1d9e0 }
.bar { fill: #8c959f }
.dmafs { fill: #0969da }
.raw { fill: none; stroke: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .note { fill: #9198a1 }
  .ground { fill: #0d1117; stroke: #3d444d }
  .dmafs { fill: #4493f8 }
}
"""


def _text(x: float, y: float, words: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y:.0f}">{escape(words)}</text>'


def _panel(left: int, top: int, title: str, values: Mapping[str, float]) -> list[str]:
    shapes = [_text(left, top + BAR, title, "title")]
    for row, (name, value) in enumerate(values.items(), 1):
        y = top + row * LINE + 2
        length = value / max(values.values()) * LONGEST_BAR
        shapes += [
            _text(left, y + BAR - 2, name),
            (f'<rect class="bar {name}" x="{left + NAME_WIDTH}" y="{y}" width="{length:.1f}" '
             f'height="{BAR}"/>'),
            _text(left + NAME_WIDTH + length + 6, y + BAR - 2, number(value)),
        ]
    return shapes


def draw(panels: Mapping[str, Mapping[str, float]], note: str) -> str:
    """Each panel has its own scale, which starts at zero."""
    panel_height = (max(map(len, panels.values())) + 2) * LINE
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH
    height = 2 * MARGIN + -(-len(panels) // COLUMNS) * panel_height + 10
    shapes = [(f'<rect class="ground" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" '
               'rx="6"/>')]
    for index, (title, values) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        shapes += _panel(MARGIN + column * PANEL_WIDTH, MARGIN + row * panel_height, title, values)
    shapes.append(_text(MARGIN, height - MARGIN, note, "note"))
    return "\n".join([
        (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
         f'viewBox="0 0 {width} {height}" role="img">'),
        f"<title>{escape(note)}</title>", f"<style>{STYLE}</style>", *shapes, "</svg>\n"])
