"""Gathers, as a formula is read, the conditions under which a call must fail."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index
from . import terms
from .model import Check
from .solving import exists, with_ragged_bounds, without_implied
from .terms import FALSE, all_of, any_of, conjuncts


class Fault(NamedTuple):
    message: str
    subscript: Expr | None = None
    length: Expr | None = None
    test: Expr = terms.TRUE  # what is wrong with the subscript
    loops: tuple[Index, ...] = ()  # of the reductions around the read


Found = Mapping[Fault, Expr]  # each with the condition that it is reached


class Faults:
    def __init__(self) -> None:
        self._found: dict[Fault, Expr] = {}

    def add(self, found: Found) -> None:
        for fault, reached in found.items():
            if all_of([fault.test, reached]) is not FALSE:
                self._found[fault] = any_of([self._found.get(fault, FALSE), reached])

    def add_subscript(self, message: str, subscript: Expr, length: Expr) -> None:
        """A test for each side, since each can then bound a loop."""
        below = terms.compare("less", subscript, ir.ZERO)
        above = terms.compare("less_equal", length, subscript)
        self.add({Fault(message, subscript, length, test): terms.TRUE for test in (below, above)})

    @contextmanager
    def apart(self) -> Iterator[Found]:
        """Those of the block are handed out, and not kept."""
        outer, self._found = self._found, {}
        try:
            yield self._found
        finally:
            self._found = outer

    @contextmanager
    def under(self, *conditions: Expr, loops: Sequence[Index] = ()) -> Iterator[None]:
        """The block is evaluated only where the conditions hold, for each value of the loops."""
        with self.apart() as found:
            yield
        for fault, reached in found.items():
            fault, reached = _without_clashes(fault, reached, conditions, loops)
            self.add({fault._replace(loops=(*loops, *fault.loops)): all_of([*conditions, reached])})


def _without_clashes(
    fault: Fault, reached: Expr, conditions: Sequence[Expr], loops: Sequence[Index]
) -> tuple[Fault, Expr]:
    """A name's own loops may hide indices of the place where it is read."""
    outer = frozenset(loops).union(*(condition.indices for condition in conditions))
    for index in outer.intersection(fault.loops):
        new = terms.fresh(index, outer | reached.indices | fault.test.indices | set(fault.loops))
        roots = [reached, fault.test, fault.subscript or ir.ZERO, fault.length or ir.ZERO]
        reached, test, subscript, length = terms.substitute(roots, {index: ir.variable(new)})
        moved = tuple(new if loop == index else loop for loop in fault.loops)
        fault = Fault(
            fault.message, fault.subscript and subscript, fault.length and length, test, moved
        )
    return fault, reached


def checks_of(found: Found) -> tuple[Check, ...]:
    """Each runs over the fewest loops that decide it."""
    checks = []
    for fault, reached in found.items():
        conditions = conjuncts(reached)
        shown = [x.indices for x in (fault.subscript, fault.length) if x]
        used = with_ragged_bounds(fault.test.indices.union(*shown), conditions)
        loops = tuple(index for index in fault.loops if index in used)
        others = [index for index in fault.loops if index not in used]
        inside = [x for x in conditions if x.indices <= used]
        is_reached = exists(others, [x for x in conditions if x not in inside])
        condition = all_of(without_implied([fault.test, *inside, *conjuncts(is_reached)], loops))
        if condition is not FALSE:
            checks.append(Check(fault.message, loops, condition, fault.subscript, fault.length))
    return tuple(dict.fromkeys(checks))
