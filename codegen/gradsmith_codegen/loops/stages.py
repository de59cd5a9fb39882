"""A program as stages that run in turn. Threads share a stage by cutting it into parts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices, Role
from ..formulas.target import Target
from ..indexed import bounds, terms
from ..indexed.bands import Bands
from ..indexed.contractions import Contraction, contraction
from ..indexed.lanes import LANE, lane_attributes, with_lanes
from ..indexed.linear import plus
from ..indexed.model import REDUCE, SORT, Array, Check, Definition, Program
from ..indexed.plan import IndexedPlan, Order
from ..indexed.ranges import Range
from ..indexed.solving import scatter_keys
from ..indexed.traits import BINDERS, arrays_in, outside_binders
from ..naming import Namer
from .bands import BandLoop, Share
from .fusing import fused_groups
from .kernels import Kernel, finished_kernel
from .nests import Nests
from .parts import Parts, TileSizes
from .pieces import pieces, required_lengths
from .scans import in_order
from .statements import Branch, Cut, Stage, Statement, Step, Steps, Store
from .steps import Fill, Repeat, independent_indices
from .tiles import Tiles, outer_indices, scatters_in
from .vectors import Vectors

# A part has a multiple of this many rows, of a tiled stage, and of elements along the last axis.
_TILED_GRANULE, _LAST_GRANULE = 64, 16
# A few tiles fit in a core's cache.
_TILES = TileSizes(
    rows=256, columns=256, costly=128, beside_costly=4096, depth=512, costly_depth=256, size=65536
)
_RAGGED_LENGTH = 32  # a guess


def plan_kernel(plan: IndexedPlan, order: Order, target: Target) -> Kernel:
    bands, has_lanes = order.bands, plan.has_lanes
    # A brief kernel has one form of each nest. That is for long ones, which few calls use.
    is_brief = any(x is order for x in plan.orders[2:])
    program = bands.program if bands else with_lanes(order.kernel) if has_lanes else order.kernel
    planner = _Planner(program, target, is_brief, plan.formula.requirements.values())
    waiting = list(program.checks)
    unwritten = {definition.array.name for definition in program.definitions}
    items = bands.earlier if bands else in_order(program, planner.namer)
    for group in (*fused_groups(program, items, target), []):
        # A check comes before the loops that rely on it, which a wild bound could make endless.
        ready = [x for x in waiting if all(y.name not in unwritten for y in arrays_in(x.values))]
        waiting = [check for check in waiting if check not in ready]
        for _, checks in itertools.groupby(sorted(ready, key=_sort_of), _sort_of):
            planner.add_checks(list(checks))
        if isinstance(group, Repeat):
            planner.add_scan(group)
        elif group:
            planner.add_stage(_whole(group))
        unwritten -= {array.name for stage in planner.stages[-1:] for array in stage.writes}
    if bands:
        planner.add_bands(bands)
    return finished_kernel(program, planner.stages, lane_attributes(program) if has_lanes else ())


def _whole(group: Sequence[Definition]) -> Share:
    at = terms.variables(group[0].indices)
    return Share([Store(terms.read(x.array, at), x.value) for x in group], group[0].indices)


def _sort_of(check: Check) -> tuple[bool, bool]:
    return bool(check.subscript), bool(arrays_in(check.values))


class _Planner:
    def __init__(
        self, program: Program, target: Target, is_brief: bool, requirements: Iterable[Expr]
    ) -> None:
        self._lengths = required_lengths(requirements)
        self._target, self._vectors, self._parts = (
            target,
            Vectors(program, target, is_brief),
            Parts(target, _TILES),
        )
        self.namer = Namer(array.name for array in program.arrays)
        self._packed: dict[tuple[Array, int], tuple[Stage, Expr, list[Statement]]] = {}
        self.stages: list[Stage] = []

    def _pack(self, array: Array, axis: int, condition: Expr) -> Array:
        if (array, axis) not in self._packed:
            indices = [Index(f"i{k}", start=ir.ZERO, stop=n) for k, n in enumerate(array.shape)]
            moved = (*indices[:axis], *indices[axis + 1 :], indices[axis])
            shape = (*array.shape[:axis], *array.shape[axis + 1 :], array.shape[axis])
            copy = Array(self.namer.claim(f"{array.name}_packed"), Role.STORED, array.type, shape)
            read = terms.read(array, terms.variables(indices))
            self.add_stage(_whole([Definition(copy, moved, read)]))
            self._packed[array, axis] = self.stages[-1], terms.FALSE, self.stages[-1].body
        stage, wanted, body = self._packed[array, axis]
        wanted = terms.any_of([wanted, condition])
        self._packed[array, axis] = stage, wanted, body
        stage.body = body if wanted is terms.TRUE else [Branch(wanted, body)]
        return stage.writes[0]

    def add_checks(self, checks: Sequence[Check]) -> None:
        nests = Nests(self._vectors, self._pack, [x for check in checks for x in check.values])
        for check in checks:
            condition, *shown = unshadowed(check.values, frozenset(check.loops))
            subscript, length = shown or (None, None)
            nests.check(replace(check, condition=condition, subscript=subscript, length=length))
        self.stages.append(Stage((), nests.statements))

    def add_stage(self, share: Share, loop: BandLoop | None = None) -> None:
        indices, row = share.indices, share.row
        values = unshadowed([store.value for store in share.stores], frozenset(indices))
        nests, namer = Nests(self._vectors, self._pack, values), Namer(())
        scatters = scatters_in(values, indices)
        lengths = {i: loop.height if loop and i == row else i.stop or ir.ZERO for i in indices}
        cuts, box = [], {index: Range(ir.ZERO, length) for index, length in lengths.items()}
        for index, granule in self._granules(values, indices, scatters):
            ends = [
                Index(namer.claim(f"{index.name.rstrip('_')}_{end}")) for end in ("start", "stop")
            ]
            cuts.append(Cut(ends[0], ends[1], box[index].stop, granule))
            box[index] = Range(*terms.variables(ends))
        if loop and row:
            start, stop = loop.span
            box[row] = Range(*(ir.call("minimum", plus(start, end), stop) for end in box[row]))
        nests.box, tiles = box, Tiles(nests, self._parts, self.namer)
        stores = [Store(x.place, value) for x, value in zip(share.stores, values, strict=True)]
        if row and share.conditions:
            tiles.stage_where(stores, indices, row, share.conditions)
        else:
            for part, simpler in pieces(stores, box, self._lengths):
                nests.box = part
                tiles.stage(simpler, indices)
        arrays = [store.place.value.array for store in stores]
        stage = Stage(arrays, nests.statements, cuts, self._work(values, indices))
        stage.labels = tiles.labels
        if loop:
            stage.labels, stage.band = tiles.labels | loop.labels, loop.number
        if scatters:
            stage.scattered = bounds.product(lengths.values())
            stage.repeats_terms = any(indices[0] in scatter_keys(node) for node in scatters)
            if stage.repeats_terms and tiles.repeats_products:
                stage.scattered = ir.ZERO
        self.stages.append(stage)

    def add_bands(self, bands: Bands) -> None:
        loop, definitions = BandLoop(bands, self.namer), bands.program.definitions

        def groups(arrays: Collection[Array]) -> list[list[Definition]]:
            items = [x for x in definitions if x.array in arrays]
            found = fused_groups(bands.program, items, self._target)
            return [group for group in found if not isinstance(group, Repeat)]

        self._vectors.banded = loop.filled
        for group in groups(bands.axes):
            for _, alike in itertools.groupby(group, lambda x: bands.axes[x.array]):
                self.add_stage(loop.rows_of(list(alike)), loop)
        for definition in (x for x in definitions if x.array in bands.totals):
            self.add_stage(loop.total_of(definition), loop)
        # The copies that those stages asked for are made once, before them.
        self.stages.sort(key=lambda stage: stage.band is not None)
        for share in map(loop.afterwards, groups(bands.later)):
            if share.stores:
                self.add_stage(share)

    def add_scan(self, loop: Repeat) -> None:
        fills = loop.fills
        stage = Stage(
            list(dict.fromkeys(x for fill in fills for x in fill.arrays)), [], windows=loop.windows
        )
        self._vectors.unfinished, labels = set(stage.writes), dict[Expr, str]()
        indices = independent_indices(loop)
        if indices and LANE not in indices:
            stem = indices[0].name.rstrip("_")
            start, stop = (Index(f"{stem}_{end}") for end in ("start", "stop"))
            is_last = any(index == [*x.box][-1] for x, index in zip(fills, indices, strict=True))
            is_tiled = any(self._parts.of([x.value for x in f.stores], [*f.box]) for f in fills)
            length = fills[0].box[indices[0]].stop
            granule = ir.integer(_LAST_GRANULE if is_last or is_tiled else 1)
            if is_tiled:  # each part reads all of a step's weights, so it should have many rows
                granule = ir.where(length < _TILED_GRANULE, granule, _TILED_GRANULE // 2)
            stage.cuts = [Cut(start, stop, length, granule)]
            for fill, index in zip(fills, indices, strict=True):
                fill.box[index] = Range(*terms.variables([start, stop]))

        def statement(item: Fill | Repeat) -> Statement:
            if isinstance(item, Repeat):
                return Steps(
                    item.counter, item.span, item.is_reversed, [*map(statement, item.body)]
                )
            values = unshadowed([store.value for store in item.stores], frozenset(item.box))
            nests = Nests(self._vectors, self._pack, values)
            nests.box, tiles = item.box, Tiles(nests, self._parts, self.namer)
            tiles.stage(
                [Store(x.place, v) for x, v in zip(item.stores, values, strict=True)],
                list(item.box),
            )
            labels.update(tiles.labels)
            return Step(item.arrays, item.condition, body=nests.statements)

        stage.body, stage.labels = [statement(loop)], labels
        if loop.condition is not terms.TRUE:
            nests = Nests(self._vectors, self._pack, [loop.condition])
            nests.when(unshadowed([loop.condition], frozenset())[0], stage.body)
            stage.body = nests.statements
        works = [self._work([x.value], x.indices) for fill in fills for x in fill.sources]
        stage.work = functools.reduce(Expr.__add__, works)
        self._vectors.unfinished = set()
        self.stages.append(stage)

    def _granules(
        self, values: Sequence[Expr], indices: Sequence[Index], scatters: Sequence[Expr]
    ) -> Iterator[tuple[Index, Expr]]:
        """The indices along which a stage may be cut."""
        ranks = {i for x in outside_binders(values) if x.op == SORT for i in x.operands[2].indices}
        parts = self._parts.of(values, indices)
        products = [found for part in parts if (found := contraction(part, indices))]
        for index in indices[:1] if scatters else indices:
            if index in ranks:
                continue
            if products and len(products) == len(parts):
                yield (
                    index,
                    functools.reduce(bounds.maximum, (_granule(x, index) for x in products)),
                )
                continue
            is_outer = all(index in outer_indices(node, indices) for node in scatters)
            plain = 1 if is_outer and index != indices[-1] else _LAST_GRANULE
            yield index, ir.integer(_TILED_GRANULE if parts else plain)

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


def _granule(product: Contraction, index: Index) -> Expr:
    """How many values of the index give the matrix product enough rows, or columns."""
    if index in product.batch:
        return ir.ONE
    own = next((side.own for side in product[:2] if index in side.own), [index])
    inner = bounds.product(later.stop or ir.ONE for later in own[own.index(index) + 1 :])
    return bounds.maximum(bounds.floor_divide(ir.integer(_TILED_GRANULE), inner), ir.ONE)


def unshadowed(roots: Sequence[Expr], around: Indices) -> list[Expr]:
    """With no reduction over an index of the loops around it."""
    new = {}
    for node in outside_binders(roots):
        if node.op in BINDERS:
            own = terms.renamed(node, around)
            operands = unshadowed(own.operands, around.union(terms.loops_of(own)))
            new[node] = ir.with_operands(own, operands)
    rewritten = terms.rewrite(roots, replacing=new)
    return [rewritten[root] for root in roots]
