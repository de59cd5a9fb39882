"""Cuts a pass whose costly functions feed each other into stages, each with one link of the chain.

A CPU overlaps the iterations of a short loop. In a long chain it waits for each result.
"""

from __future__ import annotations

from collections import defaultdict

from ..formulas import ir
from ..formulas.ir import Expr
from ..formulas.schedule import Pass
from .c import cost

_COSTLY = 6
# So much cheap work after the costly functions is a link of its own.
_LONG_ENDING = 12
# Past this the values that stages hand on would crowd the first cache. So wide a pass has
# independent work to overlap anyway.
_MOST_HANDED_ON = 16


def early_stages(work: Pass) -> list[list[Expr]]:
    """For each stage but the last, the values that it hands on."""
    order = [
        node
        for node in ir.walk(work.writes.values(), stop_at=work.reads)
        if node not in work.reads and node.indices
    ]
    stage_of: dict[Expr, int] = {}
    for stage, ends in enumerate(_ends_of_stages(order)):
        stack = list(ends)
        while stack:
            node = stack.pop()
            if node not in stage_of and node not in work.reads and node.indices:
                stage_of[node] = stage
                stack += node.operands
    handed = {node for node in work.writes.values() if node in stage_of}
    for node in order:
        handed |= {x for x in node.operands if x in stage_of and stage_of[x] != stage_of.get(node)}
    if len(handed) > _MOST_HANDED_ON:
        return []
    stages = sorted({stage_of[node] for node in handed})
    return [[x for x in order if x in handed and stage_of[x] == stage] for stage in stages]


def _ends_of_stages(order: list[Expr]) -> list[list[Expr]]:
    costly = {node for node in order if cost(node) >= _COSTLY}
    links: dict[Expr, int] = {}
    for node in order:
        links[node] = max(links.get(operand, 0) for operand in node.operands) + (node in costly)
    feeding: set[Expr] = set()
    for node in reversed(order):
        if node in costly or node in feeding:
            feeding.update(node.operands)
    if sum(cost(node) for node in order if links[node] and node not in costly) >= _LONG_ENDING:
        feeding |= costly
    # Functions of one argument stay together, since sin and cos share most of their work.
    arguments = {node.operands for node in costly & feeding}
    ends = defaultdict(list)
    for node in order:
        if node in costly and node.operands in arguments:
            ends[links[node]].append(node)
    return [ends[count] for count in sorted(ends)]
