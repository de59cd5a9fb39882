"""Keeps an exponential that overflowed from turning a zero adjoint into NaN.

In 1 / (1 + exp(x)) the adjoint of exp(x) falls faster than exp(x) grows, so 0 times infinity is 0.
At a pole it need not be: cos(sqrt(x)) has slope -1/2 at 0. So only the slopes of exponentials, and
of products with one, are masked. The rule at a pole still gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from . import ir
from .ir import Expr, Indices
from .primitives import Growth, is_infinite, is_small_whole, known_sign, primitive_of


def _is_exponential(node: Expr) -> bool:
    if node.op == "pow":
        power = node.operands[1]
        return not is_small_whole(power) and not (power.op == ir.CONSTANT and 0 < power.value < 2)
    row = primitive_of(node)
    is_decay = row.levels_off_below and known_sign(node.operands[0]) < 0
    return row.growth is Growth.EXPONENTIAL and not is_decay


def _unbounded(order: Sequence[Expr]) -> set[Expr]:
    """The values that are infinite where an exponential overflows."""
    found: set[Expr] = set()
    for node in order:
        if node.is_condition or not node.operands or not node.reads_tensors:
            continue
        if primitive_of(node).growth in (Growth.LEVELS_OFF, Growth.BOUNDED):
            continue
        operands = node.operands[:1] if node.op == "divide" else node.operands
        if _is_exponential(node) or not found.isdisjoint(operands):
            found.add(node)
    return found


class OverflowMasks:
    """Sees each node's adjoint in reverse order, and masks the terms that it sends on."""

    def __init__(
        self, plain: Mapping[Expr, Expr], anywhere: Callable[[Expr, Indices], Expr] = ir.anywhere
    ) -> None:
        """`plain` maps each node to the same value without gates."""
        self._anywhere = anywhere
        unbounded = _unbounded(ir.walk(plain.values()))
        self._unbounded = {node for node, value in plain.items() if value in unbounded}
        self._exponentials = {node for node in self._unbounded if _is_exponential(plain[node])}
        # Where an adjoint is 0 only as a logarithm overflowed too: log(1 + exp(x)) has slope 1.
        self._false_zeros: dict[Expr, Expr] = {}

    def masked(self, node: Expr, position: int, adjoint: Expr, term: Expr) -> Expr:
        self._pass_on_false_zeros(node, node.operands[position], adjoint)
        overflowed = self._overflowed(node, position)
        if overflowed is None:
            return term
        is_zero = adjoint.equals(0)
        if node in self._false_zeros:
            is_zero &= ~self._false_zeros[node]
        # The zero is the adjoint itself, so that in forward mode a pole's tangent still meets it.
        return ir.where(is_zero & overflowed, adjoint, term)

    def _overflowed(self, node: Expr, position: int) -> Expr | None:
        """Where the slope by an operand is infinite, though not at a pole."""
        first, last = node.operands[0], node.operands[-1]
        if node.op in ("multiply", "hypot"):
            factor = node.operands[1 - position if node.op == "multiply" else position]
            return is_infinite(factor) if factor in self._unbounded else None
        if node.op == "divide" and position == 1 and first in self._unbounded:
            return is_infinite(first)
        if node in self._exponentials or (node.op == "pow" and first in self._unbounded):
            rule = primitive_of(node).rules[position]
            slope = rule(ir.ONE, node, *node.operands) if rule else None
            assert slope is not None
            if node.op != "pow":
                return slope.equals(math.inf) if slope.op == "exp" else is_infinite(slope)
            has_pole = last.op != ir.CONSTANT or last.value < 1
            return is_infinite(slope) & ir.as_condition(first) if has_pole else is_infinite(slope)
        return None

    def _pass_on_false_zeros(self, node: Expr, operand: Expr, adjoint: Expr) -> None:
        if operand not in self._unbounded:
            return
        conditions = [self._false_zeros[node]] if node in self._false_zeros else []
        is_logarithm = primitive_of(node).growth is Growth.LOGARITHMIC
        if is_logarithm or node.op in ("sqrt", "pow"):
            value = operand if is_logarithm else node
            conditions.append(is_infinite(value) & (ir.call("abs", adjoint) > 0))
        for condition in conditions:
            coarse = self._anywhere(condition, condition.indices - operand.indices)
            known = self._false_zeros.setdefault(operand, coarse)
            self._false_zeros[operand] = coarse if known is coarse else known | coarse


def finite_branches(order: Sequence[Expr]) -> dict[tuple[Expr, int], Expr]:
    """For an operand at whose overflow a function levels off, where it has not overflowed.

    Recorded gradients need these as gates, since the standard `multiply` has no mask of its own.
    """
    unbounded, branches = _unbounded(order), {}
    products: set[Expr] = set()
    for node in order:
        varying = all(operand.reads_tensors for operand in node.operands)
        is_product = node.op == "hypot" or (node.op in ("multiply", "divide") and varying)
        if node in unbounded and (is_product or not products.isdisjoint(node.operands)):
            products.add(node)
        if not node.operands or (last := node.operands[-1]) not in products:
            continue
        if primitive_of(node).growth is Growth.LEVELS_OFF or node.op == "divide":
            branches[node, len(node.operands) - 1] = ~is_infinite(last)
        elif primitive_of(node).levels_off_below:
            branches[node, 0] = ~last.equals(-math.inf)
    return branches
