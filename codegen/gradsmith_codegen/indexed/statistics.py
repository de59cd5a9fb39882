"""What forward keeps for backward: results of reductions that are small, or matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..naming import Namer
from . import terms
from .aliases import copied_states, with_replaced_arrays
from .contractions import is_matrix_product
from .derive import extreme_places
from .model import READ, REDUCE, SORT, Array, Definition, Program, Scan, pruned
from .sizes import long_indices, stored
from .storage import Storage, in_steps, needed_where, with_values
from .traits import BINDERS, arrays_in, is_integer


def with_statistics(
    forward: Program, backward: Program, storage: Storage, saved: Sequence[Scan]
) -> tuple[Program, Program, list[Expr]]:
    """Forward with more outputs, backward with those as inputs, and what forward computes once."""
    forward, backward = with_saved_states(forward, backward, saved)
    sizes, needed = storage.sizes, needed_where(forward.values)
    fixed = in_steps(forward)
    sources: dict[Expr, Expr] = {}  # for each candidate, the reduction of forward that gives it
    for node in needed:
        if (
            node.op in BINDERS
            and not node.is_condition
            and node not in fixed
            and sizes.storable(node.indices) is not None
        ):
            rank = len(long_indices(node.indices))
            if rank < max(sizes.highest_rank, 1) or is_integer(node) or is_matrix_product(node):
                sources[node] = node
            if node.op == REDUCE and node.value.kind in ("max", "min"):
                sources |= dict.fromkeys(extreme_places(node), node)
    namer = Namer(x.name for x in (*forward.arrays, *backward.arrays))
    definitions, reads = list[Definition](), dict[Expr, Expr]()
    orders = {x.array: x for x in forward.definitions if x.value.op == SORT}
    kept: dict[Array, Array] = {}
    for node in _reached(backward, sources):
        if node in sources:
            axes = sizes.storable(node.indices) or []
            value = terms.only_if(needed[sources[node]], node)
            definition, at = stored(storage.name(node, namer), Role.STATISTIC, axes, value)
            definitions.append(definition)
            reads[node] = terms.read(definition.array, at)
        elif (
            node.op == READ and (array := node.value.array) in orders and array.role is Role.STORED
        ):
            if array not in kept:
                kept[array] = replace(array, name=namer.claim(array.name), role=Role.STATISTIC)
                indices = orders[array].indices
                copy = terms.read(array, terms.variables(indices))
                definitions.append(Definition(kept[array], indices, copy))
            reads[node] = terms.read(kept[array], node.operands, node.value.fill)
    arrays = tuple(definition.array for definition in definitions)
    backward = with_values(backward, terms.rewrite(backward.values, replacing=reads).__getitem__)
    return (
        replace(
            forward,
            definitions=(*forward.definitions, *definitions),
            outputs=(*forward.outputs, *arrays),
        ),
        pruned(replace(backward, inputs=(*backward.inputs, *arrays))),
        [sources[node] for node in reads if node in sources],
    )


def with_saved_states(
    forward: Program, backward: Program, scans: Sequence[Scan]
) -> tuple[Program, Program]:
    """Those scans fill outputs and statistics, which backward reads and does not compute again."""
    states = [array for scan in scans for array in scan.arrays]
    outputs = {x: output for x, output in copied_states(forward).items() if x in states}
    others = (x.value for x in backward.definitions if x.array not in states)
    read = arrays_in([*others, *(x for check in backward.checks for x in check.values)])
    kept = {x: replace(x, role=Role.STATISTIC) for x in states if x in read}
    forward = replace(forward, outputs=(*forward.outputs, *kept.values()))
    backward = replace(backward, inputs=(*backward.inputs, *kept.values()))
    return (
        with_replaced_arrays(forward, outputs | kept, keeps_definitions=True),
        with_replaced_arrays(backward, kept, keeps_definitions=False),
    )


def _reached(program: Program, ends: dict[Expr, Expr]) -> list[Expr]:
    """The nodes that its outputs need, without looking into the ends or into a stored order."""
    values = {x.array: x.value for x in program.definitions if x.value.op != SORT}
    roots = [x.value for x in program.definitions if x.array in program.outputs]
    roots += [value for check in program.checks for value in check.values]
    while True:
        nodes = ir.walk(roots, stop_at=ends)
        arrays = [node.value.array for node in nodes if node.op == READ]
        if not (more := [values.pop(array) for array in arrays if array in values]):
            return nodes
        roots += more
