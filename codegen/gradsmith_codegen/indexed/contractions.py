"""The matrix product in a sum: factors that lack the columns, times ones that lack the rows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices
from . import terms
from .model import REDUCE
from .sizes import long_indices
from .solving import scatter_keys
from .terms import conjuncts


class Side(NamedTuple):
    value: Expr
    conditions: list[Expr]
    own: list[Index]  # the rows, or the columns


class Contraction(NamedTuple):
    left: Side
    right: Side
    batch: list[Index]  # those that both sides have


def contraction(node: Expr, order: Sequence[Index]) -> Contraction | None:
    """Its indices are in the given order, and the last one is a column if it can be."""
    term, loops = node.operands[0], node.value.loops
    if node.value.kind != "sum" or term.type.kind != "real" or not long_indices(loops):
        return None
    free = [index for index in order if index in node.indices]
    for column, row in itertools.permutations(reversed(free), 2):
        factors = _factors(term, frozenset({row, column}))
        if factors is None or len(long_indices([row])) + len(long_indices([column])) == 0:
            continue
        factors += conjuncts(node.operands[1])
        if found := _divided(factors, row, column, free, frozenset(loops)):
            return found
    return None


def is_matrix_product(node: Expr) -> bool:
    is_plain = node.op == REDUCE and not node.value.is_ordered and not scatter_keys(node)
    return is_plain and bool(contraction(node, terms.in_order(node.indices)))


def _factors(node: Expr, pair: Indices) -> list[Expr] | None:
    """Reals and conditions whose product it is, split until none has both indices of the pair."""
    if not pair <= node.indices:
        return [node]
    if node.op in ("multiply", "logical_and"):
        parts = list(node.operands)
    elif node.op == "negative":
        parts = [ir.constant(-1), *node.operands]
    elif node.op == "divide" and not node.operands[1].indices:
        parts = [node.operands[0], 1 / node.operands[1]]
    elif node.op == "where" and node.operands[2] is ir.ZERO:
        parts = list(node.operands[:2])
    else:
        return None
    found = [_factors(part, pair) for part in parts]
    return None if None in found else [factor for part in found for factor in part or ()]


def _divided(
    factors: list[Expr], row: Index, column: Index, free: list[Index], loops: Indices
) -> Contraction | None:
    if any({row, column} <= factor.indices for factor in factors):
        return None
    reals = [factor for factor in factors if not factor.is_condition]
    left, right = ([x for x in reals if index in x.indices] for index in (row, column))
    if not loops & _indices(left) & _indices(right):
        return None
    left, right = ([x for x in factors if index in x.indices] for index in (row, column))
    for factor in factors:
        if factor not in (*left, *right):
            fits = [factor.indices <= _indices(side) | loops for side in (left, right)]
            (right if fits == [False, True] else left).append(factor)
    batch = [index for index in free if index in _indices(left) & _indices(right)]

    def side(factors: list[Expr]) -> Side:
        value = functools.reduce(Expr.__mul__, (x for x in factors if not x.is_condition))
        own = [index for index in free if index in _indices(factors) and index not in batch]
        return Side(terms.as_real(value), [x for x in factors if x.is_condition], own)

    return Contraction(side(left), side(right), batch)


def _indices(factors: Sequence[Expr]) -> Indices:
    return frozenset[Index]().union(*(factor.indices for factor in factors))
