"""Reverse-mode differentiation of a formula."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from . import ir
from .gates import differentiable_operands, insert_gates, remove_gates
from .ir import Expr, Indices
from .model import Formula
from .overflow import OverflowMasks
from .primitives import primitive_of


def derive(formula: Formula) -> dict[Expr, Expr]:
    """The adjoint of each input and state at one element. One that has none is left out.

    It is not yet summed over the axes along which the input was broadcast.
    """
    seeds = [(o.expression, o.adjoint) for o in formula.outputs if o.has_gradient]
    if len(formula.outputs) > 1 or formula.states:
        # An output that got no gradient is a branch not taken, not a product with zero.
        seeds = [(ir.where(ir.given(adjoint), root, 0), adjoint) for root, adjoint in seeds]
    seeds += [(state.after, state.adjoint) for state in formula.states]
    return adjoints(seeds) | dict(formula.authored)


def adjoints(seeds: Sequence[tuple[Expr, Expr]]) -> dict[Expr, Expr]:
    """From some results, each with its adjoint, to the adjoint of each tensor that they read.

    A value that lacks some indices of its reader was broadcast along them, so what the reader
    sends back is summed over them. In y[i, j] = a[i] * b[j], a gets sum(g[i, j] * b[j] for j).
    """
    gated = insert_gates([root for root, _ in seeds])
    overflows = OverflowMasks(ir.rewrite(gated.values(), remove_gates))
    # The terms of each node's adjoint, by the indices over which they are still to be summed.
    terms: defaultdict[Expr, dict[Indices, list[Expr]]] = defaultdict(dict)

    def send(term: Expr, to: Expr, over: Indices) -> None:
        terms[to].setdefault(over - to.indices, []).append(term)

    for root, seed in seeds:
        if root.reads_tensors:
            send(seed, gated[root], over=seed.indices | root.indices)
    found = {}
    for node in reversed(ir.walk(gated[root] for root, _ in seeds)):
        if node not in terms:
            continue
        groups = terms[node]
        adjoint = _total([ir.sum_over(_total(groups[k]), k) for k in sorted(groups, key=sorted)])
        if node.op == ir.TENSOR:
            found[node] = adjoint
        indices = node.indices | {node.value} if node.op in ir.REDUCTIONS else node.indices
        for position, operand in differentiable_operands(node):
            rule = primitive_of(node).rules[position]
            term = rule(adjoint, node, *node.operands) if rule else None
            if term is not None:
                send(overflows.masked(node, position, adjoint, term), operand, over=indices)
    # The gates have left their masks in the adjoints; as values they change nothing.
    plain = ir.rewrite(found.values(), remove_gates)
    return {leaf: plain[adjoint] for leaf, adjoint in found.items()}


def _total(terms: list[Expr]) -> Expr:
    return functools.reduce(Expr.__add__, terms)
