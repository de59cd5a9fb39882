"""A formula once it is parsed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..definitions.spec import FLOAT_DTYPES, Value
from . import ir
from .ir import PER_ELEMENT, Expr, Indices, Role, Type


@dataclass(frozen=True)
class Output:
    value: Value
    expression: Expr
    indices: Indices
    dtype: str | None  # None for T

    @property
    def has_gradient(self) -> bool:
        return self.dtype is None or self.dtype in FLOAT_DTYPES

    @property
    def leaf(self) -> Expr:
        return ir.tensor(self.value.name, Role.OUTPUT, self.indices, Type.of(self.dtype))

    @property
    def adjoint(self) -> Expr:
        return ir.tensor(self.value.name, Role.OUTPUT_ADJOINT, self.indices)


@dataclass(frozen=True)
class State:
    """What a recurrence hands from one time step to the next."""

    name: str
    start: Expr
    after: Expr  # its value when a time step ends

    @property
    def before(self) -> Expr:
        return state_leaf(self.name)

    @property
    def adjoint(self) -> Expr:
        """The adjoint of `after` that the later time steps send back."""
        return ir.tensor(self.name, Role.LATER_ADJOINT, PER_ELEMENT)


def state_leaf(name: str) -> Expr:
    return ir.tensor(name, Role.STATE_BEFORE, PER_ELEMENT)


_SUFFIXES = {
    Role.OUTPUT_ADJOINT: "_grad",
    Role.STATE_BEFORE: "_before",
    Role.LATER_ADJOINT: "_later_grad",
}


def identifier(leaf: Expr) -> str:
    """What to call a named leaf in code. An author may have taken the same name."""
    assert leaf.role
    name = f"{leaf.value}{_SUFFIXES.get(leaf.role, '')}"
    return f"has_{name}" if leaf.op == ir.GIVEN else name


@dataclass(frozen=True)
class Formula:
    inputs: tuple[Expr, ...]  # one leaf for each tensor argument
    outputs: tuple[Output, ...]
    authored: Mapping[Expr, Expr]  # gradients, by leaf
    names: Mapping[Expr, str]  # what the author called things
    dtypes: tuple[str, ...]
    reduces: bool  # or recurs: whether it runs along an axis
    fixed_dtypes: frozenset[str]
    states: tuple[State, ...]
    # The attributes that say so, if the op has them. The defaults are the last axis, and false.
    axis: str | None
    keepdims: str | None

    def computes_in(self, dtype: str) -> str:
        """The dtype of the arithmetic when T is `dtype`: wide enough for the fixed dtypes too."""
        involved = {dtype, *self.fixed_dtypes} - {"bool"}
        if len(involved) <= 1:
            return min(involved, default="int32")
        return "float64" if involved.intersection(FLOAT_DTYPES) else "int64"

    @property
    def outputs_are_exact(self) -> bool:
        """Whether an output of dtype T holds the very value that was computed."""
        return all(self.computes_in(dtype) == dtype for dtype in self.dtypes if dtype != "bool")
