"""The summary of a window: what each table counts."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ..text import byte_size, counted, on_one_line
from .events import Event, TracerEventType
from .tables import folded, table
from .window import Usage, Window, limit_notice

# Nanoseconds in each, and the decimals shown.
TIME_UNITS = {"s": (10**9, 4), "ms": (10**6, 3), "us": (10**3, 1), "ns": (1, 0)}

_OPS = (TracerEventType.Operator, TracerEventType.GradNode)
_PHASES = {
    TracerEventType.Operator: "forward",
    TracerEventType.GradNode: "backward",
    TracerEventType.Backward: "backward",
    TracerEventType.Optimization: "optimizer",
}

_Key = TypeVar("_Key")


class SortedKeys(enum.StrEnum):
    CPUTotal = "total"
    CPUSelf = "self"
    CPUAvg = "average"
    CPUMax = "max"
    CPUMin = "min"
    Calls = "calls"


class _Tally:
    """The figures of one row. The pieces of a range that was cut count as one call."""

    def __init__(self, events: Sequence[Event]) -> None:
        calls: Counter[int] = Counter()
        for position, event in enumerate(events):
            calls[event.piece_of or -position] += event.duration_ns
        members = set(map(id, events))
        # Time inside another event of the row is in the total already.
        outermost = [e for e in events if members.isdisjoint(map(id, e.ancestors()))]
        self.events = events
        self.bytes_moved = sum(event.bytes_moved for event in outermost)
        self.figures = {
            SortedKeys.Calls: len(calls),
            SortedKeys.CPUTotal: sum(event.duration_ns for event in outermost),
            SortedKeys.CPUSelf: sum(event.self_ns for event in events),
            SortedKeys.CPUAvg: calls.total() / len(calls),
            SortedKeys.CPUMax: max(calls.values()),
            SortedKeys.CPUMin: min(calls.values()),
        }


def _grouped(events: Iterable[Event], key: Callable[[Event], _Key]) -> dict[_Key, list[Event]]:
    groups: defaultdict[_Key, list[Event]] = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups


class Summary:
    def __init__(self, window: Window, sorted_by: str, op_detail: bool, time_unit: str) -> None:
        for name, value, known in (
            ("sorted_by", sorted_by, list(SortedKeys)),
            ("time_unit", time_unit, list(TIME_UNITS)),
        ):
            if value not in known:
                raise ValueError(f"summary: {name} is one of {', '.join(known)}, not {value!r}")
        self._window, self._op_detail, self._unit = window, op_detail, time_unit
        self._sorted_by = SortedKeys(sorted_by)

    def text(self, thread_sep: bool) -> str:
        window = self._window
        if not window.events:
            return "Nothing was recorded."
        threads = _grouped(window.events, lambda event: event.thread)
        parts = [self._heading(len(threads)), self._overview(), self._model()]
        if thread_sep:
            for thread, events in threads.items():
                name = on_one_line(window.thread_names.get(thread, ""))
                parts += ["\n".join(folded(f"Thread {thread}: {name}")), *self._by_name(events)]
        else:
            parts += self._by_name(window.events)
        if window.usage:
            parts += [*self._memory(window.usage), _utilisation(window.usage)]
        return "\n\n".join(parts)

    def _time(self, nanoseconds: float) -> str:
        size, decimals = TIME_UNITS[self._unit]
        return f"{nanoseconds / size:.{decimals}f}"

    def _percent(self, nanoseconds: float) -> str:
        return f"{nanoseconds / self._window.duration_ns:.1%}"

    def _heading(self, threads: int) -> str:
        window = self._window
        lines = [
            f"{counted(len(window.events), 'event')} on {counted(threads, 'thread')} in "
            f"{self._time(window.duration_ns)} {self._unit}.",
            f"Times are in {self._unit}. Self leaves out enclosed events, and Share is its part of "
            "the whole.",
        ]
        return "\n".join(lines + ([limit_notice(window.stopped_at)] if window.stopped_at else []))

    def _overview(self) -> str:
        rows = [["Overview", "Calls", "Total", "Self", "Share"]]
        groups = _grouped(self._window.events, lambda event: event.type)
        for kind in filter(groups.__contains__, TracerEventType):
            cells = self._cells(_Tally(groups[kind]))
            rows.append([kind.value, *cells[:3], cells[-1]])
        return table(rows)

    def _model(self) -> str:
        times = dict.fromkeys(["forward", "backward", "optimizer", "other"], 0)
        phases: dict[int, str] = {}
        for event in self._window.events:
            # The outermost decides: an op inside a node is part of backward.
            phase = phases.get(id(event.parent), "other")
            phases[id(event)] = phase = (
                _PHASES.get(event.type, phase) if phase == "other" else phase
            )
            times[phase] += event.self_ns
        rows = [[phase, self._time(time), self._percent(time)] for phase, time in times.items()]
        return table([["Model", "Total", "Share"], *rows])

    def _cells(self, tally: _Tally) -> list[str]:
        calls, *times = tally.figures.values()
        return [
            str(calls),
            *map(self._time, times),
            self._percent(tally.figures[SortedKeys.CPUSelf]),
        ]

    def _ranked(self, events: Iterable[Event], label: Callable[[Event], str]) -> dict[str, _Tally]:
        tallies = [(name, _Tally(group)) for name, group in _grouped(events, label).items()]
        sign = 1 if self._sorted_by is SortedKeys.CPUMin else -1
        return dict(sorted(tallies, key=lambda pair: sign * pair[1].figures[self._sorted_by]))

    def _by_name(self, events: Sequence[Event]) -> Iterator[str]:
        columns = ["Calls", "Total", "Self", "Avg", "Max", "Min", "Share"]
        if ops := [event for event in events if event.type in _OPS]:
            yield table([["Operators", *columns, "GB/s"], *self._operator_rows(ops)])
        users = (event for event in events if event.type is TracerEventType.UserDefined)
        if ranges := self._ranked(users, lambda event: event.name):
            rows = [[name, *self._cells(tally)] for name, tally in ranges.items()]
            yield table([["User events", *columns], *rows])

    def _operator_rows(self, ops: Sequence[Event]) -> Iterator[list[str]]:
        callees = _grouped(ops, lambda event: id(event.parent))
        for name, tally in self._ranked(ops, lambda event: event.name).items():
            rows = {name: tally}
            if self._op_detail:
                rows |= self._ranked((e for e in tally.events if e.shapes), _shapes_label)
                inner = (callee for event in tally.events for callee in callees.get(id(event), ()))
                rows |= self._ranked(inner, lambda event: f"  {event.name}")
            for label, row in rows.items():
                total = row.figures[SortedKeys.CPUTotal]
                rate = f"{row.bytes_moved / total:.2f}" if row.bytes_moved and total else "-"
                yield [label, *self._cells(row), rate]

    def _memory(self, usage: Usage) -> Iterator[str]:
        memory = self._window.memory
        sizes = {
            "resident at the start": usage.resident_bytes[0],
            "resident at the end": usage.resident_bytes[1],
        }
        if memory:
            sizes["in tensor wrappers at their peak"] = memory.peak
            sizes["in tensor wrappers at the end"] = memory.samples[-1][1]
        yield table([["Memory", "Size"], *([name, byte_size(n)] for name, n in sizes.items())])
        if memory and memory.peak:
            rows = [
                [name, str(nodes), byte_size(size), f"{size / memory.peak:.1%}"]
                for name, nodes, size in memory.at_peak
            ]
            yield table([["Wrappers at the peak", "Nodes", "Size", "Share"], *rows])


def _shapes_label(event: Event) -> str:
    shapes = event.shapes or ()
    listed = [f"[{','.join(map(str, shape))}]" for shape in shapes[:6]]
    return "  " + " ".join(listed + (["..."] if len(shapes) > len(listed) else []))


def _utilisation(usage: Usage) -> str:
    system = "-" if usage.system_share is None else f"{usage.system_share:.0%}"
    return table(
        [
            ["CPU utilisation", f"Of {counted(usage.cores, 'core')}"],
            ["process", f"{usage.process_cores / usage.cores:.0%}"],
            ["system", system],
        ]
    )
