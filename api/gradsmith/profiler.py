"""Where the time and the memory go: each op, each grad node, and ranges that you name."""

from gradsmith_runtime.profiler.events import Event, TracerEventType
from gradsmith_runtime.profiler.ranges import RecordEvent
from gradsmith_runtime.profiler.result import ProfilerResult, load_profiler_result
from gradsmith_runtime.profiler.scheduling import ProfilerState, make_scheduler
from gradsmith_runtime.profiler.session import Profiler, ProfilerTarget, export_chrome_tracing
from gradsmith_runtime.profiler.summary import SortedKeys

__all__ = [
    "Event",
    "Profiler",
    "ProfilerResult",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "TracerEventType",
    "export_chrome_tracing",
    "load_profiler_result",
    "make_scheduler",
]
