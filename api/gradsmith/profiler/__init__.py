"""Where the time and the memory go: each op, each grad node, and ranges that you name."""

from .events import Event, TracerEventType
from .ranges import RecordEvent
from .result import ProfilerResult, load_profiler_result
from .scheduling import ProfilerState, make_scheduler
from .session import Profiler, ProfilerTarget, export_chrome_tracing
from .summary import SortedKeys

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
