"""Chooses what each gradient reads, so that the node keeps the fewest bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from . import ir
from .ir import PER_ELEMENT, PER_SLICE, Expr
from .model import Formula, Output
from .primitives import primitive_of
from .target import Target


def express_by_saved(
    formula: Formula, gradients: Mapping[Expr, Expr], target: Target
) -> dict[Expr, Expr]:
    """Rewrites each gradient to read outputs where that needs fewer tensors, or less work."""
    if formula.authored:
        # An output then carries the authored derivative, which is not that of its expression.
        return deciding_by_inputs(formula, gradients)
    if not formula.outputs_are_exact:
        return dict(gradients)

    def may_be_read(output: Output) -> bool:
        node = output.expression
        if output.dtype or not node.operands or not node.reads_tensors:
            return False
        reading = ir.rewrite(gradients.values(), replacing={node: output.leaf})
        return not _mixed_decisions(formula, reading.values())

    outputs = list(filter(may_be_read, formula.outputs))
    small = {o.expression: o.leaf for o in outputs if o.indices == PER_SLICE}
    large = {o.expression: o.leaf for o in outputs if o.indices == PER_ELEMENT}
    choices = [small, *({**small, node: leaf} for node, leaf in large.items()), small | large]
    keepable = {*formula.inputs, *large.values()}

    def kept(expressions: Iterable[Expr]) -> set[Expr]:
        return keepable.intersection(ir.tensors_in(expressions))

    def price(gradient: Expr) -> tuple[int, bool, int]:
        tensors = kept([gradient])
        # An output always has the full shape, while one of several inputs may be broadcast.
        risks_more = len(formula.inputs) > 1 and not tensors <= set(formula.inputs)
        return len(tensors), risks_more, target.cost_of(ir.walk([gradient]))

    options = {
        leaf: [ir.rewrite([gradient], replacing=choice)[gradient] for choice in choices]
        for leaf, gradient in gradients.items()
    }
    best = {leaf: min(expressions, key=price) for leaf, expressions in options.items()}
    by_inputs = {leaf: expressions[0] for leaf, expressions in options.items()}
    return by_inputs if len(kept(by_inputs.values())) < len(kept(best.values())) else best


def _mixed_decisions(formula: Formula, expressions: Iterable[Expr]) -> list[Expr]:
    """The comparisons and jumps that set a saved output against a value that is computed again.

    Standard ops need not round as the kernel did, so no `x * y` might equal the saved `max(x * y)`.
    """
    outputs = {output.leaf for output in formula.outputs if output.has_gradient}
    adjoints = {o.adjoint for o in formula.outputs} | {s.adjoint for s in formula.states}
    reads: dict[Expr, frozenset[Expr]] = {}
    mixed = []
    for node in ir.walk(expressions):
        itself = frozenset([node] if node.op == ir.TENSOR else [])
        tensors = reads[node] = itself.union(*(reads[operand] for operand in node.operands))
        if (
            len(tensors) > 1
            and not outputs.isdisjoint(tensors)
            and adjoints.isdisjoint(tensors)
            and _depends_on_rounding(node)
        ):
            mixed.append(node)
    return mixed


def _depends_on_rounding(node: Expr) -> bool:
    is_flat = not node.is_condition and node.op != "detach" and not any(primitive_of(node).rules)
    return (
        (is_flat or node.op in ir.COMPARISONS)
        and any(operand.operands for operand in node.operands)
        and ir.constant(math.inf) not in node.operands
    )


def deciding_by_inputs(formula: Formula, gradients: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """Rewrites authored gradients to compute an output again where they compare it."""
    values = {o.leaf: o.expression for o in formula.outputs if o.has_gradient}
    decisions = _mixed_decisions(formula, gradients.values())
    recomputed = ir.rewrite(decisions, replacing=values)
    new = ir.rewrite(gradients.values(), replacing={node: recomputed[node] for node in decisions})
    return {leaf: new[gradient] for leaf, gradient in gradients.items()}


def reusable_reductions(formula: Formula, gradients: Iterable[Expr]) -> list[Expr]:
    """The forward reductions that gradients read: keeping one number a slice saves a pass."""
    forward = ir.walk(output.expression for output in formula.outputs)
    reductions = {node for node in forward if node.op in ir.REDUCTIONS}
    read = reductions.intersection(ir.walk(gradients, stop_at=reductions))
    return [node for node in forward if node in read]
