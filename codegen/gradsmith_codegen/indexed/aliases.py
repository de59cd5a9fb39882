"""Fills a tensor of the kernel directly, in place of an array that would be copied there."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Role
from . import terms
from .model import READ, Array, Program, pruned
from .storage import rewritten


def copied_states(program: Program) -> dict[Array, Array]:
    """Each state of which an output of the op is a plain copy, with that output."""
    return _copied(program, {x for scan in program.scans for x in scan.arrays}, Role.OUTPUT)


def with_statistics_in_place(program: Program) -> Program:
    stored = {x for x in program.arrays if x.role is Role.STORED and not program.scans}
    copied = _copied(program, stored, Role.STATISTIC)
    return with_replaced_arrays(program, copied, keeps_definitions=True) if copied else program


def _copied(program: Program, sources: Collection[Array], role: Role) -> dict[Array, Array]:
    return {
        source: x.array
        for x in reversed(program.definitions)
        if x.array.role is role and x.value.op == READ
        if (source := x.value.value.array) in sources
        and (source.shape, source.type) == (x.array.shape, x.array.type)
        and x.value.operands == terms.variables(x.indices)
    }


def with_replaced_arrays(
    program: Program, new: Mapping[Array, Array], keeps_definitions: bool
) -> Program:
    """Unless it keeps the definitions of the old arrays, the new ones are among its inputs."""

    def moved(node: Expr) -> Expr:
        if node.op == READ and node.value.array in new:
            return ir.apply(READ, replace(node.value, array=new[node.value.array]), node.operands)
        return node

    if not new:
        return pruned(program)
    dropped = set(new.values() if keeps_definitions else new)
    definitions = tuple(
        replace(x, array=new.get(x.array, x.array))
        for x in program.definitions
        if x.array not in dropped
    )
    kept = {x: [new.get(x, x)] for x in program.arrays if x not in dropped}
    scans = tuple(x for scan in program.scans for x in scan.replaced(kept))
    return pruned(rewritten(replace(program, definitions=definitions, scans=scans), moved))
