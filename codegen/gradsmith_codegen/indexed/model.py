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

READ, REDUCE, SORT, COUNTER = "read", "reduce", "sort", "counter"
NAN = ir.constant(math.nan)


@dataclass(frozen=True)
class Array:
    """One slice of a tensor, or values that a kernel stores. Its subscripts start at 0."""

    name: str  # no two arrays of an op have the same
    role: Role
    type: Type  # with the dtype that the definition fixes, if any
    shape: tuple[Expr, ...]  # integers of lengths and attributes
    optional: bool = False  # if it is absent, it reads as 0
    strides: tuple[Expr, ...] = ()  # in elements, where it is not row-major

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


@dataclass(frozen=True, eq=False)
class Counter(ir.Operator):
    """The number of a step. Within the step it is as fixed as a length, so it is no index."""

    name: str
    stop: Expr

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return ir.INTEGER

    def __str__(self) -> str:
        return self.name


def counter(name: str, stop: Expr) -> Expr:
    return ir.apply(COUNTER, Counter(name, stop), ())


@dataclass(frozen=True)
class Definition:
    """`array[indices] = value`. Each index runs from 0 to the length of its axis."""

    array: Array
    indices: tuple[Index, ...]
    value: Expr
    condition: Expr | None = None  # of attributes alone; unless it holds, nothing reads the array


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
class Scan:
    """A loop along one axis of some arrays, which read each other. Its step fills them in turn.

    Wherever a value needs an element of them, the loop has filled that already.
    """

    axis: int
    is_reversed: bool
    step: tuple[Array | Scan, ...]
    condition: Expr | None = None  # unless it holds, nothing needs the arrays

    @property
    def arrays(self) -> list[Array]:
        return [
            x for item in self.step for x in (item.arrays if isinstance(item, Scan) else [item])
        ]

    def axes_of(self, array: Array) -> list[int]:
        """Those along which the array is filled in order."""
        inner = (item for item in self.step if isinstance(item, Scan) and array in item.arrays)
        return [self.axis, *(axis for scan in inner for axis in scan.axes_of(array))]

    def replaced(self, arrays: Mapping[Array, Sequence[Array]]) -> list[Scan]:
        """With those arrays in place of each of its own; nothing if that leaves it empty."""
        step: list[Array | Scan] = []
        for item in self.step:
            step += item.replaced(arrays) if isinstance(item, Scan) else arrays.get(item, ())
        return [replace(self, step=tuple(step))] if step else []

    def transposed(self, arrays: Mapping[Array, Sequence[Array]]) -> list[Scan]:
        """The same, in just the opposite order."""
        step: list[Array | Scan] = []
        for item in reversed(self.step):
            step += item.transposed(arrays) if isinstance(item, Scan) else arrays.get(item, ())
        return [Scan(self.axis, not self.is_reversed, tuple(step))] if step else []


@dataclass(frozen=True)
class Windows:
    """Some scans run in chunks of steps, and hold only the rows near the present chunk.

    What reads them runs chunk by chunk too. The keys are the names of arrays.
    """

    chunk: Expr  # how many steps
    behind: Mapping[str, Expr]  # for each array of such a scan: the rows kept from earlier chunks
    ahead: Mapping[str, Expr]  # and those that are computed beyond the chunk
    time_axes: Mapping[str, int | None]  # of each reader; None if its first axis counts chunks
    checkpoints: Mapping[str, Array]  # the statistics that hold the rows behind each chunk


@dataclass(frozen=True)
class Program:
    """Definitions read the inputs, earlier definitions, and others of their own scan."""

    inputs: tuple[Array, ...]
    definitions: tuple[Definition, ...]
    outputs: tuple[Array, ...]
    checks: tuple[Check, ...] = ()
    scans: tuple[Scan, ...] = ()
    windows: Windows | None = None

    @property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *(definition.array for definition in self.definitions)]

    @property
    def values(self) -> list[Expr]:
        checked = (value for check in self.checks for value in check.values)
        conditions = (scan.condition for scan in self.scans if scan.condition)
        return [*(definition.value for definition in self.definitions), *checked, *conditions]


@dataclass(frozen=True)
class TimeAxis:
    """Of a recurrence without a layout, whose tensors have their steps along any one axis."""

    # Each of its kernels takes these three first. The axis counts from the end.
    count: Expr
    axis: Expr
    is_reversed: Expr
    axis_attribute: str | None  # the argument that gives it, unless it is the last
    starts: tuple[str, ...]  # the tensors that lack it
    computes_in: Mapping[str, str]  # for each T, the dtype of the arithmetic

    @property
    def attributes(self) -> tuple[Expr, ...]:
        return self.count, self.axis, self.is_reversed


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
    time: TimeAxis | None = None


def adjoints_of(program: Program) -> dict[Array, Array]:
    """For each output that has a gradient, the tensor that backward takes."""
    namer = Namer(array.name for array in program.arrays)
    optional = len(program.outputs) > 1
    return {
        x: Array(namer.claim(f"{x.name}_grad"), Role.OUTPUT_ADJOINT, x.type, x.shape, optional)
        for x in program.outputs
        if x.has_gradient
    }


def units_of(program: Program) -> list[tuple[Scan | None, list[Definition]]]:
    """In order: each scan with its definitions, and each other definition alone."""
    scan_of = {array: scan for scan in program.scans for array in scan.arrays}
    units: dict[Scan | Array, tuple[Scan | None, list[Definition]]] = {}
    for definition in program.definitions:
        scan = scan_of.get(definition.array)
        units.setdefault(scan or definition.array, (scan, []))[1].append(definition)
    return list(units.values())


def pruned(program: Program) -> Program:
    """With just the definitions that are needed, each after those that it reads."""
    by_array = {definition.array: definition for definition in program.definitions}
    scan_of = {array: scan for scan in program.scans for array in scan.arrays}

    def in_order(scans: Mapping[Array, Scan], joins: bool) -> dict[Array, Definition]:
        seen: set[Array] = set()
        needed: dict[Array, Definition] = {}

        def visit(roots: Iterable[Expr]) -> None:
            for node in ir.walk(roots):
                if node.op == READ:
                    add(node.value.array)

        def add(array: Array) -> None:
            if array in by_array and array not in seen:
                scan = scans.get(array)
                members = scan.arrays if scan and joins else [array]
                seen.update(members)
                visit([scan.condition] if scan and scan.condition else [])
                visit(by_array[member].value for member in members)
                needed.update((member, by_array[member]) for member in members)

        for check in program.checks:
            visit(check.values)
        for output in program.outputs:
            add(output)
        return needed

    needed = in_order(scan_of, joins=False)
    scans = [x for scan in program.scans for x in scan.replaced({x: [x] for x in needed})]
    if scans:
        needed = in_order({array: scan for scan in scans for array in scan.arrays}, joins=True)
    return replace(program, definitions=tuple(needed.values()), scans=tuple(scans))
