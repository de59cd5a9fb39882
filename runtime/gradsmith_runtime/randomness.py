"""The one source of random numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.random import Generator

_generator: Generator | None = None
_replayed: ContextVar[Generator | None] = ContextVar("gradsmith_replayed", default=None)


def manual_seed(seed: int | None) -> None:
    """Makes every random tensor from here on repeatable."""
    # Late, because numpy.random takes a fifth as long to import as NumPy itself.
    from numpy.random import default_rng

    _use(default_rng(seed))


def _use(source: Generator) -> None:
    global _generator
    if _replayed.get() is None:
        _generator = source
    else:
        _replayed.set(source)


def generator() -> Generator:
    if (replayed := _replayed.get()) is not None:
        return replayed
    if _generator is None:
        manual_seed(None)
    assert _generator is not None
    return _generator


def get_rng_state() -> dict[str, Any]:
    """Where the random numbers have got to, as plain values that `save` can store."""
    return dict(generator().bit_generator.state)


def set_rng_state(state: Mapping[str, Any]) -> None:
    """Goes on from a state that `get_rng_state` gave. If it raises, nothing has changed."""
    _use(_restored(state))


@contextmanager
def replaying(state: Mapping[str, Any]) -> Iterator[None]:
    """Draws the numbers from `state` again, in this thread alone."""
    token = _replayed.set(_restored(state))
    try:
        yield
    finally:
        _replayed.reset(token)


def _restored(state: Mapping[str, Any]) -> Generator:
    from numpy.random import default_rng

    restored = default_rng(0)
    try:
        restored.bit_generator.state = dict(state)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"set_rng_state: this is not from get_rng_state: {error!r}") from None
    return restored
