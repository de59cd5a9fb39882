"""An indexed formula once it is parsed: arrays, each defined by one expression of its indices.

Every expression has a value wherever its indices are within their bounds. A read that is out of
range gives its fill, and it is a separate Check that makes it an error. So a value may be computed
early, stored, or computed where nothing needs it, and no result changes.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices, Role, Type
from ..formulas.primitives import Primitive
from ..naming import Namer

READ, REDUCE, SORT = "read", "reduce", "sort"
NAN = ir.constant(math.nan)


@dataclass(frozen=True)
class Array:
    """One slice of a tensor, or values that a kernel stores. Its subscripts start at 0."""

    name: str  # no two arrays of an op have the same
    role: Role
    type: Type  # with the dtype that the definition fixes, if any
    shape: tuple[Expr, ...]  # integers of lengths and attributes
    optional: bool = False  # if it is absent, it reads as 0

    @property
    def has_gradient(self) -> bool:
        return self.type.kind == "real" and self.role is not Role.STATISTIC

    @property
    def given(self) -> Expr:
        """Whether it is there."""
        return ir.given(ir.attribute(self.name))


@dataclass(frozen=True)
class Read(ir.Operator):
    """An element of an array. The operands are the subscripts."""

    array: Array
    # What is read out of range: a constant. Of NaN, integers and conditions read 0. Loops over
    # tiles have None, where they know that they stay in range.
    fill: Expr | None = NAN

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return Type(self.array.type.kind)

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return self.array.has_gradient

    def argument_read(self) -> str | None:
        return self.array.name if self.array.role is Role.ARGUMENT else None

    def primitive(self, node: Expr) -> Primitive:
        return Primitive((None,) * len(node.operands), is_piecewise_linear=True)


@dataclass(frozen=True)
class Reduction(ir.Operator):
    """The operands are a term and a condition: `kind(term for loops if condition)`.

    `sum`, `max` and `min` keep the type of the term; `prod`, `logsumexp` and `norm` are real; `any`
    has the term True. `argmax` and `argmin` give the first value of the first loop at which the
    term is extreme, and `last_argmax` and `last_argmin` the last; NaN is more extreme than any
    number. Over nothing, integer `max` and `min` give the ends of int64.

    The loops' order matters only for that. A loop may reuse an index that is free outside, and then
    hides it. Where an index lacks a bound, the condition has one, such as `offsets[s] <= r`.
    """

    kind: str
    loops: tuple[Index, ...]
    # Its terms must be taken one by one and in order, so that every copy of it rounds alike.
    is_ordered: bool = False

    def result_type(self, operands: Sequence[Expr]) -> Type:
        if self.kind in ("sum", "max", "min"):
            return Type(operands[0].type.kind)
        return ir.CONDITION if self.kind == "any" else ir.INTEGER if "arg" in self.kind else ir.REAL

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return self.result_type(operands) == ir.REAL and operands[0].reads_tensors

    def bound_indices(self) -> Indices:
        return frozenset(self.loops)

    def primitive(self, node: Expr) -> Primitive:
        """Its rule is in derive.py, since that needs the loops."""
        return Primitive((lambda g, y, term, condition: g, None))


@dataclass(frozen=True)
class Sort(ir.Operator):
    """The operands are a term, a condition and a rank: `argsort(term for loop if condition)[rank]`.

    It is stable, NaN comes last, and a rank past the terms gives -1. The rank lacks the loop.
    """

    loop: Index

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return ir.INTEGER

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return False

    def bound_indices(self) -> Indices:
        return frozenset({self.loop})

    def primitive(self, node: Expr) -> Primitive:
        return Primitive((None, None, None))


@dataclass(frozen=True)
class Definition:
    """`array[indices] = value`. Each index runs from 0 to the length of its axis."""

    array: Array
    indices: tuple[Index, ...]
    value: Expr


@dataclass(frozen=True)
class Check:
    """A call fails if the condition holds for any values of the loops.

    With a `subscript`, it is an IndexError, whose message may have a {} for that value and another
    for `length`. Without one, it is a ValueError, as of a `require` that reads tensors.
    """

    message: str
    loops: tuple[Index, ...]
    condition: Expr
    subscript: Expr | None = None
    length: Expr | None = None

    @property
    def values(self) -> list[Expr]:
        return [x for x in (self.condition, self.subscript, self.length) if x]


@dataclass(frozen=True)
class Program:
    """Definitions read only the inputs and earlier definitions. Each output has one."""

    inputs: tuple[Array, ...]
    definitions: tuple[Definition, ...]
    outputs: tuple[Array, ...]
    checks: tuple[Check, ...] = ()

    @property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *(definition.array for definition in self.definitions)]

    @property
    def values(self) -> list[Expr]:
        checked = (value for check in self.checks for value in check.values)
        return [*(definition.value for definition in self.definitions), *checked]


@dataclass(frozen=True)
class IndexedFormula:
    program: Program  # it takes the tensor arguments, and then the position if it draws numbers
    dtypes: tuple[str, ...]  # what T may be
    lengths: tuple[Expr, ...]  # the names of the layout that tensors give, as attribute leaves
    # By message, each `require` of lengths and attributes alone. Python tests these before a call.
    requirements: Mapping[str, Expr]
    # For each argument with a `grad`: a program whose one output is that gradient. Its inputs are
    # arguments, outputs, and the adjoints that `adjoints_of` gives.
    authored: Mapping[Array, Program]
    orders: int
    names: Mapping[Expr, str]  # what the author called things


def adjoints_of(program: Program) -> dict[Array, Array]:
    """For each output that has a gradient, the tensor that backward takes."""
    namer = Namer(array.name for array in program.arrays)
    optional = len(program.outputs) > 1
    return {
        x: Array(namer.claim(f"{x.name}_grad"), Role.OUTPUT_ADJOINT, x.type, x.shape, optional)
        for x in program.outputs
        if x.has_gradient
    }


def pruned(program: Program) -> Program:
    """With just the definitions that are needed, each after those that it reads."""
    by_array = {definition.array: definition for definition in program.definitions}
    needed: dict[Array, Definition] = {}

    def visit(roots: Iterable[Expr]) -> None:
        for node in ir.walk(roots):
            if node.op == READ:
                add(node.value.array)

    def add(array: Array) -> None:
        if array in by_array and array not in needed:
            visit([by_array[array].value])
            needed[array] = by_array[array]

    for check in program.checks:
        visit(check.values)
    for output in program.outputs:
        add(output)
    return replace(program, definitions=tuple(needed.values()))
