"""Integers as sums of terms with whole coefficients, which gives each subscript one spelling."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from ..formulas import ir
from ..formulas.ir import Expr, Index
from .traits import is_integer, traits

# A product with a larger number is left as it is: it may be meant to wrap, as in a hash.
_LARGEST_COEFFICIENT = 2**20
_LARGEST_CONSTANT = 2**54


@dataclass(frozen=True)
class Linear:
    terms: Mapping[Expr, int]  # no coefficient is 0
    constant: int = 0

    def __add__(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient
        return Linear({x: n for x, n in terms.items() if n}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        terms = {term: n * factor for term, n in self.terms.items() if factor}
        return Linear(terms, self.constant * factor)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def coefficient(self, index: Index) -> int:
        """That of the index itself; 0 if another term varies with it too."""
        variable = ir.variable(index)
        is_alone = all(index not in term.indices or term is variable for term in self.terms)
        return self.terms.get(variable, 0) if is_alone else 0

    def without(self, term: Expr) -> Linear:
        return Linear({x: n for x, n in self.terms.items() if x is not term}, self.constant)

    @property
    def is_small(self) -> bool:
        sizes = map(abs, self.terms.values())
        return (
            abs(self.constant) < _LARGEST_CONSTANT and max(sizes, default=0) < _LARGEST_COEFFICIENT
        )

    def expression(self) -> Expr:
        total = None
        items = sorted(self.terms.items(), key=lambda item: (item[1] < 0, *_place(item[0])))
        constant = self.constant
        if not items or (items[0][1] < 0 and constant > 0):
            total, constant = ir.integer(constant), 0
        for term, coefficient in items:
            part = term if abs(coefficient) == 1 else ir.integer(abs(coefficient)) * term
            if total is None:
                total = part if coefficient > 0 else -part
            else:
                total = total + part if coefficient > 0 else total - part
        assert total is not None
        if constant:
            total = total + ir.integer(constant) if constant > 0 else total - ir.integer(-constant)
        return total


def _place(term: Expr) -> tuple[bool, str, int]:
    name = term.value.name if term.op == ir.VARIABLE else "" if term.operands else str(term)
    return not term.indices, name, traits(term).digest


@functools.lru_cache(maxsize=4096)
def linear(node: Expr) -> Linear:
    if node.op == ir.CONSTANT and is_integer(node):
        return Linear({}, node.value)
    found = combined(node.op, *node.operands) if is_integer(node) else None
    return found if found is not None and found.is_small else Linear({node: 1})


def combined(op: str, *operands: Expr) -> Linear | None:
    """The result of an operation on integers, if that is linear."""
    if op not in ("add", "subtract", "negative", "multiply"):
        return None
    first, last = linear(operands[0]), linear(operands[-1])
    if op != "multiply":
        return first + last if op == "add" else first - last if op == "subtract" else first * -1
    if first.terms and last.terms:
        return None
    return first * last.constant if first.terms else last * first.constant


def difference(a: Expr, b: Expr) -> Linear:
    return linear(a) - linear(b)


def plus(a: Expr, b: Expr | int) -> Expr:
    return (linear(a) + (Linear({}, b) if isinstance(b, int) else linear(b))).expression()


def minus(a: Expr, b: Expr) -> Expr:
    return difference(a, b).expression()


def times(a: Expr, b: Expr) -> Expr:
    product = combined("multiply", a, b)
    is_plain = product is not None and (product.is_small or not product.terms)
    return product.expression() if product is not None and is_plain else a * b


def slope(node: Expr, index: Index) -> Expr | None:
    """How much an integer grows as the index does by 1, if that is the same everywhere."""
    total = ir.ZERO
    for term, coefficient in linear(node).terms.items():
        if index not in term.indices:
            continue
        step = ir.ONE if term.op == ir.VARIABLE else None
        if term.op == "multiply":
            varying, factor = sorted(term.operands, key=lambda x: index not in x.indices)
            inner = None if index in factor.indices else slope(varying, index)
            step = inner and times(inner, factor)
        if step is None:
            return None
        total = plus(total, times(ir.integer(coefficient), step))
    return total
