"""Draws how gradsmith compares with the fastest peer, op by op."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .report import Table
from .settings import GRADSMITH, HANDWRITTEN, TITLES

_MARKERS = "osD^vP"


def draw(panels: Mapping[str, Sequence[Table]], path: Path) -> None:
    """A panel for each title, with a row for each op."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5 * len(panels), 6), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for number, (name, ratios) in enumerate(_series(panels[title]).items()):
            marker = _MARKERS[number % len(_MARKERS)]
            axes.plot([*ratios.values()], [*ratios], marker, markersize=5, label=name)
        axes.axvline(1, color="black")
        axes.set_title(title)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("the fastest peer's time over gradsmith's")
        axes.invert_yaxis()
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def _series(tables: Sequence[Table]) -> dict[str, dict[str, float]]:
    """The ratio of each op: for each shape, and for PyTorch's hand-written kernels."""
    series: dict[str, dict[str, float]] = {}
    for row in (row for table in tables for row in table.rows):
        op, _, shape = row.label.partition(" ")
        peers = [time for name, time in row.figures.items() if name not in (GRADSMITH, HANDWRITTEN)]
        found = {shape or "plain ops": min(peers, default=None)}
        found[TITLES[HANDWRITTEN]] = row.figures.get(HANDWRITTEN)
        for name, time in found.items():
            if time is not None:
                series.setdefault(name, {})[op] = time / row.figures[GRADSMITH]
    return series
