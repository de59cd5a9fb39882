"""Chooses what each gradient reads, so that the node keeps the fewest bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from . import ir
from .ir import Expr, Level
from .model import Formula
from .primitives import cost_of


def express_by_saved(formula: Formula, gradients: Mapping[str, Expr]) -> dict[str, Expr]:
    """Rewrites each gradient to read outputs where that needs fewer tensors, or less work."""
    if formula.authored:
        # An output then carries the authored derivative, which is not that of its expression.
        return dict(gradients)
    if not formula.outputs_are_exact:
        return dict(gradients)
    outputs = [o for o in formula.outputs if o.dtype is None and o.expression.operands]
    outputs = [output for output in outputs if output.expression.level is not Level.UNIFORM]
    small = {o.expression: o.leaf for o in outputs if o.level is Level.SLICE}
    large = {o.expression: o.leaf for o in outputs if o.level is Level.ELEMENT}
    choices = [small, *({**small, node: leaf} for node, leaf in large.items()), small | large]
    keepable = {*formula.inputs, *large.values()}

    def kept(expressions: Iterable[Expr]) -> set[Expr]:
        return keepable.intersection(ir.tensors_in(expressions))

    def price(gradient: Expr) -> tuple[int, bool, int]:
        tensors = kept([gradient])
        # An output always has the full shape, while one of several inputs may be broadcast.
        risks_more = len(formula.inputs) > 1 and not tensors <= set(formula.inputs)
        return len(tensors), risks_more, cost_of(ir.walk([gradient]))

    options = {
        name: [ir.rewrite([gradient], replacing=choice)[gradient] for choice in choices]
        for name, gradient in gradients.items()
    }
    best = {name: min(expressions, key=price) for name, expressions in options.items()}
    by_inputs = {name: expressions[0] for name, expressions in options.items()}
    return by_inputs if len(kept(by_inputs.values())) < len(kept(best.values())) else best


def reusable_reductions(formula: Formula, gradients: Iterable[Expr]) -> list[Expr]:
    """The forward reductions that gradients read: keeping one number a slice saves a pass."""
    forward = ir.walk(output.expression for output in formula.outputs)
    reductions = {node for node in forward if node.op in ir.REDUCTIONS}
    read = reductions.intersection(ir.walk(gradients, stop_at=reductions))
    return [node for node in forward if node in read]
