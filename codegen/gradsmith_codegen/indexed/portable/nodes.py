"""The operations on whole arrays. Every index that they loop over has both of its bounds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...formulas import ir
from ...formulas.ir import Expr, Index, Indices, Type
from ...formulas.primitives import Primitive
from ..linear import minus
from ..model import NAN
from ..terms import in_order, variables

TERMS, FOLD, TABLE, LOOKUP, WIDEST = "terms", "fold", "table", "lookup", "widest"


@dataclass(frozen=True)
class Whole(ir.Operator):
    """Its first few operands are those that get a gradient."""

    type: Type
    binds: tuple[Index, ...] = ()
    differentiable: int = 0

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return self.type

    def reads_tensors(self, operands: Sequence[Expr]) -> bool:
        varies = any(x.reads_tensors for x in operands[: self.differentiable])
        return varies and self.type.kind == "real"

    def bound_indices(self) -> Indices:
        return frozenset(self.binds)

    def primitive(self, node: Expr) -> Primitive:
        rules = [lambda g, *_: g] * self.differentiable
        return Primitive((*rules, *[None] * (len(node.operands) - len(rules))))


@dataclass(frozen=True)
class _Terms(Whole):
    loops: tuple[Index, ...] = ()
    targets: tuple[Index, ...] = ()
    is_ordered: bool = False


@dataclass(frozen=True)
class _Fold(Whole):
    kind: str = ""


@dataclass(frozen=True)
class _Lookup(Whole):
    fill: Expr = NAN


class Terms(NamedTuple):
    """Which terms a reduction takes. For a scatter, `places` says where each of them goes."""

    loops: Sequence[Index]
    conditions: Sequence[Expr] = ()
    places: Mapping[Index, Expr] = {}
    is_ordered: bool = False

    @property
    def node(self) -> Expr:
        loops, targets = tuple(self.loops), tuple(self.places)
        operator = _Terms(ir.INTEGER, loops=loops, targets=targets, is_ordered=self.is_ordered)
        indices = variables([*loops, *targets])
        return ir.apply(TERMS, operator, [*indices, *self.places.values(), *self.conditions])


def terms_of(fold: Expr) -> Terms:
    node = fold.operands[-1]
    loops, targets = node.value.loops, node.value.targets
    rest = node.operands[len(loops) + len(targets) :]
    places = dict(zip(targets, rest, strict=False))
    return Terms(loops, rest[len(targets) :], places, node.value.is_ordered)


def fold(kind: str, type: Type, values: Sequence[Expr], terms: Terms) -> Expr:
    """`kind` is a method of the runtime's `Terms`, and the values are its arguments."""
    differentiable = 2 if kind == "dot" else int(type.kind == "real")
    operator = _Fold(type, tuple(terms.loops), differentiable, kind)
    return ir.apply(FOLD, operator, [*values, terms.node])


def table(value: Expr, indices: Sequence[Index]) -> Expr:
    """An array whose axes run over those indices, which include all of the value's."""
    operator = Whole(Type(value.type.kind), tuple(indices), 1)
    return ir.apply(TABLE, operator, [value, *variables(indices)])


def lookup(array: Expr, subscripts: Iterable[Expr], fill: Expr = NAN) -> Expr:
    return ir.apply(LOOKUP, _Lookup(array.type, (), 1, fill), [array, *subscripts])


def subscript_for(index: Index, value: Expr) -> Expr:
    return minus(value, index.start or ir.ZERO)


def moved(value: Expr, places: Mapping[Index, Expr]) -> Expr:
    """The value with a place for some of its indices. It is computed once and then gathered."""
    if value.indices.isdisjoint(places):
        return value
    if value.op == LOOKUP and all(x.op == ir.VARIABLE for x in value.operands[1:]):
        array, *plain = value.operands
        return ir.with_operands(value, [array, *(places.get(x.value, x) for x in plain)])
    indices = in_order(value.indices)
    subscripts = (subscript_for(i, places.get(i) or ir.variable(i)) for i in indices)
    return lookup(table(value, indices), subscripts)


def widest(widths: Expr, limit: Expr | None) -> Expr:
    """The largest of them at any index. Under a tracer it is `limit`, if there is one."""
    operator = Whole(ir.INTEGER, tuple(in_order(widths.indices)))
    return ir.apply(WIDEST, operator, [widths, limit] if limit else [widths])
