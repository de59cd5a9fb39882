"""Where an expression reads an array: inside which loops, and under which conditions."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index
from . import terms
from .model import READ, Array
from .solving import exists
from .terms import FALSE, TRUE, all_of, any_of, compare, conjuncts
from .traits import BINDERS, traits


class Use(NamedTuple):
    read: Expr
    loops: tuple[Index, ...]
    conditions: tuple[Expr, ...]
    adjoint: Expr = ir.ZERO  # what reaches the read, in a gradient

    @property
    def array(self) -> Array:
        array: Array = self.read.value.array
        return array

    def landing(self, places: Sequence[Index]) -> tuple[Expr, list[Index], list[Expr]]:
        """The adjoint, its loops, and the conditions that the read is at these places."""
        loops = list(self.loops)
        roots = [self.adjoint, all_of(self.conditions), *self.read.operands]
        for position, index in enumerate(loops):
            if index in places:
                loops[position] = terms.fresh(index, frozenset((*loops, *places)))
                roots = terms.substitute(roots, {index: ir.variable(loops[position])})
        adjoint, condition, *subscripts = roots
        pairs = zip(subscripts, terms.variables(places), strict=True)
        tests = [*(compare("equal", *pair) for pair in pairs), condition]
        return adjoint, loops, conjuncts(all_of(tests))


def is_used(places: Sequence[Index], uses: Iterable[Use]) -> Expr:
    """Whether any of them reads the element at these places."""
    landings = (use._replace(adjoint=ir.ZERO).landing(places) for use in uses)
    return any_of(exists(loops, conditions) for _, loops, conditions in landings)


def uses_in(
    root: Expr, loops: Sequence[Index], condition: Expr, arrays: Container[Array]
) -> Iterator[Use]:
    """Every read of those arrays, where the root is evaluated in the loops under the condition."""
    reached: dict[Expr, dict[tuple[Index, ...], Expr]] = {}
    waiting: list[tuple[int, int, Expr]] = []  # the highest first
    serial = itertools.count()

    def reach(node: Expr, around: tuple[Index, ...], *conditions: Expr) -> None:
        if not traits(node).reads_arrays or (test := all_of(conditions)) is FALSE:
            return
        if node not in reached:
            heapq.heappush(waiting, (-traits(node).height, next(serial), node))
        ways = reached.setdefault(node, {})
        ways[around] = _either(ways[around], test) if around in ways else test

    reach(root, tuple(loops), condition)
    while waiting:
        node = heapq.heappop(waiting)[-1]
        for around, test in reached.pop(node).items():
            if node.op == READ and node.value.array in arrays:
                yield Use(node, around, tuple(conjuncts(test)))
            own = terms.renamed(node, frozenset(around)) if node.op in BINDERS else node
            for position, operand in enumerate(own.operands):
                inner = terms.loops_of(own) if node.op in BINDERS and position < 2 else ()
                reach(operand, (*around, *inner), test, _needs_operand(own, position))


def _either(a: Expr, b: Expr) -> Expr:
    """What both have in common stays apart, since it may bound a loop."""
    common = [x for x in conjuncts(a) if x in conjuncts(b)]
    rests = (all_of(x for x in conjuncts(side) if x not in common) for side in (a, b))
    return all_of([*common, any_of(rests)])


def _needs_operand(node: Expr, position: int) -> Expr:
    if node.op in BINDERS and position < 2:
        if position == 0:
            return node.operands[1]
        # A test that reads data is evaluated only within the bounds of the loops.
        return all_of(itertools.takewhile(_is_bound, conjuncts(node.operands[1])))
    if node.op in ("where", "logical_and", "logical_or") and position:
        is_taken = position == 1 and node.op != "logical_or"
        return node.operands[0] if is_taken else terms.negated(node.operands[0])
    return TRUE


def _is_bound(condition: Expr) -> bool:
    return terms.is_integer_test(condition, "less", "less_equal") and any(
        side.op == ir.VARIABLE for side in condition.operands
    )
