"""An inlined call of an op that has a `grad`. It computes as its value, and derives as written."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import ir
from .ir import Expr
from .model import Output
from .primitives import Primitive

AUTHORED = "authored"


@dataclass(frozen=True, eq=False)
class AuthoredGradient:
    """The derivative of a callee, in terms of its parameters, its output and that one's adjoint."""

    op: str
    parameters: tuple[Expr, ...]
    output: Output
    gradients: Mapping[Expr, Expr]  # by parameter, authored or derived. Zeros are left out.
    size: int  # the operations that its author wrote

    def rule(self, gradient: Expr, g: Expr, y: Expr, value: Expr, *arguments: Expr) -> Expr:
        bound = dict(zip(self.parameters, arguments, strict=True))
        bound |= {self.output.leaf: y, self.output.adjoint: g}
        return ir.rewrite([gradient], replacing=bound)[gradient]


@dataclass(frozen=True, eq=False)
class AuthoredCall(ir.Operator):
    """The operands are the plain value, detached, and then an argument for each parameter.

    No two calls are equal, since a rule that is not linear must see their adjoints apart.
    """

    gradient: AuthoredGradient

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return any(operand.reads_tensors for operand in operands[1:])

    def primitive(self, node: Expr) -> Primitive:
        return self._primitive

    @functools.cached_property
    def _primitive(self) -> Primitive:
        gradients = map(self.gradient.gradients.get, self.gradient.parameters)
        rules = (functools.partial(self.gradient.rule, x) if x else None for x in gradients)
        return Primitive((None, *rules))


def authored_call(gradient: AuthoredGradient, value: Expr, arguments: Sequence[Expr]) -> Expr:
    if not any(argument.reads_tensors for argument in arguments):
        return value
    detached = value if value.op == "detach" else ir.call("detach", value)
    return ir.apply(AUTHORED, AuthoredCall(gradient), (detached, *arguments))


def plain_value(node: Expr) -> Expr:
    """For `ir.rewrite`, where nothing will be differentiated."""
    if node.op != AUTHORED:
        return node
    value = node.operands[0]
    return value.operands[0] if value.op == "detach" else value
