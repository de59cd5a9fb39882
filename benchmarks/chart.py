"""Draws a table's ratios."""

from pathlib import Path

from .report import Table
from .settings import GRADSMITH, TITLES


def draw(table: Table, path: Path) -> None:
    """A row for each case, with a dot for each peer at its time over gradsmith's."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.4 + 0.22 * len(table.rows)), layout="constrained")
    axes = figure.subplots()
    labels = [row.label for row in table.rows]
    peers = [name for name in table.rows[0].figures if name != GRADSMITH]
    for peer, marker in zip(peers, "osD^v", strict=False):
        ratios = [row.figures[peer] / row.figures[GRADSMITH] for row in table.rows]
        axes.plot(ratios, labels, marker, markersize=5, label=TITLES[peer])
    axes.axvline(1, color="black", label=TITLES[GRADSMITH])
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("time, relative to gradsmith (further right is slower)")
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(peers) + 1, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
