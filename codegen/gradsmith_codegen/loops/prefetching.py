"""Finds the rows that a loop picks by data, which no cache could foresee."""

from __future__ import annotations

from ..formulas import ir
from ..formulas.ir import Expr
from ..indexed import terms
from ..indexed.model import READ
from ..indexed.traits import traits
from .statements import LOCAL, Loop, flattened, values_of


def gathered_rows(loop: Loop) -> list[Expr]:
    """The first element of each row whose place depends on data at the loop's index."""
    inner = {statement.index for statement in flattened(loop.body) if isinstance(statement, Loop)}
    rows = []
    for node in ir.walk(x for statement in flattened(loop.body) for x in values_of(statement)):
        if node.op != READ or node.value.fill is None or len(node.operands) < 2:
            continue
        *row, column = node.operands
        is_picked = any(loop.index in x.indices and traits(x).reads_arrays for x in row)
        is_known = all(x.indices.isdisjoint(inner) and x.op != LOCAL for x in ir.walk(row))
        if is_picked and is_known and column.op == ir.VARIABLE and column.value in inner:
            rows.append(terms.read(node.value.array, [*row, ir.ZERO]))
    return list(dict.fromkeys(rows))
