"""What is in an expression, worked out once for each node."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..formulas import ir
from ..formulas.gates import is_piecewise_linear
from ..formulas.ir import Expr, Role
from ..formulas.primitives import PRIMITIVES
from .model import READ, REDUCE, SORT, Array

BINDERS = (REDUCE, SORT)


class Traits(NamedTuple):
    height: int
    reads_arrays: bool
    has_reduction: bool
    is_curved: bool  # its slope may be infinite or NaN, and so turn a zero adjoint into NaN
    digest: int  # of its structure, to sort by


class Where:
    """The nodes that pass a test, as `ir.walk` takes them."""

    def __init__(self, test: Callable[[Expr], bool]) -> None:
        self._test = test

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Expr) and self._test(node)


_known: weakref.WeakKeyDictionary[Expr, Traits] = weakref.WeakKeyDictionary()


def traits(root: Expr) -> Traits:
    if root not in _known:
        for node in ir.walk([root], stop_at=_known):
            if node not in _known:
                _known[node] = _traits(node, [_known[operand] for operand in node.operands])
    return _known[root]


def _traits(node: Expr, below: list[Traits]) -> Traits:
    label = node.value.array.name if node.op == READ else "" if node.operands else str(node)
    is_curved = any(x.is_curved for x in below)
    if node.op == READ:
        is_curved = node.value.array.role is Role.STORED
    elif node.operands:  # a target's own functions have no calculus
        is_curved |= node.op not in PRIMITIVES or not is_piecewise_linear(node)
    return Traits(
        height=1 + max((x.height for x in below), default=0),
        reads_arrays=node.op == READ or any(x.reads_arrays for x in below),
        has_reduction=node.op in BINDERS or any(x.has_reduction for x in below),
        is_curved=is_curved and node.reads_tensors,
        digest=zlib.crc32(repr((node.op, label, [x.digest for x in below])).encode()),
    )


def is_static(node: Expr) -> bool:
    """Whether lengths and attributes alone give it, with no loop."""
    found = traits(node)
    return not (node.indices or found.reads_arrays or found.has_reduction)


def is_integer(node: Expr) -> bool:
    return node.type.kind == "integer"


def arrays_in(roots: Iterable[Expr]) -> list[Array]:
    return list(dict.fromkeys(node.value.array for node in ir.walk(roots) if node.op == READ))


def outside_binders(roots: Iterable[Expr]) -> list[Expr]:
    """Operands first, down to the reductions and sorts but not into them."""
    return ir.walk(roots, stop_at=Where(lambda node: node.op in BINDERS))
