"""The one source of random numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.random import Generator

_generator: Generator | None = None


def manual_seed(seed: int | None) -> None:
    """Makes every random tensor from here on repeatable."""
    # Late, because numpy.random takes a fifth as long to import as NumPy itself.
    from numpy.random import default_rng

    global _generator
    _generator = default_rng(seed)


def generator() -> Generator:
    if _generator is None:
        manual_seed(None)
    assert _generator is not None
    return _generator
