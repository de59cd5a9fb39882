"""All that is known of one window of recording."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from .events import Event, events_of, nested
from .memory import WrapperMemory, wrapper_memory
from .recorder import Recorder, clock


@dataclass(frozen=True)
class Usage:
    """What the operating system counted."""

    process_cores: float  # CPU time over wall time
    system_share: float | None  # of all cores; None if the window was too short for its clock
    cores: int
    resident_bytes: tuple[int, int]  # at the start and at the end


@dataclass(frozen=True)
class Window:
    events: list[Event] = field(default_factory=list)
    duration_ns: int = 0
    process: int = 0
    thread_names: dict[int, str] = field(default_factory=dict)
    stopped_at: int | None = None  # the limit on events, if it was reached
    usage: Usage | None = None
    memory: WrapperMemory | None = None


class Meter:
    """A reading of the operating system's counters."""

    def __init__(self) -> None:
        import psutil

        # Both are kept, so that a window's figures leave out the readings at its two ends.
        self._before = time.process_time_ns(), clock()
        times = psutil.cpu_times()._asdict()
        self._idle = times["idle"] + times.get("iowait", 0)
        # Linux counts the time of virtual machines under `user` too.
        self._all = sum(seconds for name, seconds in times.items() if not name.startswith("guest"))
        self._cores = psutil.cpu_count() or 1
        process = psutil.Process()
        self.process, self._resident = process.pid, process.memory_info().rss
        self._after = time.process_time_ns(), clock()

    def since(self, first: Meter) -> Usage:
        counted = self._all - first._all
        cpu, wall = (end - start for start, end in zip(first._after, self._before, strict=True))
        return Usage(
            cpu / wall,
            min(max(1 - (self._idle - first._idle) / counted, 0), 1) if counted > 0 else None,
            self._cores,
            (first._resident, self._resident),
        )


def window_of(recorder: Recorder, origin: int, first: Meter, last: Meter) -> Window:
    return Window(
        nested(events_of(recorder, origin)),
        recorder.ended - recorder.started,
        first.process,
        dict(recorder.thread_names),
        recorder.limit if recorder.room <= 0 else None,
        last.since(first),
        wrapper_memory(recorder.holdings, recorder.started, origin)
        if recorder.profile_memory
        else None,
    )


def limit_notice(limit: int) -> str:
    return f"Recording stopped at the limit of {limit:,} events. Record less, or raise max_events."
