"""Prints times and ratios as Markdown tables."""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .settings import GRADSMITH

WIDTH = 100
_UNITS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "MiB": 2**20, "%": 1e-2}


@dataclass(frozen=True)
class Row:
    label: str
    figures: Mapping[str, float]  # seconds, bytes or a fraction by framework, gradsmith first


@dataclass(frozen=True)
class Table:
    caption: str
    unit: str
    rows: Sequence[Row]
    # For rows that are samples of one thing: adds their mean, and the ratio to the fastest peer.
    summarised: bool = False
    # A peer that some rows lack. It comes last, and has no part in the summary.
    aside: str | None = None
    has_ratios: bool = True
    panel: str | None = None  # where the chart shows it


def announce(label: str) -> None:
    print(f"measuring {label}", file=sys.stderr, flush=True)


def render(table: Table) -> str:
    rows = [(row.label, _figures(row, table)) for row in table.rows]
    columns = max((list(figures) for _, figures in rows), key=len)
    if table.summarised and len(rows) > 1:
        common = (name for name in columns if name.removeprefix("vs ") != table.aside)
        means = {name: geometric_mean(figures[name] for _, figures in rows) for name in common}
        rows.append(("geometric mean", means))
    cells = [[table.unit, *columns]]
    for label, figures in rows:
        cells.append([label, *(_format(name, figures.get(name)) for name in columns)])
    return f"{textwrap.fill(table.caption, WIDTH)}\n\n{_markdown(cells)}"


def _figures(row: Row, table: Table) -> dict[str, float]:
    main = {name: figure for name, figure in row.figures.items() if name != table.aside}
    aside = {name: figure for name, figure in row.figures.items() if name == table.aside}
    peers = {name: figure for name, figure in main.items() if name != GRADSMITH}
    if table.summarised and len(peers) > 1:
        peers["best"] = min(peers.values())
    columns: dict[str, float] = {}
    for shown, compared in (main, peers), (aside, aside):
        columns |= {name: figure / _UNITS[table.unit] for name, figure in shown.items()}
        if table.has_ratios:
            columns |= {f"vs {name}": figure / main[GRADSMITH] for name, figure in compared.items()}
    return columns


def _format(column: str, value: float | None) -> str:
    if value is None:
        return ""
    if column.startswith("vs "):
        return f"{value:.2f}x"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _markdown(cells: Sequence[Sequence[str]]) -> str:
    first, *rest = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = [[label.ljust(first), *map(str.rjust, figures, rest)] for label, *figures in cells]
    lines.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    padded = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if len(padded.partition("\n")[0]) <= WIDTH:
        return padded
    return "\n".join(f"|{'|'.join(line)}|" for line in lines)
