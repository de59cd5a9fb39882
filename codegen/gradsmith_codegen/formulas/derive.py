"""Reverse-mode differentiation of a formula."""

from __future__ import annotations

import functools
from collections import defaultdict

from . import ir
from .gates import differentiable_operands, insert_gates, remove_gates
from .ir import Expr, Level
from .model import Formula
from .overflow import OverflowMasks
from .primitives import PRIMITIVES


def derive(formula: Formula) -> dict[str, Expr]:
    """Each input's share of the gradient at one element. An input that has none is left out.

    The share is not yet summed over the axes along which the input was broadcast.
    """
    outputs = [output for output in formula.outputs if output.has_gradient]
    roots = [output.expression for output in outputs]
    if len(formula.outputs) > 1 or formula.states:
        # An output that got no gradient is a branch not taken, not a product with zero.
        roots = [ir.where(ir.given(o.cotangent.value), o.expression, 0) for o in outputs]
    roots += [state.after for state in formula.states]
    seeds = [*(output.cotangent for output in outputs), *(s.cotangent for s in formula.states)]
    gated = insert_gates(roots)
    overflows = OverflowMasks(ir.rewrite(gated.values(), remove_gates))
    shares: defaultdict[Expr, list[Expr]] = defaultdict(list)
    # Shares that the elements of a slice send to a value of the whole slice.
    spread_shares: defaultdict[Expr, list[Expr]] = defaultdict(list)
    for root, seed in zip(roots, seeds, strict=True):
        shares[gated[root]].append(seed)
    gradients = {}
    for node in reversed(ir.walk(gated[root] for root in roots)):
        if spread_shares[node]:
            shares[node].append(ir.call("sum", _total(spread_shares[node])))
        if not shares[node]:
            continue
        gradient = _total(shares[node])
        if node.op == ir.TENSOR:
            gradients[node.value] = gradient
        for position, operand in differentiable_operands(node):
            rule = PRIMITIVES[node.op].rules[position]
            share = rule(gradient, node, *node.operands) if rule else None
            if share is not None:
                share = overflows.masked(node, position, gradient, share)
                is_spread = operand.level is Level.SLICE and node.level is Level.ELEMENT
                (spread_shares if is_spread else shares)[operand].append(share)
    # The gates have left their masks in the gradients; as values they change nothing.
    plain = ir.rewrite(gradients.values(), remove_gates)
    return {name: plain[gradient] for name, gradient in gradients.items()} | dict(formula.authored)


def _total(shares: list[Expr]) -> Expr:
    return functools.reduce(Expr.__add__, shares)
