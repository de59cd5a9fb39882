"""Events: the recorder's spans, nested within each thread, with their self times."""

from __future__ import annotations

import bisect
import enum
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from gradsmith_runtime.launch.native import Shape

from . import recorder


class TracerEventType(enum.StrEnum):
    ProfileStep = "ProfileStep"
    Operator = recorder.OPERATOR
    GradNode = recorder.GRAD_NODE
    Backward = recorder.BACKWARD
    Optimization = recorder.OPTIMIZATION
    UserDefined = "UserDefined"


# Analysis scripts match these, so they never change.
_SUFFIXES = {recorder.OPERATOR: " dygraph", recorder.GRAD_NODE: " grad_node"}


@dataclass(slots=True)
class Event:
    """A span of one thread's time. Times count from the start of the profiler."""

    name: str
    type: TracerEventType
    start_ns: int
    duration_ns: int
    thread: int
    self_ns: int = 0  # outside the events that it encloses
    bytes_moved: int = 0
    node: int | None = None  # shared by an op and the node that it made
    shapes: tuple[Shape, ...] | None = None
    piece_of: int | None = None  # shared by the pieces of a range that was cut
    parent: Event | None = field(default=None, repr=False, compare=False)

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    def ancestors(self) -> Iterator[Event]:
        event = self
        while event.parent:
            yield (event := event.parent)


def events_of(window: recorder.Recorder, origin: int) -> Iterator[Event]:
    names: dict[tuple[str, str], tuple[str, TracerEventType]] = {}
    # A span is recorded as it ends. Reading backwards puts the outer of two equal spans first.
    for last in range(len(window.spans), 0, -recorder.SPAN_FIELDS):
        span = window.spans[last - recorder.SPAN_FIELDS : last]
        kind, name, start, end, thread, moved, order, shapes = span
        if (kind, name) not in names:
            names[kind, name] = name + _SUFFIXES.get(kind, ""), TracerEventType(kind)
        # Another thread may have been inside an op as the window opened or closed.
        start, end = max(start, window.started), min(end, window.ended)
        if start <= end:
            times = start - origin, end - start
            yield Event(
                *names[kind, name], *times, thread, 0, moved, -order or None, shapes or None
            )


def nested(events: Iterable[Event]) -> list[Event]:
    """The events in order of their start, with `parent` and `self_ns` set.

    Viewers drop a slice that overlaps another in part, so such a one is cut where the other ends.
    """
    tracks: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        tracks[event.thread].append(event)
    numbers = itertools.count(1)
    ordered = [
        e for track in tracks.values() for e in _nest(_within_steps(track, numbers), numbers)
    ]
    return sorted(ordered, key=lambda event: event.start_ns)


def _cut(event: Event, time: int, numbers: Iterator[int]) -> Event:
    """Ends `event` at `time`, and returns the rest."""
    event.piece_of = event.piece_of or next(numbers)
    rest = replace(event, start_ns=time, duration_ns=event.end_ns - time, bytes_moved=0, node=None)
    event.duration_ns = time - event.start_ns
    return rest


def _within_steps(track: list[Event], numbers: Iterator[int]) -> Iterator[Event]:
    """Cuts whatever lasts past the end of a step, so that steps themselves stay whole."""
    steps = [event for event in track if event.type is TracerEventType.ProfileStep]
    ends = sorted(step.end_ns for step in steps)
    yield from steps
    for event in track:
        if event.type is not TracerEventType.ProfileStep:
            first = bisect.bisect_right(ends, event.start_ns)
            for time in ends[first : bisect.bisect_left(ends, event.end_ns, first)]:
                rest = _cut(event, time, numbers)
                yield event
                event = rest
            yield event


def _is_same_call(outer: Event, inner: Event) -> bool:
    """An op often leaves the work to a private one, which has the same name in messages."""
    is_op = outer.type is inner.type is TracerEventType.Operator
    return is_op and outer.name == inner.name and outer.node is None


def _nest(track: Iterable[Event], numbers: Iterator[int]) -> Iterator[Event]:
    heap = [(event.start_ns, -event.duration_ns, k, event) for k, event in enumerate(track)]
    heapq.heapify(heap)
    enclosing: list[Event] = []
    while heap:
        start, _, position, event = heapq.heappop(heap)
        while enclosing and enclosing[-1].end_ns <= start:
            enclosing.pop()
        event.parent = parent = enclosing[-1] if enclosing else None
        if parent and _is_same_call(parent, event):
            parent.node = event.node
            continue
        if parent:
            if event.end_ns > parent.end_ns:
                rest = _cut(event, parent.end_ns, numbers)
                heapq.heappush(heap, (rest.start_ns, -rest.duration_ns, position, rest))
            parent.self_ns -= event.duration_ns
        event.self_ns = event.duration_ns
        enclosing.append(event)
        yield event
