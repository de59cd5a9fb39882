"""Plain-text tables that fit a terminal and lose no letter of a name."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence

from ..text import on_one_line

WIDTH = 100
_GAP = "  "


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. A row is a name, then figures."""
    names = [on_one_line(row[0]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*(row[1:] for row in rows), strict=True)]
    figures = [
        "".join(_GAP + cell.rjust(width) for cell, width in zip(row[1:], widths, strict=True))
        for row in rows
    ]
    room = min(max(map(_width, names)), WIDTH - len(figures[0]))
    lines = []
    for name, cells in zip(names, figures, strict=True):
        # A name that is too long goes above its figures.
        *above, last = [name] if _width(name) <= room else [*folded(name), ""]
        lines.append("\n".join([*above, last + " " * (room - _width(last)) + cells]).rstrip())
    lines.insert(1, "-" * (room + len(figures[0])))
    return "\n".join(lines)


def folded(text: str) -> Iterator[str]:
    line, used = "", 0
    for letter in text:
        if used + _width(letter) > WIDTH:
            yield line
            line, used = "", 0
        line, used = line + letter, used + _width(letter)
    yield line


def _width(text: str) -> int:
    """In a terminal's columns."""
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in spacing)
