"""Chooses which arrays one stage fills together."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ..formulas.ir import Role
from ..formulas.target import Target
from ..indexed.model import REDUCE, SORT, Array, Definition, Program, units_of
from ..indexed.solving import scatter_keys
from ..indexed.storage import is_costly
from ..indexed.traits import arrays_in, outside_binders
from .nests import family
from .steps import Repeat


def fused_groups(
    program: Program, items: Sequence[Definition | Repeat], target: Target
) -> list[list[Definition] | Repeat]:
    """Arrays are filled together where they have work in common and are wanted together."""
    is_optional = any(array.role is Role.GRADIENT for array in program.outputs)
    serves = {array: {array} if is_optional else set() for array in program.outputs}
    for _, members in reversed(units_of(program)):
        needs = set[Array]().union(*(serves.get(x.array, ()) for x in members))
        for array in arrays_in(x.value for x in members):
            serves.setdefault(array, set()).update(needs)

    @functools.cache
    def work(definition: Definition) -> set[object]:
        nodes = outside_binders([definition.value])
        if any(scatter_keys(node) or node.op == SORT for node in nodes):
            return set()
        costly = (node for node in nodes if node.indices and is_costly(node, target))
        return {family(node) if node.op == REDUCE else node for node in costly}

    groups: list[list[Definition] | Repeat] = []
    for definition in items:
        if isinstance(definition, Repeat):
            groups.append(definition)
            continue
        reads, chosen = arrays_in([definition.value]), None
        for group in reversed(groups):
            if isinstance(group, Repeat) or any(other.array in reads for other in group):
                break
            is_alike = group[0].indices == definition.indices
            if is_alike and serves.get(group[0].array) == serves.get(definition.array):
                chosen = group if any(work(x) & work(definition) for x in group) else chosen
        if chosen is None:
            groups.append(chosen := [])
        chosen.append(definition)
    return groups
