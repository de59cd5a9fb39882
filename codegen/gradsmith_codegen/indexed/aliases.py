"""Lets a scan fill a tensor of the kernel, in place of an array that would be copied there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Role
from . import terms
from .model import READ, Array, Program, pruned
from .storage import rewritten


def copied_states(program: Program) -> dict[Array, Array]:
    """Each state of which an output of the op is a plain copy, with that output."""
    states = {array for scan in program.scans for array in scan.arrays}
    return {
        state: x.array
        for x in reversed(program.definitions)
        if x.array.role is Role.OUTPUT and x.value.op == READ
        if (state := x.value.value.array) in states
        and (state.shape, state.type) == (x.array.shape, x.array.type)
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
