"""Which steps are recorded."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..arguments import at_least


class ProfilerState(enum.Enum):
    CLOSED = 0
    READY = 1  # a step for warming up, which is not recorded
    RECORD = 2
    RECORD_AND_RETURN = 3  # the last step of a window


Scheduler: TypeAlias = Callable[[int], ProfilerState]


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    """After `skip_first` steps, cycles through the three states `repeat` times; 0 is for ever."""
    count = functools.partial(at_least, "make_scheduler")
    closed, ready = count("closed", closed, 0), count("ready", ready, 0)
    repeat, skip_first = count("repeat", repeat, 0), count("skip_first", skip_first, 0)
    period = closed + ready + count("record", record, 1)

    def state_of(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if place == period - 1 else ProfilerState.RECORD

    return state_of


def as_scheduler(given: Scheduler | Sequence[int] | None) -> Scheduler:
    if given is None:
        return lambda step: ProfilerState.RECORD
    if callable(given):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(f"Profiler: scheduler must be a function or a pair of steps, not {given!r}")
    first = at_least("Profiler", "the scheduler's first step", given[0], 0)
    end = at_least("Profiler", "the scheduler's end", given[1], first + 1)
    ready = min(first, 1)
    return make_scheduler(closed=first - ready, ready=ready, record=end - first, repeat=1)
