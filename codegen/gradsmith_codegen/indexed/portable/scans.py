"""A scan as a loop whose step computes one row of each array, from the last few rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...formulas import ir
from ...formulas.ir import Expr
from .. import bounds, terms
from ..linear import minus, plus
from ..model import NAN, READ, Array, Definition, Program, Scan, counter
from ..traits import arrays_in
from .nodes import Whole

SCAN, RESULT = "scan", "result"
_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Loop:
    axis: int
    is_reversed: bool
    counter: Expr
    arrays: Sequence[Array]
    # For each of them, its last rows as they lie along the axis, with that axis first.
    recent: Sequence[Array]
    step: Program  # its outputs are the rows

    @property
    def reads(self) -> list[Array]:
        """What its step takes from outside."""
        own = {*self.recent, *self.step.arrays}
        return [array for array in arrays_in(self.step.values) if array not in own]


def _without(items: Sequence[_Item], axis: int) -> tuple[_Item, ...]:
    return *items[:axis], *items[axis + 1 :]


def loop_of(scan: Scan, members: Sequence[Definition]) -> Loop:
    axis, arrays = scan.axis, [member.array for member in members]
    length = ir.ZERO
    for array in arrays:
        length = bounds.maximum(length, array.shape[axis])
    step = counter(members[0].indices[axis].name, length)
    rows = {x: replace(x, name=f"{x.name}_row", shape=_without(x.shape, axis)) for x in arrays}
    recent = {
        x: replace(x, name=f"{x.name}_recent", shape=(_depth(x, scan, members), *rows[x].shape))
        for x in arrays
    }

    def ready(member: Array, items: Sequence[Array | Scan]) -> list[Array]:
        """The rows of its own step that it may read."""
        found: list[Array] = []
        for item in items:
            if item == member:
                break
            found += item.arrays if isinstance(item, Scan) else [item]
            if member in found:
                break
        return found

    def row_of(member: Definition) -> Definition:
        known = ready(member.array, scan.step)

        def moved(node: Expr) -> Expr:
            if node.op != READ or (array := node.value.array) not in rows:
                return node
            at, others, fill = node.operands[axis], _without(node.operands, axis), node.value.fill
            ahead = minus(at, step)
            place = plus(ahead, -1 if scan.is_reversed else recent[array].shape[0])
            value = terms.read(recent[array], [place, *others], fill)
            if array in known:
                is_own = terms.compare("equal", ahead, ir.ZERO)
                value = terms.choose(is_own, terms.read(rows[array], others, fill), value)
            is_step = terms.all_of(terms.within(at, ir.ZERO, array.shape[axis]))
            return terms.choose(is_step, value, ir.ZERO if fill is NAN else fill)

        (value,) = terms.substitute([member.value], {member.indices[axis]: step})
        value = terms.rewrite([value], moved)[value]
        return Definition(rows[member.array], _without(member.indices, axis), value)

    inner = tuple(_in_rows(x, rows) for x in scan.step if isinstance(x, Scan))
    program = Program((), tuple(map(row_of, members)), tuple(rows.values()), scans=inner)
    return Loop(axis, scan.is_reversed, step, arrays, [*recent.values()], program)


def _in_rows(scan: Scan, rows: Mapping[Array, Array]) -> Scan:
    step = (_in_rows(x, rows) if isinstance(x, Scan) else rows[x] for x in scan.step)
    return Scan(scan.axis - 1, scan.is_reversed, tuple(step))


def _depth(array: Array, scan: Scan, members: Sequence[Definition]) -> Expr:
    """How many steps back it is read."""
    depth = ir.ZERO
    for member in members:
        for node in ir.walk([member.value]):
            if node.op == READ and node.value.array == array:
                lag = minus(ir.variable(member.indices[scan.axis]), node.operands[scan.axis])
                most = bounds.hull(minus(ir.ZERO, lag) if scan.is_reversed else lag).high
                depth = bounds.maximum(depth, most or member.array.shape[scan.axis])
    return depth


@dataclass(frozen=True)
class _Scan(Whole):
    loop: Loop | None = None
    taken: tuple[Array, ...] = ()  # the arrays that its operands are

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return True


@dataclass(frozen=True)
class _Result(Whole):
    position: int = 0


def scanned(loop: Loop, taken: Sequence[Array], tables: Iterable[Expr]) -> list[Expr]:
    """A table for each array of the loop. `tables` are those of the arrays `taken`."""
    whole = ir.apply(SCAN, _Scan(ir.REAL, (), len(taken), loop, tuple(taken)), [*tables])
    return [
        ir.apply(RESULT, _Result(ir.Type(array.type.kind), (), 1, position), [whole])
        for position, array in enumerate(loop.arrays)
    ]
