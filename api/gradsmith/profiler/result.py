"""What can be read from a profiler, or from its trace."""

from __future__ import annotations

import os
from pathlib import Path

from .events import Event
from .memory import WrapperMemory
from .summary import SortedKeys, Summary
from .trace import read_trace, write_trace
from .window import Window


class ProfilerResult:
    """One window of recording."""

    def __init__(self, window: Window) -> None:
        self._loaded = window

    def _window(self) -> Window:
        return self._loaded

    def events(self) -> list[Event]:
        """Those of all threads, in order of their start."""
        return list(self._window().events)

    def wrapper_memory(self) -> WrapperMemory | None:
        """The bytes held in tensor wrappers; None without `profile_memory`."""
        return self._window().memory

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace in Chrome's format, which Perfetto opens."""
        write_trace(self._window(), Path(path))

    def summary(
        self,
        sorted_by: SortedKeys | str = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
    ) -> str:
        """Tables, as text. `op_detail` lists under each op its shapes and what it called."""
        return Summary(self._window(), sorted_by, op_detail, time_unit).text(thread_sep)


def load_profiler_result(path: str | os.PathLike[str]) -> ProfilerResult:
    """Reads back a trace that `export` wrote."""
    return ProfilerResult(read_trace(Path(path)))
