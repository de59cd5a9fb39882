"""Records what happens, and analyses nothing. `observing` adds the ops and the nodes."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

from gradsmith_runtime.tensors.sharing import owner_of
from gradsmith_runtime.tensors.watching import clock as clock
from gradsmith_runtime.tensors.watching import watchers

if TYPE_CHECKING:
    from gradsmith_runtime.tensors.node import GradNode

OPERATOR, GRAD_NODE = "Operator", "GradNode"
BACKWARD, OPTIMIZATION = "Backward", "Optimization"

# A span is its type, name, start, end, thread, bytes moved, the order of its node or 0, and its
# input shapes or None. Spans lie end to end in one list, since a tuple for each would make the
# garbage collector run.
SPAN_FIELDS = 8
# A tensor wrapper takes or releases a buffer: the time, the number of its claim, and what it holds.
# That is its node's name and order and the buffer's id and size, or None for a release.
Holding: TypeAlias = "tuple[int, int, tuple[str, int, int, int] | None]"

active: Recorder | None = None


class _Thread(threading.local):
    def __init__(self, names: dict[int, str]) -> None:
        # Python reuses `get_ident()` for the next thread as soon as this one ends.
        self.id = threading.get_native_id()
        names[self.id] = threading.current_thread().name


class Recorder:
    """One window of recording, from its creation until `stop` or until it has `limit` events."""

    def __init__(self, limit: int, record_shapes: bool, profile_memory: bool) -> None:
        global active
        self.limit, self.record_shapes, self.profile_memory = limit, record_shapes, profile_memory
        self.spans: list[Any] = []
        self.holdings: list[Holding] = []
        self.thread_names: dict[int, str] = {}
        self.ended = 0
        self.room = limit  # how many more events fit
        self.thread = _Thread(self.thread_names)
        self._open: dict[int, tuple[str, str, int, int]] = {}
        self._numbers = itertools.count()
        self._stopping = threading.Lock()
        self.started = clock()
        active = self
        watchers.append(self)

    def stop(self) -> None:
        """Ranges that are still open end here."""
        global active
        with self._stopping:
            if self.ended:
                return
            active = None
            watchers.remove(self)
            self.ended = clock()
            for number in list(self._open):
                self._close(number, self.ended)

    def count_event(self) -> None:
        self.room -= 1
        if self.room <= 0:
            self.stop()

    def begin_range(self, kind: str, name: str, started: int) -> int:
        """Returns a number for `end_range`."""
        number = next(self._numbers)
        if not self.ended:
            self._open[number] = kind, name, started, self.thread.id
            self.count_event()
        return number

    def end_range(self, number: int, ended: int) -> None:
        if not self.ended:
            self._close(number, ended)

    def _close(self, number: int, ended: int) -> None:
        if opened := self._open.pop(number, None):
            kind, name, started, thread = opened
            self.spans.extend((kind, name, started, ended, thread, 0, 0, None))

    def claim_wrappers(self, node: GradNode, now: int) -> None:
        for wrapper in node.data_wrappers():
            if wrapper.data is not None:
                buffer, number = owner_of(wrapper.data), next(self._numbers)
                held = node.name(), node.order, id(buffer), buffer.nbytes
                self.holdings.append((now, number, held))
                wrapper.claim = _Claim(self, number)
                self.room -= 2  # for its end too


class _Claim:
    """Lives as long as a wrapper holds its data, whether backward clears it or the graph dies."""

    __slots__ = ("_number", "_recorder")

    def __init__(self, recorder: Recorder, number: int) -> None:
        # A graph that outlives the window must not keep its events in memory.
        self._recorder, self._number = weakref.ref(recorder), number

    def __del__(self) -> None:
        if (recorder := self._recorder()) and not recorder.ended:
            recorder.holdings.append((clock(), self._number, None))


class Range:
    """Context manager for a span that is not an op or a node. It is cheap when none is recorded."""

    __slots__ = ("_kind", "_name", "_number", "_recorder")

    def __init__(self, kind: str, name: str) -> None:
        self._kind, self._name = kind, name

    def begin(self) -> Range:
        self._recorder = recorder = active
        if recorder:
            self._number = recorder.begin_range(self._kind, self._name, clock())
        return self

    def end(self, *exception: object) -> None:
        if self._recorder:
            self._recorder.end_range(self._number, clock())

    __enter__, __exit__ = begin, end


def _forget_in_child() -> None:
    """Nobody would read what a forked child recorded."""
    global active
    if active:
        watchers.remove(active)
        active.ended, active = clock(), None


os.register_at_fork(after_in_child=_forget_in_child)
