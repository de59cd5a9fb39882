"""A scan with nothing to do side by side within a step takes several slices at once, in lanes."""

from __future__ import annotations

from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from . import terms
from .model import READ, Array, Program, units_of
from .sizes import long_indices
from .storage import rewritten

LANE_COUNT = ir.attribute("slice count", ir.INTEGER, Role.LENGTH)
LANE = Index("lane", start=ir.ZERO, stop=LANE_COUNT)


def needs_lanes(program: Program) -> bool:
    """Not where a tensor has more axes than the states, since the work on it has its own lanes."""
    ranks = []
    for scan, members in units_of(program):
        for x in members if scan else ():
            assert scan
            axes = scan.axes_of(x.array)
            if long_indices(index for k, index in enumerate(x.indices) if k not in axes):
                return False
            ranks.append(len(x.indices))
    tensors = (*program.inputs, *program.outputs)
    return bool(ranks) and all(len(x.shape) <= max(ranks) for x in tensors)


def with_lanes(program: Program) -> Program:
    """Each array gets a last axis for the slices. The launch gives a tensor's other strides."""
    tensors = (*program.inputs, *program.outputs)
    new = {x: replace(x, shape=(*x.shape, LANE_COUNT)) for x in (*tensors, *program.arrays)}
    for x in tensors:
        names = (f"{x.name} stride {axis}" for axis in range(len(x.shape)))
        strides = (ir.attribute(name, ir.INTEGER) for name in names)
        new[x] = replace(new[x], strides=(*strides, ir.ONE))

    def widened(node: Expr) -> Expr:
        if node.op != READ:
            return node
        at = [*node.operands, ir.variable(LANE)]
        return terms.read(new[node.value.array], at, node.value.fill)

    program, windows = rewritten(program, widened), program.windows
    if windows:
        checkpoints: dict[str, Array] = {k: new[x] for k, x in windows.checkpoints.items()}
        windows = replace(windows, checkpoints=checkpoints)
    scans = (x for scan in program.scans for x in scan.replaced({k: [x] for k, x in new.items()}))
    return Program(
        tuple(new[x] for x in program.inputs),
        tuple(
            replace(x, array=new[x.array], indices=(*x.indices, LANE)) for x in program.definitions
        ),
        tuple(new[x] for x in program.outputs),
        tuple(replace(x, loops=(LANE, *x.loops)) for x in program.checks),
        tuple(replace(x, condition=x.condition and _in_any_lane(x.condition)) for x in scans),
        windows,
    )


def _in_any_lane(condition: Expr) -> Expr:
    return terms.reduction("any", terms.TRUE, [LANE], [condition])


def lane_attributes(program: Program) -> list[Expr]:
    """What the launch adds to the attributes, for a program that has lanes."""
    strides = (x.strides[:-1] for x in (*program.inputs, *program.outputs))
    return [LANE_COUNT, *(stride for own in strides for stride in own)]
