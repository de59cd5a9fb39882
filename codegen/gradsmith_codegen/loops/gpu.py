"""A program as stages for a GPU, where threads share each nest of loops and not only each stage.

The tiles and the scans are those of a CPU. A block takes the place of a core.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index
from ..formulas.target import Target
from ..indexed import bounds, terms
from ..indexed.linear import minus, slope
from ..indexed.model import READ, REDUCE, SORT, Definition, Program
from ..indexed.ranges import Range, nesting
from ..indexed.solving import scatter_keys
from ..indexed.traits import BINDERS, outside_binders
from ..naming import Namer
from .fusing import fused_groups
from .kernels import Kernel, finished_kernel
from .nests import Nests
from .parts import Parts, TileSizes
from .scans import in_order
from .segments import segmented
from .stages import unshadowed
from .statements import Cut, Loop, Spread, Stage, Statement, Step, Steps, Store, Write
from .steps import Fill, Repeat, independent_indices
from .tiles import Tiles, scatters_in
from .vectors import Vectors

# As in gs_tiles.h.
_TILES = TileSizes(
    rows=32, columns=64, costly=32, beside_costly=64, depth=32, costly_depth=32, size=2048
)
_THREADS = 256
_RAGGED_TERMS = 32  # a guess


class NoGpuKernelError(Exception):
    """Its text completes "There is no CUDA kernel for"."""


def plan_gpu_kernel(program: Program, target: Target, is_serial: bool) -> Kernel:
    """If it `is_serial`, a step has nothing for threads to share, so each takes a slice."""
    if any(check.subscript is None for check in program.checks):
        raise NoGpuKernelError("a `require` that reads tensors")
    program = replace(program, checks=())
    if any(node.op == SORT for node in ir.walk(program.values)):
        raise NoGpuKernelError("`sorted` or `argsort`")
    planner = _Planner(program, target, is_serial)
    for group in fused_groups(program, in_order(program, planner.namer), target):
        if isinstance(group, Repeat):
            planner.add_scan(group)
        else:
            planner.add_stage(group)
    return finished_kernel(program, planner.stages, ())


class _Teams(Vectors):
    def packed_axis(self, read: Expr, vector: Index, around: Sequence[Index]) -> None:
        return None

    def shared_loop(self, node: Expr) -> Index | None:
        """The one whose terms a team shares: a long one, along memory if there is such."""
        if node.value.is_ordered:
            return None
        conditions = terms.conjuncts(node.operands[1])
        loops: Sequence[Index] = node.value.loops
        return max(
            loops,
            key=lambda index: (self.trips(index, conditions), bool(_reads_along(node, index))),
        )


def _reads_along(node: Expr, index: Index) -> list[Expr]:
    reads = (x for x in outside_binders(node.operands) if x.op == READ and x.operands)
    return [x for x in reads if slope(x.operands[-1], index) is ir.ONE]


class _Nests(Nests):
    """Each thread has its own value of every index, so no condition differs from lane to lane."""

    vectors: _Teams
    _is_spread = False

    def __init__(self, teams: _Teams, values: Sequence[Expr]) -> None:
        super().__init__(teams, lambda array, *_: array, values)

    @property
    def _vector(self) -> None:
        return None

    def _lanes_of(self, node: Expr) -> Index | None:
        is_shared = any(block.is_vector for block in self._blocks)
        return self.vectors.shared_loop(node) if self._is_spread and not is_shared else None

    def _order(
        self, loops: Sequence[Index], conditions: Sequence[Expr], vector: Index | None
    ) -> list[Index]:
        return nesting(loops, conditions)

    def write(
        self,
        stores: Sequence[Store],
        loops: Sequence[Index],
        conditions: Sequence[Expr] = (),
        landing: Sequence[Expr] = (),
        is_rare: bool = False,
    ) -> None:
        assert not (conditions or landing), "only a scatter has them"
        roots = [x for store in stores for x in store[:2]]
        spread = Spread({index: self.box[index] for index in loops}, *self._terms(roots, loops))
        with self.collecting(spread.body):
            self._is_spread = True
            values = self._values(roots[1::2])
            places = [terms.rebuilt(x, self._values(x.operands)) for x in roots[::2]]
            self._is_spread = False
            self.add(Write(list(map(Store, places, values, [x.merge for x in stores])), terms.TRUE))
        self.add(spread)

    def _terms(self, roots: Sequence[Expr], loops: Sequence[Index]) -> tuple[Expr, bool]:
        """How many a team could share, and whether one thread for each element would read apart."""
        counts, are_along = [ir.ZERO], False
        for node in outside_binders(roots):
            if node.op == REDUCE and (index := self.vectors.shared_loop(node)):
                span = self.box.get(index)
                count = minus(span.stop, span.start) if span else bounds.extent(index)
                counts.append(count or ir.integer(_RAGGED_TERMS))
                are_along |= not loops or any(
                    loops[-1] in x.indices and loops[-1] not in x.operands[-1].indices
                    for x in _reads_along(node, index)
                )
        return functools.reduce(bounds.maximum, counts), are_along


class _Planner:
    def __init__(self, program: Program, target: Target, is_serial: bool) -> None:
        self._teams, self._parts = _Teams(program, target, is_brief=True), Parts(target, _TILES)
        self._is_serial = is_serial
        self.namer = Namer(array.name for array in program.arrays)
        self.stages: list[Stage] = []

    def _filled(
        self, stores: Sequence[Store], box: dict[Index, Range], stage: Stage
    ) -> list[Statement]:
        values = unshadowed([store.value for store in stores], frozenset(box))
        if scatters_in(values, list(box)):
            raise NoGpuKernelError("a scatter within the steps of a recurrence")
        nests = _Nests(self._teams, values)
        nests.box, tiles = box, Tiles(nests, self._parts, self.namer)
        tiles.stage([Store(x.place, v) for x, v in zip(stores, values, strict=True)], list(box))
        stage.labels = {**stage.labels, **tiles.labels}
        return nests.statements

    def _without_scatters(self, value: Expr) -> Expr:
        new = {}
        for node in outside_binders([value]):
            if node.op in BINDERS and scatter_keys(node):
                if not (found := segmented(node, self.namer)):
                    raise NoGpuKernelError("a scatter whose terms the data counts")
                if found.keys and found.sorting:
                    self.add_stage([found.keys])
                    self.stages.append(Stage(found.sorting.writes, [found.sorting]))
                new[node] = found.value
        return terms.rewrite([value], replacing=new)[value]

    def add_stage(self, group: Sequence[Definition]) -> None:
        indices = group[0].indices
        values = unshadowed([x.value for x in group], frozenset(indices))
        stores = [
            Store(terms.read(x.array, terms.variables(indices)), self._without_scatters(value))
            for x, value in zip(group, values, strict=True)
        ]
        stage = Stage([x.array for x in group], [])
        box = {index: Range(ir.ZERO, index.stop or ir.ZERO) for index in indices}
        stage.body, cuts = self._filled(stores, box, stage), []
        # Each of the outermost tiles is a part.
        while len(stage.body) == 1 and isinstance(loop := stage.body[0], Loop):
            cuts.append(Cut(loop.index, None, loop.span.stop, loop.step))
            stage.body = loop.body
        stage.cuts = cuts
        self.stages.append(stage)

    def add_scan(self, loop: Repeat) -> None:
        fills = loop.fills
        stage = Stage(list(dict.fromkeys(x for fill in fills for x in fill.arrays)), [])
        stage.windows = loop.windows
        is_tiled = any(self._parts.of([x.value for x in f.stores], [*f.box]) for f in fills)
        stage.is_serial = self._is_serial and not is_tiled
        if not stage.is_serial and (indices := independent_indices(loop)):
            stem = indices[0].name.rstrip("_")
            start, stop = (Index(f"{stem}_{end}") for end in ("start", "stop"))
            # A part has about an element for each thread, in the fill that has the most axes.
            fill, index = max(zip(fills, indices, strict=True), key=lambda pair: len(pair[0].box))
            lengths = [x.stop for i, x in fill.box.items() if i != index and x == (ir.ZERO, i.stop)]
            rest = bounds.maximum(bounds.product(lengths), ir.ONE)
            granule = bounds.maximum(bounds.floor_divide(ir.integer(_THREADS), rest), ir.ONE)
            granule = ir.integer(_TILES.rows) if is_tiled else granule
            stage.cuts = [Cut(start, stop, fill.box[index].stop, granule)]
            for fill, index in zip(fills, indices, strict=True):
                fill.box[index] = Range(*terms.variables([start, stop]))

        def statement(item: Fill | Repeat) -> Statement:
            if isinstance(item, Repeat):
                return Steps(
                    item.counter, item.span, item.is_reversed, [*map(statement, item.body)]
                )
            return Step(
                item.arrays, item.condition, body=self._filled(item.stores, item.box, stage)
            )

        stage.body = [statement(loop)]
        if loop.condition is not terms.TRUE:
            nests = _Nests(self._teams, [loop.condition])
            nests.when(unshadowed([loop.condition], frozenset())[0], stage.body)
            stage.body = nests.statements
        self.stages.append(stage)
