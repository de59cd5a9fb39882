"""Refuses results that differ between frameworks."""

from collections.abc import Mapping, Sequence

import numpy as np

from .settings import GRADSMITH, TITLES, BenchmarkError
from .timing import Array

_TOLERANCE = 1e-4


def require_agreement(
    case: str, names: Sequence[str], results: Mapping[str, Sequence[Array]]
) -> None:
    """Compares each peer's arrays, which `names` names, with gradsmith's."""
    for peer, arrays in results.items():
        if peer == GRADSMITH:
            continue
        for name, ours, theirs in zip(names, results[GRADSMITH], arrays, strict=True):
            if difference := _difference(ours, theirs):
                raise BenchmarkError(
                    f"{case}: gradsmith and {TITLES[peer]} disagree on {name}: {difference}"
                )


def _difference(ours: Array, theirs: Array) -> str | None:
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype} {ours.shape} against {theirs.dtype} {theirs.shape}"
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return "not every value is finite"
    # An element that cancels to near zero keeps the rounding error of a typical one.
    size = np.abs(theirs)
    excess = np.abs(ours - theirs) - _TOLERANCE * (size + size.mean())
    worst = int(excess.argmax())
    if excess.flat[worst] > 0:
        return f"{ours.flat[worst]:.7g} against {theirs.flat[worst]:.7g} at element {worst}"
    return None
