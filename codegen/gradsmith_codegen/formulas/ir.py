"""Expressions. They are immutable and interned, so equal ones are one object."""

from __future__ import annotations

import enum
import math
import operator
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any


class Level(enum.IntEnum):
    """How many values an expression stands for."""

    UNIFORM = 0
    SLICE = 1
    ELEMENT = 2


REDUCTIONS = frozenset({"sum", "max", "min"})
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_CONDITIONS = COMPARISONS | {"logical_and", "logical_or", "logical_not"}
# Leaves. `given` is whether the optional value of that name is there; `count` is a slice's size.
CONSTANT, TENSOR, ATTRIBUTE, GIVEN, COUNT = "constant", "tensor", "attribute", "given", "count"


class Expr:
    __slots__ = ("__weakref__", "is_condition", "level", "op", "operands", "value")

    op: str
    operands: tuple[Expr, ...]
    value: Any  # a constant's number, or a leaf's name
    level: Level
    is_condition: bool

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


def _intern(op: str, operands: tuple[Expr, ...], value: Any, level: Level, condition: bool) -> Expr:
    # By repr, so that 0.0 and -0.0 stay apart and NaN meets itself.
    key = (op, *map(id, operands), repr(value), level, condition)
    with _interning:
        node = _interned.get(key)
        if node is None:
            node = _interned[key] = Expr()
            node.op, node.operands, node.value = op, operands, value
            node.level, node.is_condition = level, condition
    return node


def constant(value: float) -> Expr:
    if isinstance(value, bool):
        return _intern(CONSTANT, (), value, Level.UNIFORM, True)
    if isinstance(value, int) and not -(2**63) < value < 2**63:
        value = float(value) if value.bit_length() < 1024 else math.inf * (1 if value > 0 else -1)
    elif isinstance(value, float) and abs(value) < 2**53 and repr(value) == f"{int(value)}.0":
        value = int(value)
    return _intern(CONSTANT, (), value, Level.UNIFORM, False)


def tensor(name: str, level: Level = Level.ELEMENT, is_condition: bool = False) -> Expr:
    return _intern(TENSOR, (), name, level, is_condition)


def attribute(name: str, is_condition: bool = False) -> Expr:
    return _intern(ATTRIBUTE, (), name, Level.UNIFORM, is_condition)


def given(name: str) -> Expr:
    return _intern(GIVEN, (), name, Level.UNIFORM, True)


SLICE_SIZE = _intern(COUNT, (), "count", Level.UNIFORM, False)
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
    if (simpler := _simplified(op, operands)) is not None:
        return simpler
    level = Level.SLICE if op in REDUCTIONS else max(operand.level for operand in operands)
    return _intern(op, operands, None, level, op in _CONDITIONS)


def _simplified(op: str, operands: tuple[Expr, ...]) -> Expr | None:
    """Only rewrites that leave the IEEE result as it is, and reductions of repeated values."""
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
    if op == "detach" and first.level is Level.UNIFORM:
        return first
    if op in REDUCTIONS and first.level < Level.ELEMENT:
        return first * SLICE_SIZE if op == "sum" else first
    return None


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    return call("where", condition, if_true, if_false)


def as_number(node: Expr) -> Expr:
    return where(node, 1, 0) if node.is_condition else node


def as_condition(node: Expr) -> Expr:
    return node if node.is_condition else call("not_equal", node, 0)


def anywhere(condition: Expr) -> Expr:
    """Whether a condition holds at any element of the slice."""
    return call("sum", as_number(condition)) > 0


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
) -> dict[Expr, Expr]:
    """Rebuilds from the leaves up, and maps each old node to its new one."""
    new = dict(replacing or {})
    for node in walk(roots, stop_at=new):
        if node not in new:
            operands = (new[operand] for operand in node.operands)
            new[node] = change(call(node.op, *operands) if node.operands else node)
    return new


def tensors_in(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op == TENSOR]
