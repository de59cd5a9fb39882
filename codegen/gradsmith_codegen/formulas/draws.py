"""Random numbers. A draw is a pure function of integers, so backward can make it again."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from . import ir
from .ir import Expr
from .primitives import Growth, Primitive

DRAWS = ("uniform", "normal")
MOST_CALLS = 2**31
# What a formula's kernel takes of an integer tensor, or of the position, in place of its value.
LOW_WORD, HIGH_WORD = "low_word", "high_word"
EXACT = ir.Type("integer", "int64")  # an attribute that a kernel takes with all its bits


@dataclass(frozen=True)
class Draw(ir.Operator):
    """The operands are integers: the seed, the call as a constant, the position, the indices."""

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return False

    def primitive(self, node: Expr) -> Primitive:
        return Primitive((None,) * len(node.operands), growth=Growth.BOUNDED)


def draw(kind: str, seed: Expr, call: int, position: Expr, indices: Iterable[Expr]) -> Expr:
    return ir.apply(kind, Draw(), (seed, ir.constant(call), position, *indices))


class _AnyDraw:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Expr) and node.op in DRAWS


ANY_DRAW: Container[Expr] = _AnyDraw()  # for `ir.walk` to stop at


def draws_in(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in ir.walk(roots) if node.op in DRAWS]


def in_words(node: Expr) -> Expr:
    """For `ir.rewrite`: an unindexed draw, on operands that lose no bits in a kernel."""
    if node.op not in DRAWS:
        return node
    operands = []
    for x in node.operands:
        if x.indices:
            operands += [ir.call(LOW_WORD, x), ir.call(HIGH_WORD, x)]
        else:
            operands.append(ir.attribute(x.value, EXACT) if x.op == ir.ATTRIBUTE else x)
    return ir.with_operands(node, operands)
