"""Chooses which values get an array, and are not computed again at each place that reads them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Indices, Role
from ..formulas.primitives import noun_for
from ..formulas.target import Target
from ..naming import Namer
from . import terms
from .model import READ, REDUCE, Check, Definition, Program, pruned, units_of
from .sizes import Sizes, is_bounded, stored
from .solving import scatter_keys, solved
from .terms import conjuncts
from .traits import BINDERS, outside_binders, traits

COSTLY = 8  # cycles, from which reading a value is cheaper than computing it


def needed_where(roots: Sequence[Expr]) -> dict[Expr, tuple[Expr, ...]]:
    """For each node, some cheap conditions of its own indices without which nothing reads it."""
    found: dict[Expr, tuple[Expr, ...]] = dict.fromkeys(roots, ())
    for node in reversed(ir.walk(roots)):
        own = [x for x in found[node] if x.indices <= node.indices and not traits(x).has_reduction]
        found[node] = tuple(own)
        for position, operand in enumerate(node.operands):
            given = own
            if node.op == "where" and position:
                test = node.operands[0]
                given = own + conjuncts(test if position == 1 else terms.negated(test))
            elif (node.op, position) in ((REDUCE, 0), ("logical_and", 1)):
                given = own + conjuncts(node.operands[1 - position])
            found[operand] = tuple(x for x in found.get(operand, given) if x in given)
    return found


def with_values(program: Program, change: Callable[[Expr], Expr]) -> Program:
    def changed(check: Check) -> Check:
        subscript, length = (x and change(x) for x in (check.subscript, check.length))
        return Check(check.message, check.loops, change(check.condition), subscript, length)

    definitions = tuple(replace(x, value=change(x.value)) for x in program.definitions)
    scans = tuple(replace(x, condition=x.condition and change(x.condition)) for x in program.scans)
    checks = tuple(map(changed, program.checks))
    return replace(program, definitions=definitions, checks=checks, scans=scans)


def in_steps(program: Program) -> set[Expr]:
    """The values in a scan that read its arrays. They cannot be stored before it, or after."""
    found: set[Expr] = set()
    for scan, members in units_of(program):
        arrays, own = set(scan.arrays if scan else ()), set[Expr]()
        for node in ir.walk(x.value for x in members) if scan else ():
            if (node.op == READ and node.value.array in arrays) or own.intersection(node.operands):
                own.add(node)
        found |= own
    return found


def outside_steps(conditions: Iterable[Expr], fixed: set[Expr]) -> list[Expr]:
    return [x for x in conditions if not fixed or fixed.isdisjoint(ir.walk([x]))]


def rewritten(program: Program, change: Callable[[Expr], Expr]) -> Program:
    return with_values(program, terms.rewrite(program.values, change).__getitem__)


class Storage:
    def __init__(
        self, sizes: Sizes, labels: Mapping[Expr, str], target: Target, has_lanes: bool
    ) -> None:
        self.sizes, self._labels, self._target, self.has_lanes = sizes, labels, target, has_lanes

    def arranged(self, program: Program, forced: Collection[Expr] = ()) -> Program:
        """Solving moves values to other places, so what they have in common is stored first."""
        program = rewritten(self.with_arrays(program, forced), solved)
        return self.with_arrays(program, _nested_scatters(program), only_forced=True)

    def with_arrays(
        self, program: Program, forced: Collection[Expr], only_forced: bool = False
    ) -> Program:
        fixed = in_steps(program)
        chosen = set(forced) - fixed if only_forced else self._chosen(program, forced, fixed)
        namer, needed = Namer(x.name for x in program.arrays), needed_where(program.values)
        definitions, new, reads = list[Definition](), dict[Expr, Expr](), dict[Expr, Expr]()
        for node in ir.walk(program.values):
            new[node] = terms.rebuilt(node, [new[operand] for operand in node.operands])
            if node in chosen:
                axes = self.sizes.storable(node.indices) or terms.in_order(node.indices)
                conditions = outside_steps(needed[node], fixed)
                known = terms.rewrite(conditions, replacing=reads)
                value = terms.only_if((known[x] for x in conditions), new[node])
                definition, subscripts = stored(self.name(node, namer), Role.STORED, axes, value)
                definitions.append(definition)
                new[node] = reads[node] = terms.read(definition.array, subscripts)
        program = with_values(program, new.__getitem__)
        return pruned(replace(program, definitions=(*definitions, *program.definitions)))

    def name(self, node: Expr, namer: Namer) -> str:
        if node in self._labels:
            return namer.claim(self._labels[node])
        return namer.numbered(node.value.kind if node.op == REDUCE else noun_for(node))

    def _chosen(self, program: Program, forced: Collection[Expr], fixed: set[Expr]) -> set[Expr]:
        """From the results down: what a loop repeats, and the reductions that two arrays read."""
        readers: dict[Expr, set[object]] = {}
        repeated: set[Expr] = set()

        def reach(node: Expr, by: Iterable[object], loops: Indices, is_repeated: bool) -> None:
            readers.setdefault(node, set()).update(by)
            if is_repeated or not loops <= node.indices:
                repeated.add(node)

        stepwise: set[Expr] = set()
        for scan, members in units_of(program):
            for x in members:
                # A step with nothing to run in lanes is slow, so what it can leave is stored.
                is_serial = bool(scan and len(scan.axes_of(x.array)) == len(x.indices))
                is_slow = is_serial and not (self.has_lanes and len(x.indices) == 1)
                reach(x.value, [x.array], frozenset(x.indices), is_slow)
                if scan and not self.has_lanes:
                    stepwise.update(ir.walk([x.value]))
        for check in program.checks:
            for value in check.values:
                reach(value, [check], frozenset(check.loops), False)
        for condition in (scan.condition for scan in program.scans if scan.condition):
            reach(condition, [condition], frozenset(), False)
        chosen = set()
        for node in reversed(ir.walk(program.values)):
            is_hoisted = node in stepwise and len(_loops_inside(node)) > len(node.indices)
            is_shared = node.op in BINDERS and (len(readers[node]) > 1 or is_hoisted)
            if len(readers[node]) > 1 and node not in stepwise:
                is_shared |= self._is_curve(node) or self._is_small_and_slow(node)
            is_worth = node in forced or is_shared or (node in repeated and self._is_costly(node))
            if is_worth and node not in fixed and self.sizes.storable(node.indices) is not None:
                chosen.add(node)
                readers[node] = {node}
                repeated.discard(node)
            for operand in node.operands:
                reach(operand, readers[node], _loops_inside(node), node in repeated)
        return chosen

    def _is_curve(self, node: Expr) -> bool:
        """Whether it is a costly function, such as exp, of a matrix product."""
        is_call = node.type.kind == "real" and node.value is None and len(node.indices) > 1
        if not (is_call and self._target.cost_of([node]) >= COSTLY):
            return False
        return any(x.op == REDUCE and x.indices == node.indices for x in outside_binders([node]))

    def _is_small_and_slow(self, node: Expr) -> bool:
        """Whether it takes a function such as log, for fewer axes than the tensors have."""
        if node.type.kind != "real" or not 0 < len(node.indices) < self.sizes.highest_rank:
            return False
        calls = (x for x in outside_binders([node]) if x.indices and x.value is None)
        return any(x.type.kind == "real" and self._target.cost_of([x]) >= COSTLY for x in calls)

    def _is_costly(self, node: Expr) -> bool:
        if node.op in BINDERS or node.is_condition:
            return node.op in BINDERS
        if traits(node).has_reduction:
            return node.type.kind == "real"
        return bool(node.indices) and traits(node).reads_arrays and is_costly(node, self._target)


def is_costly(node: Expr, target: Target) -> bool:
    reals = [x for x in outside_binders([node]) if x.type.kind == "real" and x.value is None]
    return traits(node).has_reduction or target.cost_of(reals) >= COSTLY


@functools.lru_cache(maxsize=256)
def _loops_inside(node: Expr) -> Indices:
    """The indices over which its operands are evaluated, less those that an equation fixes."""
    if node.op not in BINDERS:
        return node.indices
    loops = node.indices.union(terms.loops_of(node))
    for condition in conjuncts(node.operands[1]):
        if terms.is_integer_test(condition, "equal"):
            alone = [x.value for x in condition.operands if x.op == ir.VARIABLE]
            loops -= set(sorted(alone, key=lambda index: index not in node.indices)[:1])
    return loops


def _nested_scatters(program: Program) -> set[Expr]:
    """A scatter runs in linear time only where it fills an array of just its own indices."""
    direct = {
        node
        for definition in program.definitions
        for node in outside_binders([definition.value])
        if node.indices == set(definition.indices)
    }
    nested = {
        x for node in ir.walk(program.values) if node.op in BINDERS for x in ir.walk(node.operands)
    }
    nested.update(ir.walk(value for check in program.checks for value in check.values))
    return {
        node
        for node in ir.walk(program.values)
        if scatter_keys(node)
        and is_bounded(node.indices)
        and (node in nested or node not in direct)
    }
