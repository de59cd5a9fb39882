"""A program as stages that run in turn. Threads share a stage by cutting it into parts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices, Role
from ..formulas.target import Target
from ..indexed import bounds, terms
from ..indexed.model import REDUCE, SORT, Array, Check, Definition, Program
from ..indexed.ranges import Range
from ..indexed.solving import scatter_keys
from ..indexed.storage import is_costly
from ..indexed.traits import BINDERS, arrays_in, outside_binders
from ..naming import Namer
from .contractions import contraction
from .nests import Nests, family
from .parts import Parts
from .statements import Branch, Cut, Stage, Statement, Store, flattened, values_of
from .tiles import Tiles, scatters_in
from .vectors import Vectors

# A part has a multiple of this many rows, of a tiled stage, and of elements along the last axis.
_TILED_GRANULE, _LAST_GRANULE = 64, 16
_RAGGED_LENGTH = 32  # a guess


@dataclass(frozen=True)
class Kernel:
    stages: Sequence[Stage]
    stored: Sequence[Array]  # what the stages write besides the outputs


def plan_kernel(program: Program, target: Target) -> Kernel:
    planner = _Planner(program, target)
    waiting = list(program.checks)
    unwritten = {definition.array for definition in program.definitions}
    for group in (*_fused(program, target), []):
        # A check comes before the loops that rely on it, which a wild bound could make endless.
        ready = [check for check in waiting if unwritten.isdisjoint(arrays_in(check.values))]
        waiting = [check for check in waiting if check not in ready]
        for _, checks in itertools.groupby(sorted(ready, key=_sort_of), _sort_of):
            planner.add_checks(list(checks))
        if group:
            planner.add_stage(group)
        unwritten -= {definition.array for definition in group}
    stages = _with_serves(planner.stages, program.outputs)
    written = [array for stage in stages for array in stage.writes]
    return Kernel(stages, [array for array in written if array not in program.outputs])


def _sort_of(check: Check) -> tuple[bool, bool]:
    return bool(check.subscript), bool(arrays_in(check.values))


def reads_of(stage: Stage) -> list[Array]:
    values = [value for statement in flattened(stage.body) for value in values_of(statement)]
    return [array for array in arrays_in(values) if array not in stage.writes]


def _with_serves(stages: Sequence[Stage], outputs: Sequence[Array]) -> list[Stage]:
    serves = {array: frozenset({array}) for array in outputs}
    for stage in reversed(stages):
        needs = [serves.get(array, frozenset()) for array in stage.writes]
        stage.serves = frozenset[Array]().union(*needs) if needs else frozenset(outputs)
        for array in reads_of(stage):
            serves[array] = stage.serves.union(serves.get(array, ()))
    return [stage for stage in stages if stage.serves]


def _fused(program: Program, target: Target) -> list[list[Definition]]:
    """Arrays are filled together where they have work in common and are wanted together."""
    is_optional = any(array.role is Role.GRADIENT for array in program.outputs)
    serves = {array: {array} if is_optional else set() for array in program.outputs}
    for definition in reversed(program.definitions):
        for array in arrays_in([definition.value]):
            serves.setdefault(array, set()).update(serves.get(definition.array, ()))

    @functools.cache
    def work(definition: Definition) -> set[object]:
        nodes = outside_binders([definition.value])
        if any(scatter_keys(node) or node.op == SORT for node in nodes):
            return set()
        costly = (node for node in nodes if node.indices and is_costly(node, target))
        return {family(node) if node.op == REDUCE else node for node in costly}

    groups: list[list[Definition]] = []
    for definition in program.definitions:
        reads, chosen = arrays_in([definition.value]), None
        for group in reversed(groups):
            if any(other.array in reads for other in group):
                break
            is_alike = group[0].indices == definition.indices
            if is_alike and serves.get(group[0].array) == serves.get(definition.array):
                chosen = group if any(work(x) & work(definition) for x in group) else chosen
        if chosen is None:
            groups.append(chosen := [])
        chosen.append(definition)
    return groups


class _Planner:
    def __init__(self, program: Program, target: Target) -> None:
        self._target, self._vectors, self._parts = target, Vectors(program, target), Parts(target)
        self._namer = Namer(array.name for array in program.arrays)
        self._packed: dict[tuple[Array, int], tuple[Stage, Expr, list[Statement]]] = {}
        self.stages: list[Stage] = []

    def _pack(self, array: Array, axis: int, condition: Expr) -> Array:
        if (array, axis) not in self._packed:
            indices = [Index(f"i{k}", start=ir.ZERO, stop=n) for k, n in enumerate(array.shape)]
            moved = (*indices[:axis], *indices[axis + 1 :], indices[axis])
            shape = (*array.shape[:axis], *array.shape[axis + 1 :], array.shape[axis])
            copy = Array(self._namer.claim(f"{array.name}_packed"), Role.STORED, array.type, shape)
            self.add_stage([Definition(copy, moved, terms.read(array, terms.variables(indices)))])
            self._packed[array, axis] = self.stages[-1], terms.FALSE, self.stages[-1].body
        stage, wanted, body = self._packed[array, axis]
        wanted = terms.any_of([wanted, condition])
        self._packed[array, axis] = stage, wanted, body
        stage.body = body if wanted is terms.TRUE else [Branch(wanted, body)]
        return stage.writes[0]

    def add_checks(self, checks: Sequence[Check]) -> None:
        nests = Nests(self._vectors, self._pack, [x for check in checks for x in check.values])
        for check in checks:
            condition, *shown = _unshadowed(check.values, frozenset(check.loops))
            subscript, length = shown or (None, None)
            nests.check(replace(check, condition=condition, subscript=subscript, length=length))
        self.stages.append(Stage((), nests.statements))

    def add_stage(self, group: Sequence[Definition]) -> None:
        indices = group[0].indices
        values = _unshadowed([definition.value for definition in group], frozenset(indices))
        nests, namer = Nests(self._vectors, self._pack, values), Namer(())
        scatters = scatters_in(values, indices)
        cuts, box = [], {index: Range(ir.ZERO, index.stop or ir.ZERO) for index in indices}
        for index, granule in self._granules(values, indices, scatters):
            ends = [
                Index(namer.claim(f"{index.name.rstrip('_')}_{end}")) for end in ("start", "stop")
            ]
            cuts.append(Cut(ends[0], ends[1], box[index].stop, granule))
            box[index] = Range(*terms.variables(ends))
        nests.box, tiles = box, Tiles(nests, self._parts, self._namer)
        places = [terms.read(definition.array, terms.variables(indices)) for definition in group]
        tiles.stage(list(map(Store, places, values)), indices)
        stage = Stage([x.array for x in group], nests.statements, cuts, self._work(values, indices))
        stage.labels = tiles.labels
        if scatters:
            stage.scattered = bounds.product(group[0].array.shape)
            stage.repeats_terms = any(indices[0] in scatter_keys(node) for node in scatters)
            if stage.repeats_terms and tiles.repeats_products:
                stage.scattered = ir.ZERO
        self.stages.append(stage)

    def _granules(
        self, values: Sequence[Expr], indices: Sequence[Index], scatters: Sequence[Expr]
    ) -> Iterator[tuple[Index, int]]:
        """The indices along which a stage may be cut."""
        ranks = {i for x in outside_binders(values) if x.op == SORT for i in x.operands[2].indices}
        is_tiled = bool(self._parts.of(values, indices))
        for index in indices[:1] if scatters else indices:
            if index not in ranks:
                plain = _LAST_GRANULE if scatters or index == indices[-1] else 1
                yield index, _TILED_GRANULE if is_tiled else plain

    def _work(self, values: Sequence[Expr], indices: Sequence[Index]) -> Expr:
        costs = {frozenset(indices): self._cost(values)}
        for node in ir.walk(values):
            if node.op in BINDERS:
                loops = node.indices.union(terms.loops_of(node)).difference(scatter_keys(node))
                is_product = node.op == REDUCE and contraction(node, terms.in_order(node.indices))
                costs[loops] = costs.get(loops, 0) + (
                    1 / 32 if is_product else self._cost(node.operands)
                )
        total = ir.ZERO
        for loops, cost in costs.items():
            term = ir.constant(round(cost, 2))
            for index in terms.in_order(loops):
                term *= terms.as_real(bounds.extent(index) or ir.integer(_RAGGED_LENGTH))
            total = term if total is ir.ZERO else total + term
        return total

    def _cost(self, values: Sequence[Expr]) -> float:
        """Of one element, in cycles."""
        nodes = [node for node in outside_binders(values) if node.indices]
        reals = [node for node in nodes if node.type.kind == "real" and node.value is None]
        return (len(nodes) + self._target.cost_of(reals)) / 8


def _unshadowed(roots: Sequence[Expr], around: Indices) -> list[Expr]:
    """With no reduction over an index of the loops around it."""
    new = {}
    for node in outside_binders(roots):
        if node.op in BINDERS:
            own = terms.renamed(node, around)
            operands = _unshadowed(own.operands, around.union(terms.loops_of(own)))
            new[node] = ir.with_operands(own, operands)
    rewritten = terms.rewrite(roots, replacing=new)
    return [rewritten[root] for root in roots]
