"""Puts the scans of a program, and what reads their windows, into loops over steps and chunks."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..indexed import bounds, terms
from ..indexed.linear import minus, plus, times
from ..indexed.model import (
    NAN,
    READ,
    Array,
    Definition,
    Program,
    Scan,
    Windows,
    counter,
    units_of,
)
from ..indexed.ranges import Range
from ..indexed.terms import TRUE, all_of, choose, compare
from ..indexed.traits import arrays_in
from ..indexed.windows import checkpoint_shape, lag_range
from ..naming import Namer
from .statements import Store
from .steps import Fill, Repeat, fused


class _Unit(NamedTuple):
    scan: Scan | None
    members: tuple[Definition, ...]

    @property
    def name(self) -> str:
        return self.members[0].array.name


def in_order(program: Program, namer: Namer) -> list[Definition | Repeat]:
    return list(_Order(program, namer).run())


def _longest(lengths: Iterable[Expr]) -> Expr:
    return functools.reduce(bounds.maximum, lengths)


def _whole(indices: Iterable[Index]) -> dict[Index, Range]:
    return {index: Range(ir.ZERO, index.stop or ir.ZERO) for index in indices}


def _place(definition: Definition) -> Expr:
    return terms.read(definition.array, terms.variables(definition.indices))


class _Order:
    def __init__(self, program: Program, namer: Namer) -> None:
        self._program, self._namer = program, namer
        self._units = [_Unit(scan, tuple(members)) for scan, members in units_of(program)]
        self._unit_of = {x.array: unit for unit in self._units for x in unit.members}
        self._windows = program.windows or Windows(ir.ONE, {}, {}, {}, {})
        self._held: dict[Array, Array] = {}
        self._checkpoints = dict(self._windows.checkpoints)

    # Which loop each unit goes into

    def _has_window(self, unit: _Unit) -> bool:
        return unit.name in self._windows.behind

    def _needs_pass(self, unit: _Unit) -> bool:
        """Whether it must run chunk by chunk before anything else may read it."""
        if not self._has_window(unit):
            return unit.name in self._windows.time_axes
        carried = (
            x.array for x in unit.members if self._windows.behind[x.array.name] is not ir.ZERO
        )
        return any(self._checkpoint(array) not in self._program.inputs for array in carried)

    def _read_by(self, unit: _Unit) -> list[_Unit]:
        values = [x.value for x in unit.members]
        values += [unit.scan.condition] if unit.scan and unit.scan.condition else []
        found = (self._unit_of.get(array) for array in arrays_in(values))
        return [other for other in dict.fromkeys(found) if other and other is not unit]

    def _with_windows(self, units: Iterable[_Unit]) -> set[_Unit]:
        """Those, and the scans that must run beside them."""
        found = set(units)
        for unit in reversed(self._units):
            found.update(filter(self._has_window, self._read_by(unit)) if unit in found else ())
        return found

    def run(self) -> Iterator[Definition | Repeat]:
        waiting = list(self._units)
        while waiting:
            for unit in list(waiting):
                if self._needs_pass(unit) or any(x in waiting for x in self._read_by(unit)):
                    continue
                waiting.remove(unit)
                if not unit.scan:
                    yield unit.members[0]
                elif not self._has_window(unit):
                    loop = self._steps(unit.scan, unit, {}, None)
                    yield replace(loop, condition=unit.scan.condition or TRUE)
            joined: list[_Unit] = []
            for unit in waiting:
                if self._needs_pass(unit) and self._may_join(unit, joined, waiting):
                    joined.append(unit)
            waiting = [unit for unit in waiting if unit not in joined]
            if joined:
                yield self._chunks(joined)

    def _may_join(self, unit: _Unit, joined: Sequence[_Unit], waiting: Sequence[_Unit]) -> bool:
        ways = {x.scan.is_reversed for x in (*joined, unit) if x.scan}
        for reader in self._with_windows([unit]):
            for other in (x for x in self._read_by(reader) if x in waiting):
                if self._has_window(other):
                    is_ready = other in joined or not self._needs_pass(other)
                else:
                    is_ready = other in joined and reader is unit and self._is_in_step(unit, other)
                if not is_ready:
                    return False
        return len(ways) < 2

    def _is_in_step(self, reader: _Unit, other: _Unit) -> bool:
        """Whether one reader of windows needs another at just its own step."""
        own, theirs = (self._windows.time_axes.get(x.name) for x in (reader, other))
        if own is None or theirs is None:
            return False
        (definition,), array = reader.members, other.members[0].array
        reads = (x for x in ir.walk([definition.value]) if x.op == READ and x.value.array == array)
        return all(x.operands[theirs] is ir.variable(definition.indices[own]) for x in reads)

    # The loops

    def _steps(
        self, scan: Scan, unit: _Unit, outer: Mapping[int, Expr], start: Expr | None
    ) -> Repeat:
        """With a `start`, for just the chunk that begins there."""
        members = {x.array: x for x in unit.members if x.array in scan.arrays}
        length = _longest(array.shape[scan.axis] for array in members)
        step = counter(members[scan.arrays[0]].indices[scan.axis].name, length)
        counters = {**outer, scan.axis: step}
        body: list[Fill | Repeat] = []
        for item in scan.step:
            if isinstance(item, Scan):
                body.append(self._steps(item, unit, counters, start))
                continue
            x = members[item]
            roots = [_place(x), x.value]
            roots = self._in_windows(roots, x.indices[0], start, unit) if start else roots
            known = {x.indices[axis]: value for axis, value in counters.items()}
            place, value = terms.substitute(roots, known)
            box = _whole(index for index in x.indices if index not in known)
            inside = all_of(compare("less", value, i.stop or ir.ZERO) for i, value in known.items())
            body.append(
                Fill([Store(place, value)], box, all_of([inside, x.condition or TRUE]), [x])
            )
        span = Range(ir.ZERO, length)
        if start and not outer:
            before, after = self._margins(scan.arrays[0])
            first = bounds.maximum(minus(start, before), ir.ZERO) if scan.is_reversed else start
            stop = plus(plus(start, self._windows.chunk), ir.ZERO if scan.is_reversed else after)
            span = Range(first, bounds.minimum(stop, length))
        return Repeat(counters[scan.axis], span, scan.is_reversed, fused(body))

    def _chunks(self, joined: Sequence[_Unit]) -> Repeat:
        count = _longest(self._chunk_count(x) for unit in joined for x in unit.members)
        chunk = counter("chunk", count)
        start, body = times(chunk, self._windows.chunk), list[Fill | Repeat]()
        running = self._with_windows(joined)
        for unit in (unit for unit in self._units if unit in running):
            if not unit.scan:
                body.append(self._reader(unit, chunk, start))
                continue
            carried = [x for x in unit.members if self._windows.behind[x.array.name] is not ir.ZERO]
            body += [self._restoring(x, chunk) for x in carried]
            body.append(self._steps(unit.scan, unit, {}, start))
            body += [self._saving(x, chunk, start) for x in carried if unit in joined]
        is_reversed = any(unit.scan and unit.scan.is_reversed for unit in joined)
        windows = frozenset(self._held.values())
        return Repeat(chunk, Range(ir.ZERO, count), is_reversed, body, windows=windows)

    def _chunk_count(self, definition: Definition) -> Expr:
        array = definition.array
        if array.name in self._windows.behind:
            return checkpoint_shape(array, self._windows)[0]
        axis = self._windows.time_axes[array.name]
        if axis is None:
            return array.shape[0]
        return bounds.ceil_divide(array.shape[axis], self._windows.chunk)

    def _reader(self, unit: _Unit, chunk: Expr, start: Expr) -> Fill:
        (x,), axis = unit.members, self._windows.time_axes[unit.name]
        box, time = _whole(x.indices), x.indices[axis or 0]
        stop = box[time].stop
        if axis is None:
            roots = self._in_windows([_place(x), x.value], None, start, unit)
            place, value = terms.substitute(roots, {time: chunk})
            del box[time]
            return Fill([Store(place, value)], box, compare("less", chunk, stop), [x])
        box[time] = Range(start, bounds.minimum(plus(start, self._windows.chunk), stop))
        place, value = self._in_windows([_place(x), x.value], time, start, unit)
        return Fill([Store(place, value)], box, start < stop, [x])

    # Windows and checkpoints

    def _is_reversed(self, array: Array) -> bool:
        scan = self._unit_of[array].scan
        return bool(scan and scan.is_reversed)

    def _margins(self, array: Array) -> tuple[Expr, Expr]:
        """How many rows its window has before the chunk, and after it."""
        behind, ahead = self._windows.behind[array.name], self._windows.ahead[array.name]
        return (ahead, behind) if self._is_reversed(array) else (behind, ahead)

    def _window(self, array: Array) -> Array:
        rows = plus(plus(*self._margins(array)), self._windows.chunk)
        return self._held.setdefault(array, replace(array, shape=(rows, *array.shape[1:])))

    def _checkpoint(self, array: Array) -> Array:
        if array.name not in self._checkpoints:
            name = self._namer.claim(f"{array.name}_checkpoints")
            shape = checkpoint_shape(array, self._windows)
            self._checkpoints[array.name] = Array(name, Role.STORED, array.type, shape)
        return self._checkpoints[array.name]

    def _in_windows(
        self, roots: Sequence[Expr], time: Index | None, start: Expr, unit: _Unit
    ) -> list[Expr]:
        """`time` stays within the chunk, or as far ahead of it as the unit runs."""

        def moved(node: Expr) -> Expr:
            if node.op != READ or node.value.array.name not in self._windows.behind:
                return node
            array, (step, *others), fill = node.value.array, node.operands, node.value.fill
            lags = lag_range(node, time) if time else None
            is_sure = bool(lags) and all(map(bounds.is_within, others, array.shape[1:]))
            if lags and self._unit_of[array] is unit:
                ends = (ir.ZERO, lags[0]) if self._is_reversed(array) else (lags[1], ir.ZERO)
                is_sure &= bounds.is_at_most(*ends)
            row = plus(minus(step, start), self._margins(array)[0])
            read = terms.read(self._window(array), [row, *others], None if is_sure else fill)
            is_inside = all_of(terms.within(step, ir.ZERO, array.shape[0]))
            return choose(is_inside, read, ir.ZERO if fill is NAN else fill)

        new = terms.rewrite(roots, moved)
        return [new[root] for root in roots]

    def _rows_behind(self, definition: Definition) -> tuple[Index, ...]:
        row = Index("row", start=ir.ZERO, stop=self._windows.behind[definition.array.name])
        return terms.fresh(row, frozenset(definition.indices)), *definition.indices[1:]

    def _restoring(self, definition: Definition, chunk: Expr) -> Fill:
        array, indices = definition.array, self._rows_behind(definition)
        row, *others = terms.variables(indices)
        is_reversed, past = (
            self._is_reversed(array),
            plus(self._margins(array)[0], self._windows.chunk),
        )
        place = terms.read(self._window(array), [plus(row, past) if is_reversed else row, *others])
        at = [plus(chunk, 1 if is_reversed else -1), row, *others]
        return Fill(
            [Store(place, terms.read(self._checkpoint(array), at, ir.ZERO))], _whole(indices), TRUE
        )

    def _saving(self, definition: Definition, chunk: Expr, start: Expr) -> Fill:
        array, indices = definition.array, self._rows_behind(definition)
        row, *others = terms.variables(indices)
        before, saved = self._margins(array)[0], self._checkpoint(array)
        held = plus(row, before if self._is_reversed(array) else self._windows.chunk)
        is_step = terms.within(minus(plus(start, held), before), ir.ZERO, array.shape[0])
        value = terms.only_if(is_step, terms.read(self._window(array), [held, *others], None))
        place = terms.read(saved, [chunk, row, *others])
        return Fill([Store(place, value)], _whole(indices), compare("less", chunk, saved.shape[0]))
