"""The profiler: counts steps, and opens and closes windows as its scheduler says."""

from __future__ import annotations

import enum
import functools
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..arguments import at_least
from .events import TracerEventType
from .recorder import Recorder, clock
from .result import ProfilerResult
from .scheduling import ProfilerState, Scheduler, as_scheduler
from .window import Meter, Window, limit_notice, window_of

MAX_EVENTS = 1_000_000

_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)
# By process, since a forked child may start another profiler.
_running: dict[int, Profiler] = {}
_starting = threading.Lock()


class ProfilerTarget(enum.Enum):
    CPU = "cpu"
    GPU = "gpu"


class Profiler(ProfilerResult):
    """Records the ops, nodes and ranges of every thread. Its results are its latest window's."""

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget | str] | None = None,
        scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        max_events: int = MAX_EVENTS,
    ) -> None:
        if isinstance(targets, str | ProfilerTarget):
            targets = [targets]
        self.targets = (
            {ProfilerTarget.CPU} if targets is None else set(map(ProfilerTarget, targets))
        )
        if ProfilerTarget.GPU in self.targets:
            warnings.warn("Profiler: gradsmith runs nothing on a GPU to record", stacklevel=2)
        if on_trace_ready is not None and not callable(on_trace_ready):
            raise TypeError(f"Profiler: on_trace_ready must be a function, not {on_trace_ready!r}")
        self.step_num = 0
        self.current_state = ProfilerState.CLOSED
        self._scheduler, self._on_trace_ready = as_scheduler(scheduler), on_trace_ready
        self._traces = ProfilerTarget.CPU in self.targets and not timer_only
        limit = at_least("Profiler", "max_events", max_events, 1)
        self._new_recorder = functools.partial(Recorder, limit, record_shapes, profile_memory)
        self._open: tuple[Recorder, Meter] | None = None
        # A window is analysed only once somebody asks for it.
        self._latest: Window | Callable[[], Window] | None = None
        self._origin = self._step_started = self._step_range = 0
        self._timer = _StepTimer()

    def start(self) -> None:
        with _starting:
            if os.getpid() in _running:
                raise RuntimeError(
                    "a Profiler is already running, and only one can at a time. Stop it first, or "
                    "mark this part with RecordEvent."
                )
            _running[os.getpid()] = self
        self.step_num, self._latest, self._timer = 0, None, _StepTimer()
        self._origin = clock()
        try:
            self._begin_step(self._state_of(0), self._origin)
        except BaseException:
            del _running[os.getpid()]
            raise

    def step(self, num_samples: float | None = None) -> None:
        """Ends a step, which took `num_samples` samples, and begins the next."""
        if not self._is_running():
            raise RuntimeError("Profiler.step: the profiler is not running; call start() first")
        now = clock()
        state = self._state_of(self.step_num + 1)
        self._timer.add(now - self._step_started, num_samples)
        self.step_num += 1
        try:
            if self.current_state is ProfilerState.RECORD_AND_RETURN or state not in _RECORDING:
                self._close_window()
        finally:
            if self._is_running():  # the callback may have stopped it
                self._begin_step(state, now)

    def stop(self) -> None:
        """If it is recording, the window ends here and `on_trace_ready` is called."""
        if self._is_running():
            del _running[os.getpid()]
            self.current_state = ProfilerState.CLOSED
            self._close_window()

    def step_info(self, unit: str = "samples") -> str:
        """The average time and speed of the steps since the last call."""
        timer, self._timer = self._timer, _StepTimer()
        return timer.describe(unit)

    def __enter__(self) -> Profiler:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _is_running(self) -> bool:
        return _running.get(os.getpid()) is self

    def _state_of(self, step: int) -> ProfilerState:
        if not isinstance(state := self._scheduler(step), ProfilerState):
            raise TypeError(f"Profiler: the scheduler must return a ProfilerState, not {state!r}")
        return state

    def _begin_step(self, state: ProfilerState, now: int) -> None:
        self.current_state = state
        if self._open:
            self._open[0].end_range(self._step_range, now)
        elif self._traces and state in _RECORDING:
            meter = Meter()
            self._open = self._new_recorder(), meter
            now = self._open[0].started
        else:
            now = clock()  # a callback's time is no part of a step
        self._step_started = now
        if self._open:
            name = f"ProfileStep#{self.step_num}"
            self._step_range = self._open[0].begin_range(TracerEventType.ProfileStep, name, now)

    def _close_window(self) -> None:
        if not self._open:
            return
        (recorder, meter), self._open = self._open, None
        recorder.stop()
        self._latest = functools.partial(window_of, recorder, self._origin, meter, Meter())
        if recorder.room <= 0:
            warnings.warn(limit_notice(recorder.limit), RuntimeWarning, stacklevel=3)
        if self._on_trace_ready:
            self._on_trace_ready(self)

    def _window(self) -> Window:
        if self._latest is None and self._open:
            raise RuntimeError(
                "the profiler is still recording its first window. Read it after stop(), or in "
                "on_trace_ready."
            )
        if callable(self._latest):
            self._latest = self._latest()
        return self._latest or Window()


class _StepTimer:
    def __init__(self) -> None:
        self._steps = self._nanoseconds = self._counted_nanoseconds = 0
        self._samples = 0.0

    def add(self, nanoseconds: int, samples: float | None) -> None:
        if samples is not None:
            self._samples += float(samples)
            self._counted_nanoseconds += nanoseconds
        self._steps += 1
        self._nanoseconds += nanoseconds

    def describe(self, unit: str) -> str:
        if not self._steps:
            return "no step has ended"
        seconds = self._nanoseconds / self._steps / 1e9
        if self._counted_nanoseconds:
            speed = f"{self._samples / self._counted_nanoseconds * 1e9:.3f} {unit}/s"
        else:
            speed = f"{1 / seconds:.3f} steps/s"
        return f"batch_cost: {seconds:.6f} s ips: {speed}"


def export_chrome_tracing(folder: str | os.PathLike[str]) -> Callable[[Profiler], None]:
    """A callback for `on_trace_ready` that writes each window to a new file in `folder`."""
    home = Path(folder).absolute()
    home.mkdir(parents=True, exist_ok=True)  # so that a bad folder shows before the run

    def export(profiler: Profiler) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        moment = time.strftime("%Y%m%d_%H%M%S", time.gmtime(seconds))
        profiler.export(home / f"{moment}_{nanoseconds:09}_{os.getpid()}.trace.json")

    return export
