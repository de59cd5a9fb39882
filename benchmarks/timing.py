"""Holds the step under test inside a worker, and times it."""

import gc
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Does the work once, and returns the tensors that every framework must agree on.
Step = Callable[[], Sequence[Any]]

_BATCHES = 5
_MIN_BATCHES = 2

_step: Step


def load(build: Callable[[], Step]) -> None:
    global _step
    _step = build()
    gc.collect()


def results() -> list[Array]:
    return to_arrays(_step())


def to_arrays(tensors: Sequence[Any]) -> list[Array]:
    return [np.asarray(each.detach() if hasattr(each, "detach") else each) for each in tensors]


def sample(seconds: float) -> list[float]:
    """Warms up, then runs batches for about `seconds`; returns each one's time per call."""
    step = _step
    start, calls = perf_counter(), 0
    while not calls or perf_counter() - start < seconds / _BATCHES:
        step()
        calls += 1

    times: list[float] = []
    deadline = perf_counter() + seconds
    while len(times) < _MIN_BATCHES or perf_counter() < deadline:
        start = perf_counter()
        for _ in range(calls):
            step()
        times.append((perf_counter() - start) / calls)
    return times
