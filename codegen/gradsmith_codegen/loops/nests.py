"""Builds nests of plain loops. A reduction is placed outside every loop that it does not need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices
from ..indexed import bounds, terms
from ..indexed.bounds import Interval
from ..indexed.linear import plus, times
from ..indexed.model import COUNTER, READ, REDUCE, SORT, Array, Check
from ..indexed.ranges import Range, narrowed
from ..indexed.terms import TRUE, all_of, conjuncts
from ..indexed.traits import BINDERS, Where, traits
from .interiors import with_interior
from .prefetching import gathered_rows
from .statements import (
    LANES,
    Add,
    Branch,
    Fail,
    Guard,
    Loop,
    Reduce,
    Statement,
    Store,
    Write,
    local,
    ranked,
)
from .vectors import Vectors, loop_order

# A second nest is compiled, for when the first one's vector is short, if it is at most this slow.
_SLOWEST_SECOND = 3


@dataclass
class _Block:
    statements: list[Statement]
    index: Index | None = None  # None: it runs under a condition, so no reduction may leave it
    is_vector: bool = False
    known: dict[object, Expr] = field(default_factory=dict)


def family(node: Expr) -> tuple[object, ...]:
    """Equal for an extreme and its places, which one pass finds."""
    return node.value.kind.rpartition("arg")[-1], node.value.loops, *node.operands


def of_kind(node: Expr, kind: str) -> Expr:
    return ir.apply(REDUCE, replace(node.value, kind=kind), node.operands)


class Nests:
    """No reduction that it is given may reuse an index of the loops around it."""

    def __init__(
        self, vectors: Vectors, pack: Callable[[Array, int, Expr], Array], values: Sequence[Expr]
    ) -> None:
        """`pack` gives a copy of an array that has one of its axes last, if a condition holds."""
        self.vectors, self._pack = vectors, pack
        self._chosen_if = TRUE  # the condition on lengths under which the present nest runs
        self._is_rare = vectors.is_brief  # whether few calls run that nest
        self.statements: list[Statement] = []
        self.box: Mapping[Index, Range] = {}  # what part of their ranges the loops cover
        self._blocks = [_Block(self.statements)]
        reductions = (node for node in ir.walk(values) if node.op == REDUCE)
        self._with_places = {family(node)[:2] for node in reductions if "arg" in node.value.kind}

    def kinds(self, node: Expr) -> list[str]:
        """What the pass for a reduction gives."""
        kind = str(family(node)[0])
        has_places = family(node)[:2] in self._with_places
        return [kind, f"arg{kind}", f"last_arg{kind}"] if has_places else [kind]

    def add(self, statement: Statement) -> None:
        self._blocks[-1].statements.append(statement)

    @contextmanager
    def inside(self, statement: Loop | Branch) -> Iterator[None]:
        """Adds the statement once its body is built, so that what is hoisted comes before it."""
        block = _Block(statement.body)
        if isinstance(statement, Loop) and statement.step is ir.ONE:
            block.index, block.is_vector = statement.index, statement.is_vector
        with self.collecting(block):
            yield
        if isinstance(statement, Loop) and not statement.is_vector and statement.step is ir.ONE:
            statement.rows = gathered_rows(statement)
        if isinstance(statement, Loop) and statement.is_vector and not self._is_rare:
            statement.is_hot = all(isinstance(x, Write | Add) for x in statement.body)
        self.add(statement)

    @contextmanager
    def collecting(self, block: _Block | list[Statement]) -> Iterator[None]:
        self._blocks.append(_Block(block) if isinstance(block, list) else block)
        yield
        self._blocks.pop()

    @property
    def _vector(self) -> Index | None:
        return next((block.index for block in self._blocks if block.is_vector), None)

    @property
    def _open(self) -> tuple[Index, ...]:
        return tuple(block.index for block in self._blocks if block.index)

    def write(
        self,
        stores: Sequence[Store],
        loops: Sequence[Index],
        conditions: Sequence[Expr] = (),
        landing: Sequence[Expr] = (),
        is_rare: bool = False,
    ) -> None:
        """`landing` has more conditions, which have no say in the order of the loops."""
        roots = [x for store in stores for x in store[:2]]
        (cost, vector), *others = self.vectors.ranking([*roots, *landing], loops, conditions)

        def nest(vector: Index | None, chosen: Expr, is_second: bool = False) -> None:
            order, self._chosen_if = loop_order(loops, conditions, vector), chosen
            self._is_rare = is_rare or is_second or self.vectors.is_brief
            with self._loops(order, [*conditions, *landing], vector, roots) as condition:
                values = self._values(roots[1::2])
                places = [terms.rebuilt(x, self._values(x.operands)) for x in roots[::2]]
                merges = [store.merge for store in stores]
                self.add(Write(list(map(Store, places, values, merges)), condition))

        row = None if vector else self.vectors.row_of(roots, loops)
        others = [x for x in others if row or x[0] < _SLOWEST_SECOND * cost]
        is_brief, along = is_rare or self.vectors.is_brief, vector or row
        if not along or not others or is_brief or self.vectors.is_surely_long(along):
            nest(vector, TRUE)
            return
        other_cost, other = others[0]
        ours, theirs = (_filled_lanes(index) for index in (along, other))
        # A vector that is not full also costs more than a full one, which the 1 stands for.
        scale = ir.integer(1 + (4 if row else round(4 * other_cost / cost)))
        choice = Branch(times(ours, scale) >= times(theirs, ir.integer(5)))
        with self.collecting(choice.otherwise):
            nest(other, terms.negated(choice.condition), is_second=True)
        with self.inside(choice):
            nest(vector, choice.condition)

    def packed_for_steps(self, read: Expr, column: Index) -> Expr:
        """A matrix that each step of a scan multiplies by is turned round once, before them all."""
        is_stepped = any(node.op == COUNTER for node in ir.walk([read]))
        if not self.vectors.unfinished or read.op != READ or is_stepped:
            return read
        around = [column] * (len(read.operands) + 1)
        return self._packed(read, self.vectors.packed_axis(read, column, around), TRUE)

    def _packed(self, read: Expr, axis: int | None, condition: Expr) -> Expr:
        if axis is None:
            return read
        at = [*read.operands[:axis], *read.operands[axis + 1 :], read.operands[axis]]
        return terms.read(self._pack(read.value.array, axis, condition), at, read.value.fill)

    def when(self, condition: Expr, body: list[Statement]) -> None:
        self.add(Branch(self._values([condition])[0], body))

    def check(self, check: Check) -> None:
        # The test of the subscript is cheap and seldom holds, which spares the costly ones.
        conditions = sorted(conjuncts(check.condition), key=_reads_reals)
        shown = check.subscript, check.length
        with self._loops(loop_order(check.loops, conditions, None), conditions, None, ()):
            self.add(Fail(check, *self._values([value or ir.ZERO for value in shown])))

    @contextmanager
    def _loops(
        self,
        order: Sequence[Index],
        conditions: Sequence[Expr],
        vector: Index | None,
        roots: Sequence[Expr],
    ) -> Iterator[Expr]:
        """Opens the loops. The conditions that differ from lane to lane are left to the caller."""
        pending = list(conditions)
        with ExitStack() as stack:
            for position, index in enumerate([*order, None]):
                for condition in list(pending):
                    is_ready = condition.indices.isdisjoint(order[position:])
                    if is_ready and self._vector not in condition.indices:
                        stack.enter_context(self.inside(Branch(self._values([condition])[0])))
                        pending.remove(condition)
                if index:
                    for test in self._nonempty(order[position:], pending):
                        stack.enter_context(self.inside(Branch(test)))
                    span, settled = self._span(index, pending, order[position:])
                    pending = [x for x in pending if x not in settled]
                    loop, inner = Loop(index, span), order[position + 1 :]
                    loop.is_vector = index == vector
                    if inner and not loop.is_vector and not self._vector:
                        loop.selection = all_of(x for x in pending if _selects(x, index, inner))
                        pending = [x for x in pending if not _selects(x, index, inner)]
                    stack.enter_context(self.inside(loop))
            (mask,) = self._values([all_of(pending)])
            if pending and any(traits(root).has_reduction for root in roots):
                stack.enter_context(self.inside(Branch(mask)))
            yield mask

    def _nonempty(self, unopened: Sequence[Index], conditions: Sequence[Expr]) -> list[Expr]:
        """A part of a scatter passes over the segments that miss it, before it loops in them."""
        inner, used = unopened[-1], frozenset[Index]().union(*(x.indices for x in conditions))
        cheap = [x for x in conditions if not traits(x).has_reduction]
        span, _ = narrowed(inner, cheap, used.difference(unopened), {})
        if len(unopened) != 2 or self._vector or not span or not self._open:
            return []
        test = terms.compare("less", *span)
        return [test] if self._open[-1] in test.indices and traits(test).reads_arrays else []

    def _span(
        self, index: Index, conditions: Sequence[Expr], unopened: Collection[Index]
    ) -> tuple[Range, list[Expr]]:
        varying = {}
        if vector := self._vector:
            first = ir.variable(vector)
            varying[vector] = Interval(first, plus(plus(first, LANES), -1))
        used = frozenset[Index]().union(*(x.indices for x in conditions))
        fixed = used.difference(unopened, varying)
        span, settled = narrowed(index, conditions, fixed, varying, self.box.get(index))
        assert span, f"nothing bounds {index.name}"
        return Range(*self._values(span, packs=False)), settled

    def _values(self, roots: Sequence[Expr], packs: bool = True) -> list[Expr]:
        """With locals for their reductions, and packed arrays for their strided reads."""
        ends = Where(lambda x: x.op in BINDERS or _is_lazy(x) or not traits(x).has_reduction)
        nodes = ir.walk(roots, stop_at=ends)
        # Those that are needed anyway come first, so that no branch computes them again.
        new = {node: self._hoisted(node) for node in nodes if node.op in BINDERS}
        new |= {node: self._hoisted(node) for node in nodes if _is_lazy(node)}
        vector, around = self._vector, self._open

        def packed(node: Expr) -> Expr:
            is_read = packs and node.op == READ
            axis = self.vectors.packed_axis(node, vector, around) if vector and is_read else None
            return self._packed(node, axis, self._chosen_if)

        rewritten = terms.rewrite(roots, packed, new)
        return [rewritten[root] for root in roots]

    def _recalled(self, key: object) -> Expr | None:
        return next((block.known[key] for block in self._blocks if key in block.known), None)

    @contextmanager
    def _outside(self, indices: Indices) -> Iterator[None]:
        blocks = self._blocks
        depth = max(k for k, x in enumerate(blocks) if x.index is None or x.index in indices)
        self._blocks = blocks[: depth + 1]
        yield
        self._blocks = blocks

    def _hoisted(self, node: Expr) -> Expr:
        if node.op == SORT:
            return ranked(self._sorted(node), *self._values(node.operands[2:]))
        if not self._recalled(node):
            with self._outside(node.indices):
                if node.op == REDUCE:
                    self._reduce(node)
                else:
                    self._blocks[-1].known[node] = self._chosen(node)
        found = self._recalled(node)
        assert found
        return found

    def _chosen(self, node: Expr) -> Expr:
        (test,) = self._values(node.operands[:1])
        sides = []
        for condition, side in zip((test, terms.negated(test)), node.operands[1:], strict=False):
            guard = Guard(local("branch", side), condition)
            with self.collecting(guard.body):
                (guard.value,) = self._values([side])
            if guard.body:
                self.add(guard)
            sides.append(guard.result if guard.body else guard.value)
        return terms.rebuilt(node, [test, *sides])

    def _reduce(self, node: Expr) -> None:
        nodes = {kind: of_kind(node, kind) for kind in self.kinds(node)}
        results = {kind: local(kind, member) for kind, member in nodes.items()}
        self._accumulate(node, next(iter(nodes)), results)
        self._blocks[-1].known |= {nodes[kind]: result for kind, result in results.items()}

    def _sorted(self, node: Expr) -> Expr:
        key = node.value.loop, *node.operands[:2]
        row = ir.apply(SORT, node.value, (*node.operands[:2], ir.ZERO))
        highest = bounds.hull(node.operands[2]).high
        needed = plus(highest, 1) if highest else ir.integer(2**63 - 1)
        if not (order := self._recalled((*key, needed))):
            with self._outside(row.indices):
                order = self._blocks[-1].known[*key, needed] = local("order", row)
                self._accumulate(row, "sort", {"sort": order}, needed)
        return order

    def _lanes_of(self, node: Expr) -> Index | None:
        """The loop of a reduction that runs in lanes."""
        return None if self._vector else self.vectors.of_reduction(node, self._open)

    def _order(
        self, loops: Sequence[Index], conditions: Sequence[Expr], vector: Index | None
    ) -> list[Index]:
        return loop_order(loops, conditions, vector)

    def _accumulate(
        self, node: Expr, kind: str, results: Mapping[str, Expr], needed: Expr = ir.ZERO
    ) -> None:
        loops, term, conditions = (
            terms.loops_of(node),
            node.operands[0],
            conjuncts(node.operands[1]),
        )
        vector = self._lanes_of(node)
        span = Range(ir.ZERO, ir.ZERO)
        if len(results) > 1 or kind == "sort":
            span = self._span(loops[0], conditions, loops)[0]
        statement = Reduce(kind, term.type, results, span, vector, loops[0], needed)
        with self._loops(
            self._order(loops, conditions, vector), conditions, vector, [term]
        ) as condition:
            self.add(Add(statement, self._values([term])[0], condition))
        # What was hoisted out of the loops stays before them.
        nest = self._blocks[-1].statements.pop()
        if (
            kind == "sum"
            and self._vector in node.indices
            and all(map(self.vectors.has_interior, loops))
        ):
            assert self._vector
            nest = with_interior(nest, self._vector, loops)
        statement.body = [nest]
        self.add(statement)


def _is_lazy(node: Expr) -> bool:
    """Whether its first operand decides if a reduction in the others is needed."""
    is_choice = node.op in ("where", "logical_and")
    return is_choice and any(traits(side).has_reduction for side in node.operands[1:])


def _reads_reals(node: Expr) -> bool:
    return any(x.type.kind == "real" for x in ir.walk([node]))


def _selects(condition: Expr, index: Index, inner: Sequence[Index]) -> bool:
    """Whether it is a cheap test of data, on which the loops inside that over the index depend."""
    found = traits(condition)
    is_ready = index in condition.indices and condition.indices.isdisjoint(inner)
    return is_ready and found.reads_arrays and not found.has_reduction


def _filled_lanes(index: Index | None) -> Expr:
    length = bounds.extent(index) if index else None
    return bounds.minimum(length, LANES) if length else LANES
