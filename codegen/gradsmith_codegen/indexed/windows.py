"""Spares a scan the memory for all its steps, where each reader looks only at nearby ones.

The scan runs a chunk of steps at a time, and keeps a checkpoint between chunks. Its readers run on
each chunk in turn. A reduction over the steps, or a read of one step, leaves a result for each
chunk. A reader that comes later has the chunk computed again from its checkpoint.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..naming import Namer
from . import bounds, terms
from .linear import linear, minus, plus, times
from .model import NAN, READ, REDUCE, Array, Definition, Program, Scan, Windows, pruned, units_of
from .sizes import Sizes, is_bounded, lengths_in, long_indices, stored
from .traits import BINDERS, arrays_in

_MERGEABLE = ("sum", "prod", "max", "min", "logsumexp", "norm", "any")
_LONGEST_FIXED_LAG = 64


class _UnfitError(Exception):
    """Something reads this array far from the present step."""

    def __init__(self, array: Array) -> None:
        self.array = array


def chunk_length(steps: Expr, program: Program) -> Expr:
    """Near the square root of the steps, where windows and checkpoints together are smallest.

    It is no shorter than a length by which the program looks back, or checkpoints would overlap.
    """
    share = bounds.floor_divide(steps, ir.integer(128))
    chunk = bounds.minimum(bounds.maximum(share, ir.integer(32)), ir.integer(512))
    states = {array for scan in program.scans for array in scan.arrays}
    reads = (x for x in ir.walk(program.values) if x.op == READ and x.value.array in states)
    lags = (lag for x in reads for i in x.operands[0].indices for lag in lag_range(x, i) or ())
    lengths = sorted({x for lag in lags for x in lengths_in(lag)}, key=lambda x: str(x.value))
    return functools.reduce(bounds.maximum, lengths, chunk)


def checkpoint_shape(array: Array, windows: Windows) -> tuple[Expr, ...]:
    behind = windows.behind[array.name]
    count = bounds.ceil_divide(plus(array.shape[0], behind), windows.chunk)
    return count, behind, *array.shape[1:]


def with_windows(program: Program, scans: Sequence[Scan], chunk: Expr, sizes: Sizes) -> Program:
    """For those of the scans that allow it."""
    while scans:
        try:
            return _Chunker(program, scans, chunk, sizes).run()
        except _UnfitError as unfit:
            scans = [scan for scan in scans if unfit.array not in scan.arrays]
    return program


def with_checkpoints(forward: Program, backward: Program) -> tuple[Program, Program]:
    """Where both have a window on a scan, forward hands over its checkpoints."""
    if not (forward.windows and backward.windows):
        return forward, backward
    ours, theirs = forward.windows.behind, backward.windows.behind
    namer = Namer(x.name for x in (*forward.arrays, *backward.arrays))
    shared = [
        array
        for scan in backward.scans
        if all(x in forward.arrays and x.name in ours and x.name in theirs for x in scan.arrays)
        for array in scan.arrays
    ]
    behind = {x.name: bounds.maximum(ours[x.name], theirs[x.name]) for x in shared}
    merged = replace(backward.windows, behind={**theirs, **behind})
    checkpoints = {
        x.name: Array(
            namer.claim(f"{x.name}_checkpoints"),
            Role.STATISTIC,
            x.type,
            checkpoint_shape(x, merged),
        )
        for x in shared
        if behind[x.name] is not ir.ZERO
    }
    arrays = tuple(checkpoints.values())
    first = replace(forward.windows, behind={**ours, **behind}, checkpoints=checkpoints)
    second = replace(merged, checkpoints=checkpoints)
    return (
        replace(forward, outputs=(*forward.outputs, *arrays), windows=first),
        replace(backward, inputs=(*backward.inputs, *arrays), windows=second),
    )


def lag_range(read: Expr, time: Index) -> tuple[Expr, Expr] | None:
    """The least and the most by which its step exceeds `time`, if those are near."""
    if linear(read.operands[0]).coefficient(time) != 1:
        return None
    low, high = bounds.hull(minus(read.operands[0], ir.variable(time)))
    steps = lengths_in(read.value.array.shape[0])
    is_near = (
        x
        and abs(linear(x).constant) <= _LONGEST_FIXED_LAG
        # An attribute may be any number at all.
        and all(leaf.role is Role.LENGTH and leaf not in steps for leaf in lengths_in(x))
        for x in (low, high)
    )
    return (low, high) if low and high and all(is_near) else None


class _Chunker:
    def __init__(self, program: Program, scans: Sequence[Scan], chunk: Expr, sizes: Sizes) -> None:
        self._program, self._chunk, self._sizes = program, chunk, sizes
        self._scan_of = {array: scan for scan in scans for array in scan.arrays}
        self._namer = Namer(array.name for array in program.arrays)
        self._times: dict[Array, Index] = {}
        self._axes: dict[str, int | None] = {}
        self._partials: dict[Expr, Expr] = {}
        self._definitions: list[Definition] = []

    def _reads(self, *values: Expr) -> list[Expr]:
        return [x for x in ir.walk(values) if x.op == READ and x.value.array in self._scan_of]

    def _reads_elsewhere(self, node: Expr, time: Index) -> list[Expr]:
        """Those under a reduction that has the same index for a loop of its own."""
        inner = (x for x in ir.walk([node]) if x.op in BINDERS and time in terms.loops_of(x))
        return self._reads(*inner)

    def run(self) -> Program:
        program = self._program
        fixed = [value for check in program.checks for value in check.values]
        fixed += [scan.condition for scan in program.scans if scan.condition]
        for scan, members in units_of(program):
            if not scan:
                self._add_reader(members[0])
                continue
            self._definitions += members
            if members[0].array in self._scan_of:
                self._times |= {x.array: x.indices[0] for x in members}
                fixed += [y for x in members for y in self._reads_elsewhere(x.value, x.indices[0])]
            else:
                fixed += [x.value for x in members]
        for read in self._reads(*fixed):
            raise _UnfitError(read.value.array)
        program = pruned(replace(program, definitions=tuple(self._definitions)))
        behind, ahead = self._margins(program)
        return replace(program, windows=Windows(self._chunk, behind, ahead, self._axes, {}))

    def _add_reader(self, definition: Definition) -> None:
        reads = self._reads(definition.value)
        near = {i: sum(bool(lag_range(x, i)) for x in reads) for i in definition.indices}
        time = max(near, key=near.__getitem__) if any(near.values()) else None
        value = self._local(definition.value, time)
        if time and self._reads(value):
            self._times[definition.array] = time
            self._axes[definition.array.name] = definition.indices.index(time)
        self._definitions.append(replace(definition, value=value))

    def _local(self, node: Expr, time: Index | None) -> Expr:
        """The same value, which reads windows only near `time`."""
        reads = self._reads(node)
        is_near = time in node.indices and all(time and lag_range(x, time) for x in reads)
        if not reads or (time and is_near and not self._reads_elsewhere(node, time)):
            return node
        if node not in self._partials:
            loops = node.value.loops if node.op == REDUCE else ()
            steps = [i for i in loops if all(lag_range(x, i) for x in reads)]
            if steps and any(self._reads_elsewhere(x, steps[0]) for x in node.operands):
                parts = [self._local(x, steps[0]) for x in node.operands]
                self._partials[node] = self._local(terms.rebuilt(node, parts), None)
            elif steps:
                self._partials[node] = self._over_chunks(node, steps[0], reads[0].value.array)
            elif node in reads:
                self._partials[node] = self._picked(node)
            else:
                hidden = None if time in loops else time
                return terms.rebuilt(node, [self._local(x, hidden) for x in node.operands])
        return self._partials[node]

    def _partial(self, stem: str, chunk: Index, value: Expr, array: Array) -> Expr:
        """A read of a new array that holds the value, which has the index of the chunk."""
        others = value.indices - {chunk}
        if not is_bounded(others) or (
            len(long_indices(others)) >= len(array.shape) and not self._sizes.storable(others)
        ):
            raise _UnfitError(array)
        order = [
            i for x in self._reads(value)[:1] for y in x.operands for i in terms.in_order(y.indices)
        ]
        axes = self._sizes.storable(others) or [*dict.fromkeys([*order, *terms.in_order(others)])]
        axes = [index for index in axes if index in others]
        name = self._namer.claim(f"{stem}_by_chunk")
        definition, at = stored(name, Role.STORED, [chunk, *axes], value)
        self._definitions.append(definition)
        self._axes[name] = None
        return terms.read(definition.array, at, ir.ZERO)

    def _chunks(self, steps: Expr, node: Expr) -> Index:
        count = bounds.maximum(bounds.ceil_divide(steps, self._chunk), ir.ZERO)
        taken = frozenset(x.value for x in ir.walk([node]) if x.op == ir.VARIABLE)
        return terms.fresh(Index("chunk", start=ir.ZERO, stop=count), taken)

    def _inside(self, step: Expr, chunk: Index) -> list[Expr]:
        start = times(ir.variable(chunk), self._chunk)
        return [start <= step, step < plus(start, self._chunk)]

    def _over_chunks(self, node: Expr, step: Index, array: Array) -> Expr:
        kind, (term, condition) = node.value.kind, node.operands
        is_plain = kind in _MERGEABLE and not node.value.is_ordered
        if not (is_plain and step.start is ir.ZERO and step.stop):
            raise _UnfitError(array)
        chunk = self._chunks(step.stop, node)
        inside = [*self._inside(ir.variable(step), chunk), condition]
        part = self._partial(
            kind, chunk, terms.reduction(kind, term, node.value.loops, inside), array
        )
        self._times[part.value.array] = step
        if kind == "any":
            return terms.reduction(kind, terms.TRUE, [chunk], [part])
        return terms.reduction(kind, part, [chunk])

    def _picked(self, read: Expr) -> Expr:
        array, step = read.value.array, read.operands[0]
        if self._reads(*read.operands):
            raise _UnfitError(array)
        chunk = self._chunks(array.shape[0], read)
        value = terms.only_if(self._inside(step, chunk), read)
        part = self._partial(array.name, chunk, value, array)
        at = [bounds.floor_divide(step, self._chunk), *part.operands[1:]]
        is_inside = terms.all_of(terms.within(step, ir.ZERO, array.shape[0]))
        fill = ir.ZERO if read.value.fill is NAN else read.value.fill
        return terms.choose(is_inside, ir.with_operands(part, at), fill)

    def _margins(self, program: Program) -> tuple[dict[str, Expr], dict[str, Expr]]:
        """From the last reader to the first, since a scan that runs ahead also reads ahead."""
        before = dict.fromkeys(self._scan_of, ir.ZERO)
        after, behind, ahead = dict(before), {}, {}
        for scan, members in reversed(units_of(program)):
            arrays = [x.array for x in members]
            early = late = ir.ZERO
            if scan and arrays[0] in self._scan_of:
                beyond = ir.ZERO
                for array in arrays:
                    beyond = bounds.maximum(beyond, (before if scan.is_reversed else after)[array])
                early, late = (beyond, late) if scan.is_reversed else (early, beyond)
            for array, low, high in self._lags(members):
                is_own = array in arrays
                before[array] = bounds.maximum(
                    before[array], minus(ir.ZERO if is_own else early, low)
                )
                after[array] = bounds.maximum(after[array], plus(ir.ZERO if is_own else late, high))
            for array in arrays if scan and arrays[0] in self._scan_of else ():
                assert scan
                behind[array.name] = (after if scan.is_reversed else before)[array]
                ahead[array.name] = early if scan.is_reversed else late
        return behind, ahead

    def _lags(self, members: Sequence[Definition]) -> Iterator[tuple[Array, Expr, Expr]]:
        for definition in members:
            time = self._times.get(definition.array)
            for read in self._reads(definition.value) if time else ():
                if not (time and (found := lag_range(read, time))):
                    raise _UnfitError(read.value.array)
                yield read.value.array, *found


def checkpoints_read(program: Program) -> list[Array]:
    checkpoints: Mapping[str, Array] = program.windows.checkpoints if program.windows else {}
    return [checkpoints[x.name] for x in arrays_in(program.values) if x.name in checkpoints]
