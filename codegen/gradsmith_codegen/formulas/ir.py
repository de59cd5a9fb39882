"""Expressions. They are immutable and interned, so equal ones are one object.

An expression has a type, and varies over a set of indices: those of its operands, less the one that
a reduction removes. Sets are only partly ordered, so `not a <= b` does not mean `a > b`. Indices
say nothing of gradients: a tensor with no axes has one, and a function of an index alone has none.
"""

from __future__ import annotations

import enum
import math
import operator
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Type(NamedTuple):
    kind: Literal["condition", "integer", "real"]
    dtype: str | None = None  # where a definition fixes it

    @staticmethod
    def of(dtype: str | None) -> Type:
        """The type of the elements of a tensor. None stands for T."""
        if dtype == "bool":
            return Type("condition", dtype)
        return Type("integer" if dtype and "int" in dtype else "real", dtype)


CONDITION, INTEGER, REAL = Type("condition"), Type("integer"), Type("real")


class Index(NamedTuple):
    name: str
    # Whether its range is known to be neither empty nor filtered.
    is_dense: bool = False
    # In an indexed formula, bounds that lengths and attributes give, where there are any. Bounds
    # that vary are conditions of the reduction.
    start: Expr | None = None
    stop: Expr | None = None


Indices = frozenset[Index]

# The two indices of an unindexed formula. Each stands for any number of axes. That language defines
# a reduction of a repeated value as if the range were dense, even where an axis is empty.
KEPT, REDUCED = Index("kept", is_dense=True), Index("reduced", is_dense=True)
PER_SLICE, PER_ELEMENT = frozenset({KEPT}), frozenset({KEPT, REDUCED})


class Role(enum.Enum):
    """What a leaf is to the argument, output or state whose name it has."""

    ARGUMENT = enum.auto()
    OUTPUT = enum.auto()
    OUTPUT_ADJOINT = enum.auto()
    STATISTIC = enum.auto()  # a reduction that forward keeps for backward
    STATE_BEFORE = enum.auto()  # a state as a time step finds it
    LATER_ADJOINT = enum.auto()  # the adjoint of a state, from the later time steps
    LENGTH = enum.auto()  # a name of a layout
    POSITION = enum.auto()  # the number of a slice among all that the tensors broadcast to
    GRADIENT = enum.auto()
    STORED = enum.auto()  # an array that one kernel writes, reads and drops


REDUCTIONS = frozenset({"sum", "max", "min"})
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_CONDITIONS = COMPARISONS | {"logical_and", "logical_or", "logical_not"}
# These make integers of integers. Any other function gives a real.
_KEEP_INTEGERS = REDUCTIONS | {"add", "subtract", "multiply", "negative", "floor_divide"}
_KEEP_INTEGERS |= {"remainder", "abs", "minimum", "maximum", "where", "detach", "mask_gradient"}
BITWISE = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"})
# Leaves. `given` is whether an optional value is there; `count` is the length of an index's range.
CONSTANT, TENSOR, ATTRIBUTE, GIVEN, COUNT = "constant", "tensor", "attribute", "given", "count"
VARIABLE = "variable"


class Operator:
    """The `value` of an operation that its name and operands do not describe in full.

    A subclass is immutable and hashable.
    """

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return REAL

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        return any(operand.reads_tensors for operand in operands)

    def argument_read(self) -> str | None:
        """The tensor argument of which it is an element, if any."""
        return None

    def bound_indices(self) -> Indices:
        """Those of its operands over which the result does not vary."""
        return frozenset()


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Expr:
    """Only the functions below make one, since they intern it."""

    op: str
    operands: tuple[Expr, ...]
    # A constant's number, the index of a reduction or a count, another leaf's name, or an Operator.
    value: Any
    role: Role | None  # of a leaf that has a name
    type: Type
    indices: Indices
    reads_tensors: bool  # if not, no gradient flows into it

    @property
    def is_condition(self) -> bool:
        return self.type.kind == "condition"

    def __add__(self, other: Operand) -> Expr:
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return call("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return call("divide", other, self)

    def __neg__(self) -> Expr:
        return call("negative", self)

    def __lt__(self, other: Operand) -> Expr:
        return call("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return call("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return call("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return call("less_equal", other, self)

    def __and__(self, other: Expr) -> Expr:
        return call("logical_and", self, other)

    def __or__(self, other: Expr) -> Expr:
        return call("logical_or", self, other)

    def __invert__(self) -> Expr:
        return call("logical_not", self)

    def equals(self, other: Operand) -> Expr:
        return call("equal", self, other)

    def __repr__(self) -> str:
        return f"{self.op}{self.operands}" if self.operands else str(self.value)


Operand = Expr | float

_interned: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()
_interning = threading.Lock()


def _leaf(
    op: str, value: Any, type: Type, indices: Indices = frozenset(), role: Role | None = None
) -> Expr:
    node = Expr(op, (), value, role, type, indices, reads_tensors=op == TENSOR)
    with _interning:
        # By repr, so that 0.0 and -0.0 stay apart and NaN meets itself.
        key = repr(value) if op == CONSTANT else value
        return _interned.setdefault((op, key, type, indices, role), node)


def _operation(op: str, operands: tuple[Expr, ...], index: Index | None = None) -> Expr:
    key = (op, index, *map(id, operands))
    with _interning:
        node = _interned.get(key)
        if node is None:
            indices = frozenset[Index]().union(*(x.indices for x in operands)) - {index}
            type, reads_tensors = _result_type(op, operands), any(x.reads_tensors for x in operands)
            node = _interned[key] = Expr(op, operands, index, None, type, indices, reads_tensors)
    return node


def apply(op: str, operator: Operator, operands: Sequence[Expr]) -> Expr:
    key = (op, operator, *map(id, operands))
    with _interning:
        node = _interned.get(key)
        if node is None:
            indices = frozenset[Index]().union(*(x.indices for x in operands))
            indices -= operator.bound_indices()
            type, reads_tensors = operator.result_type(operands), operator.reads_tensors(operands)
            node = Expr(op, tuple(operands), operator, None, type, indices, reads_tensors)
            _interned[key] = node
    return node


def constant(value: float) -> Expr:
    if isinstance(value, bool):
        return _leaf(CONSTANT, value, CONDITION)
    if isinstance(value, int) and not -(2**63) < value < 2**63:
        value = float(value) if value.bit_length() < 1024 else math.inf * (1 if value > 0 else -1)
    elif isinstance(value, float) and abs(value) < 2**53 and repr(value) == f"{int(value)}.0":
        value = int(value)
    return _leaf(CONSTANT, value, INTEGER if isinstance(value, int) else REAL)


def integer(value: int) -> Expr:
    """A constant that wraps to 64 bits."""
    return _leaf(CONSTANT, (value + 2**63) % 2**64 - 2**63, INTEGER)


def tensor(name: str, role: Role, indices: Indices, type: Type = REAL) -> Expr:
    return _leaf(TENSOR, name, type, indices, role)


def attribute(name: str, type: Type = REAL, role: Role = Role.ARGUMENT) -> Expr:
    return _leaf(ATTRIBUTE, name, type, role=role)


def variable(index: Index) -> Expr:
    """An index as a number."""
    return _leaf(VARIABLE, index, INTEGER, frozenset({index}))


def given(leaf: Expr) -> Expr:
    """Whether an optional argument, or the adjoint of an output, is there."""
    return _leaf(GIVEN, leaf.value, CONDITION, role=leaf.role)


def count(index: Index) -> Expr:
    return _leaf(COUNT, index, INTEGER)


SLICE_SIZE = count(REDUCED)
# In an unindexed formula, the row-major number of an element in the broadcast shape.
POSITION = _leaf("position", None, INTEGER, PER_ELEMENT)
ZERO, ONE = constant(0), constant(1)

_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "sqrt": math.sqrt,
}


def call(op: str, *given_operands: Operand) -> Expr:
    operands = tuple(x if isinstance(x, Expr) else constant(x) for x in given_operands)
    return _simplified(op, operands) or _operation(op, operands)


def reduce(op: str, operand: Expr, index: Index) -> Expr:
    # Over no terms, max(v) is not v, and sum(v) is 0 even if v is infinite.
    if index not in operand.indices and index.is_dense:
        return operand * count(index) if op == "sum" else operand
    return _operation(op, (operand,), index)


def with_operands(node: Expr, operands: Sequence[Expr]) -> Expr:
    """The same operation on other operands."""
    if isinstance(node.value, Operator):
        return apply(node.op, node.value, operands)
    if node.op in REDUCTIONS:
        return reduce(node.op, operands[0], node.value)
    return call(node.op, *operands) if operands else node


def _result_type(op: str, operands: Sequence[Expr]) -> Type:
    if op in _CONDITIONS:
        return CONDITION
    if op == "int" or op in BITWISE:
        return INTEGER
    if op in _KEEP_INTEGERS and all(operand.type.kind != "real" for operand in operands):
        return INTEGER
    return REAL


def _simplified(op: str, operands: tuple[Expr, ...]) -> Expr | None:
    """Only rewrites that leave the IEEE result as it is."""
    first, last = operands[0], operands[-1]
    if op in _FOLDED and all(operand.op == CONSTANT for operand in operands):
        try:
            return constant(_FOLDED[op](*(operand.value for operand in operands)))
        except (ArithmeticError, ValueError):
            return None
    if op in ("multiply", "divide", "pow") and last is ONE:
        return first
    if op == "multiply" and first is ONE:
        return last
    if op in ("negative", "logical_not") and first.op == op:
        return first.operands[0]
    if op == "abs" and first.op == "negative":
        return call("abs", first.operands[0])
    if op == "add" and last.op == "negative":
        return first - last.operands[0]
    if op == "where" and first.op == "logical_not":
        return call("where", first.operands[0], last, operands[1])
    if op == "where" and first.op == CONSTANT:
        return operands[1] if first.value else last
    if op == "detach" and not first.reads_tensors:
        return first
    return None


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    return call("where", condition, if_true, if_false)


def as_number(node: Expr) -> Expr:
    return where(node, 1, 0) if node.is_condition else node


def as_condition(node: Expr) -> Expr:
    return node if node.is_condition else call("not_equal", node, 0)


def sum_over(node: Expr, indices: Indices) -> Expr:
    for index in sorted(indices):
        node = reduce("sum", node, index)
    return node


def anywhere(condition: Expr, indices: Indices) -> Expr:
    """Whether a condition holds at any value of those indices."""
    return sum_over(as_number(condition), indices) > 0 if indices else condition


def walk(roots: Iterable[Expr], stop_at: Container[Expr] = ()) -> list[Expr]:
    """Every node once, operands first, in an order that depends only on the structure."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop_at:
                stack += [(operand, False) for operand in reversed(node.operands)]
    return order


def rewrite(
    roots: Iterable[Expr],
    change: Callable[[Expr], Expr] = lambda node: node,
    replacing: Mapping[Expr, Expr] | None = None,
    rebuild: Callable[[Expr, Sequence[Expr]], Expr] = with_operands,
) -> dict[Expr, Expr]:
    """Rebuilds from the leaves up, and maps each old node to its new one."""
    new = dict(replacing or {})
    for node in walk(roots, stop_at=new):
        if node not in new:
            operands = tuple(map(new.__getitem__, node.operands))
            new[node] = change(node if operands == node.operands else rebuild(node, operands))
    return new


def moved(names: Mapping[Expr, str], rewritten: Mapping[Expr, Expr]) -> dict[Expr, str]:
    """The names of old nodes, given to the new nodes of a rewrite."""
    return {rewritten[node]: name for node, name in names.items() if node in rewritten}


def tensors_in(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op == TENSOR]
