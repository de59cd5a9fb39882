"""Which steps are recorded."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TypeAlias

from gradsmith_runtime.tensors.attributes import as_int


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
    closed, ready = at_least(0, "closed", closed), at_least(0, "ready", ready)
    repeat, skip_first = at_least(0, "repeat", repeat), at_least(0, "skip_first", skip_first)
    period = closed + ready + at_least(1, "record", record)

    def state_of(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if place == period - 1 else ProfilerState.RECORD

    return state_of


def at_least(least: int, name: str, value: int, caller: str = "make_scheduler") -> int:
    if (count := as_int(caller, name, value)) < least:
        raise ValueError(f"{caller}: {name} must be at least {least}, not {count}")
    return count


def as_scheduler(given: Scheduler | Sequence[int] | None) -> Scheduler:
    if given is None:
        return lambda step: ProfilerState.RECORD
    if callable(given):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(f"Profiler: scheduler must be a function or a pair of steps, not {given!r}")
    first = at_least(0, "the scheduler's first step", given[0], "Profiler")
    end = at_least(first + 1, "the scheduler's end", given[1], "Profiler")
    ready = min(first, 1)
    return make_scheduler(closed=first - ready, ready=ready, record=end - first, repeat=1)
