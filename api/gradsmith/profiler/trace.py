"""A window as a file in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .events import Event, TracerEventType, nested
from .memory import Holder, WrapperMemory
from .window import Usage, Window

_FORMAT = 1
_COUNTER = "tensor wrappers"
_ARGUMENTS = ("bytes_moved", "node", "shapes", "piece_of")


def write_trace(window: Window, path: Path) -> None:
    about = {
        "format": _FORMAT,
        "duration_ns": window.duration_ns,
        "process": window.process,
        "stopped_at": window.stopped_at,
        "usage": window.usage and asdict(window.usage),
        "wrappers_at_peak": window.memory and window.memory.at_peak,
    }
    # Perfetto would show a \u escape literally.
    encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
    path.parent.mkdir(parents=True, exist_ok=True)
    # Entry by entry, since all of them at once would take several times the events' memory.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.write('{"traceEvents":[')
        for count, entry in enumerate(_entries(window)):
            file.write(f"{',' if count > 0 else ''}\n{encode({**entry, 'pid': window.process})}")
        file.write(f'\n],"displayTimeUnit":"ns","otherData":{encode({"gradsmith": about})}}}\n')


def _entries(window: Window) -> Iterator[dict[str, Any]]:
    for thread, name in window.thread_names.items():
        yield {"ph": "M", "name": "thread_name", "tid": thread, "args": {"name": name}}
    makers: dict[int, Event] = {}
    for number, event in enumerate(window.events):
        arguments = {key: value for key in _ARGUMENTS if (value := getattr(event, key))}
        yield {
            "ph": "X",
            "name": event.name,
            "cat": event.type.value,
            **_start(event),
            "dur": event.duration_ns / 1000,
            "args": arguments,
        }
        if event.node and event.type is TracerEventType.Operator:
            makers[event.node] = event
        elif event.node in makers:
            arrow = {"name": "gradient", "cat": "gradient", "id": number}
            yield {"ph": "s", **arrow, **_start(makers[event.node])}
            yield {"ph": "f", "bp": "e", **arrow, **_start(event)}
    for time, total in window.memory.samples if window.memory else ():
        place = {"ts": time / 1000, "tid": window.process}
        yield {"ph": "C", "name": _COUNTER, **place, "args": {"bytes": total}}


def _start(event: Event) -> dict[str, Any]:
    return {"ts": event.start_ns / 1000, "tid": event.thread}


def read_trace(path: Path) -> Window:
    try:
        trace = json.loads(path.read_bytes())
        about = trace["otherData"]["gradsmith"]
        if about["format"] == _FORMAT:
            return _window(about, trace["traceEvents"])
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{path} is not a trace from gradsmith's profiler: {cause}") from None
    raise ValueError(f"{path} is in format {about['format']}, which needs a newer gradsmith")


def _window(about: dict[str, Any], entries: list[dict[str, Any]]) -> Window:
    usage, holders = about["usage"], about["wrappers_at_peak"]
    samples = [(_ns(e["ts"]), e["args"]["bytes"]) for e in entries if e["ph"] == "C"]
    return Window(
        nested(_event(entry) for entry in entries if entry["ph"] == "X"),
        about["duration_ns"],
        about["process"],
        {entry["tid"]: entry["args"]["name"] for entry in entries if entry["ph"] == "M"},
        about["stopped_at"],
        usage and Usage(**{**usage, "resident_bytes": tuple(usage["resident_bytes"])}),
        WrapperMemory(samples, [Holder(*holder) for holder in holders]) if samples else None,
    )


def _event(entry: dict[str, Any]) -> Event:
    times = _ns(entry["ts"]), _ns(entry["dur"])
    event = Event(
        entry["name"], TracerEventType(entry["cat"]), *times, entry["tid"], **entry["args"]
    )
    event.shapes = event.shapes and tuple(map(tuple, event.shapes))
    return event


def _ns(microseconds: float) -> int:
    return round(microseconds * 1000)
