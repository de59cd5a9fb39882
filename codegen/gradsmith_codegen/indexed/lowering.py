"""Restates what no loop does directly, in terms of what they do."""

from __future__ import annotations

import math
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr
from . import terms
from .linear import linear, plus
from .model import NAN, READ, REDUCE, Program
from .ranges import narrowed
from .sizes import Sizes, is_bounded
from .solving import inequality, scatter_keys, with_ragged_bounds
from .terms import any_of, as_real, choose, compare, conjuncts, reduction
from .traits import BINDERS, Where, outside_binders, traits

# Between these, a sum of squares has lost nothing, even in float32.
_SMALLEST_SQUARE, _LARGEST_SQUARE = 2.0**-100, 2.0**126


def simpler(node: Expr) -> Expr:
    """For `terms.rewrite`, where nothing will be differentiated."""
    if node.op != REDUCE:
        return node
    kind, loops, (term, condition) = node.value.kind, node.value.loops, node.operands

    def over(kind: str, term: Expr, *conditions: Expr) -> Expr:
        found = reduction(kind, term, loops, [condition, *conditions])
        return terms.ordered(found) if node.value.is_ordered else found

    if kind == "norm":
        square, scale = over("sum", term * term), over("max", ir.call("abs", term))
        scaled = scale * ir.call("sqrt", over("sum", (term / scale) * (term / scale)))
        careful = choose((scale > 0) & (scale < math.inf), scaled, ir.call("maximum", scale, 0))
        is_safe = (square > _SMALLEST_SQUARE) & (square < _LARGEST_SQUARE)
        return choose(is_safe, ir.call("sqrt", square), careful)
    if kind == "logsumexp" and scatter_keys(node):
        top = over("max", term)
        shift = terms.only_if([ir.call("abs", top) < math.inf], top)
        return shift + ir.call("log", over("sum", ir.call("exp", term - shift)))
    if "arg" in kind and scatter_keys(node):
        term = terms.ordered(term)
        is_extreme = any_of([compare("equal", term, over(kind[-3:], term)), terms.is_nan(term)])
        place = over("max" if kind.startswith("last") else "min", ir.variable(loops[0]), is_extreme)
        return choose(over("any", terms.TRUE), place, ir.constant(-1))
    return node


def with_finite_range(node: Expr) -> Expr:
    """Where nothing can raise an error, a range from wild data must still end.

    Of more terms than an axis has elements, one reads NaN, and that settles the result.
    """
    if node.op != REDUCE or len(node.value.loops) > 1 or is_bounded(node.value.loops):
        return node
    (loop,), (term, condition) = node.value.loops, node.operands
    conditions = conjuncts(condition)
    span, _ = narrowed(loop, conditions, node.indices, {})
    gaps = (inequality(x) for x in conditions if loop in x.indices)
    if not span or not all(gap and gap.coefficient(loop) for gap in gaps):
        return node
    for read in ir.walk([term], stop_at=Where(lambda x: x.op == "where" or x.op in BINDERS)):
        if read.op == READ and read.value.fill is NAN:
            for subscript, length in zip(read.operands, read.value.array.shape, strict=True):
                if linear(subscript).coefficient(loop):
                    is_near = ir.variable(loop) < plus(plus(span.start, length), 1)
                    return terms.rebuilt(node, [term, terms.all_of([condition, is_near])])
    return node


def partial_results(program: Program, sizes: Sizes) -> dict[Expr, Expr]:
    """A reduction to one number has no index to divide among threads, unless it takes two steps.

    Maps each such reduction to that form, whose term is then to be stored.
    """
    found = {}
    for node in outside_binders(definition.value for definition in program.definitions):
        if node.op != REDUCE or node.indices or node.value.is_ordered or "arg" in node.value.kind:
            continue
        (first, *others), (term, condition) = node.value.loops, node.operands
        conditions, own = conjuncts(condition), frozenset({first})
        is_worth = node.value.kind != "any" and (others or traits(term).has_reduction)
        if is_worth and with_ragged_bounds(own, conditions) == own and sizes.storable(own):
            part = reduction(node.value.kind, term, others, conditions)
            if part.indices:
                operator = replace(node.value, loops=(first,))
                part = as_real(part) if node.type.kind == "real" else part
                found[node] = ir.apply(REDUCE, operator, (part, terms.TRUE))
    return found
