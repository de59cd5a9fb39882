"""From the expressions of a program to operations on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

from ...formulas import ir
from ...formulas.ir import Expr, Index, Role
from ...formulas.primitives import as_products
from .. import bounds, terms
from ..model import READ, REDUCE, SORT, Array, Check, Definition, Program, units_of
from ..traits import BINDERS, Where, is_static, traits
from .nodes import FOLD, Terms, fold, lookup, subscript_for, table, terms_of
from .ranges import Ranges
from .scans import loop_of, scanned


class Lowering:
    def __init__(self, program: Program) -> None:
        self._definitions = {definition.array: definition for definition in program.definitions}
        self._scans = {
            x.array: (scan, members) for scan, members in units_of(program) if scan for x in members
        }
        self._stored_names: dict[Expr, str] = {}
        self.done: dict[Expr, Expr] = {}
        self.tables: dict[Array, Expr] = {}

    def __call__(self, root: Expr) -> Expr:
        is_end = Where(lambda node: node.op in BINDERS or node in self.done)
        for node in ir.walk([root], stop_at=is_end):
            if node not in self.done:
                self.done[node] = self._lowered(node)
        return self.done[root]

    def _lowered(self, node: Expr) -> Expr:
        if node.op == REDUCE:
            return self._reduction(node)
        if node.op == SORT:
            term, condition, rank = node.operands
            loop = node.value.loop
            ranges = Ranges([term, ir.variable(loop)], [loop], condition, self)
            ranges.narrow(may_scatter=False)
            values = [*map(self, ranges.values), self(rank)]
            return fold("argsort", node.type, values, self._terms(ranges))
        operands = [self.done[operand] for operand in node.operands]
        if node.op == READ and node.value.array in self._definitions:
            return lookup(self._table(node.value.array), operands, node.value.fill)
        if node.op == "pow" and (power := as_products(terms.as_real(operands[0]), operands[1])):
            return terms.as_real(power)  # as a kernel takes it
        return ir.with_operands(node, operands) if operands else node

    def _table(self, array: Array) -> Expr:
        if array in self._scans and array not in self.tables:
            scan, members = self._scans[array]
            loop = loop_of(scan, members)
            taken = [x for x in loop.reads if x in self._definitions]
            for member, result in zip(
                members, scanned(loop, taken, map(self._table, taken)), strict=True
            ):
                self.tables[member.array] = result
        elif array not in self.tables:
            definition = self._definitions[array]
            self.tables[array] = table(self(definition.value), definition.indices)
        return self.tables[array]

    def stored(self, value: Expr) -> Expr:
        """A read of an array that holds it."""
        indices = tuple(terms.in_order(value.indices))
        shape = tuple(bounds.extent(index) or ir.ZERO for index in indices)
        name = self._stored_names.setdefault(value, f"stored@{len(self._stored_names) + 1}")
        array = Array(name, Role.STORED, value.type, shape)
        self._definitions[array] = Definition(array, indices, value)
        return terms.read(array, (subscript_for(i, ir.variable(i)) for i in indices))

    def _terms(self, ranges: Ranges) -> Terms:
        loops, conditions, places, _ = ranges.terms
        return Terms(loops, [*map(self, conditions)], {n: self(x) for n, x in places.items()})

    def _reduction(self, node: Expr) -> Expr:
        kind, loops = node.value.kind, node.value.loops
        term, condition = node.operands
        if kind == "sum" and term is ir.ONE and _is_rank(condition, loops):
            values = [*map(self, condition.operands), ir.constant(condition.op == "less_equal")]
            return fold("count_below", ir.INTEGER, values, Terms(loops))
        if kind == "sum":
            term, masks = _unmasked(term)
            condition = terms.all_of([condition, *masks])
        values = [term, ir.variable(loops[0])] if "arg" in kind else [term]
        ranges = Ranges(values, loops, condition, self)
        may_scatter = kind != "prod"
        if may_scatter:
            ranges.scatter()
        for loop in reversed(loops) if kind in ("sum", "any", "max", "min") else ():
            if not (loop.start and loop.stop) and (count := ranges.count(loop)) and kind == "sum":
                ranges.values[0] *= count
        ranges.narrow(may_scatter)
        values = [] if kind == "any" else list(map(self, ranges.values))
        if values and node.type.kind == "real":
            values[0] = terms.as_real(values[0])
        taken = self._terms(ranges)._replace(is_ordered=node.value.is_ordered)
        return _sum(values[0], taken) if kind == "sum" else fold(kind, node.type, values, taken)

    def check(self, check: Check) -> list[Expr]:
        """Whether it fails; and for a subscript, a value that is out of range and the length."""
        checked = (check.subscript, check.length) if check.subscript and check.length else None
        ranges = Ranges(checked[:1] if checked else [], check.loops, check.condition, self)
        ranges.narrow(may_scatter=False, checked=checked)
        taken = self._terms(ranges)
        fails = fold("any", ir.CONDITION, [], taken)
        if not checked:
            return [fails]
        return [fails, fold("max", ir.INTEGER, [self(ranges.values[0])], taken), self(checked[1])]


def _is_rank(condition: Expr, loops: Sequence[Index]) -> bool:
    """Whether it compares keys, which vary with just the loops, with a value that does not."""
    if not terms.is_integer_test(condition, "less", "less_equal"):
        return False
    key, value = condition.operands
    is_key = key.indices == set(loops) and traits(key).reads_arrays
    return is_key and value.indices.isdisjoint(loops) and all(i.start and i.stop for i in loops)


def _unmasked(term: Expr) -> tuple[Expr, list[Expr]]:
    """What it is where some conditions hold. Elsewhere it is 0."""
    conditions: list[Expr] = []
    while term.op == "where" and ir.ZERO in term.operands[1:]:
        test, a, b = term.operands
        conditions += terms.conjuncts(test if b is ir.ZERO else terms.negated(test))
        term = a if b is ir.ZERO else b
    return term, conditions


def summed_over(batch: Index, value: Expr) -> Expr:
    """A sum in the value takes that loop in too, since it may then be one matrix product."""
    value, conditions = _unmasked(value)
    if value.op == FOLD and value.value.kind == "dot":
        inner = terms_of(value)
        if all(x.indices.isdisjoint([*inner.loops, *inner.places]) for x in conditions):
            loops, conditions = [batch, *inner.loops], [*conditions, *inner.conditions]
            taken = inner._replace(loops=loops, conditions=conditions)
            return fold("dot", value.type, value.operands[:-1], taken)
    if value.op in ("add", "subtract") and not conditions and _has_product(value):
        return ir.call(value.op, *(summed_over(batch, x) for x in value.operands))
    return _sum(terms.as_real(value), Terms([batch], conditions))


def _sum(term: Expr, taken: Terms) -> Expr:
    if term.type.kind == "real" and not taken.is_ordered:
        if factors := _factors(term):
            return fold("dot", ir.REAL, factors, taken)
        if term.op in ("add", "subtract") and _has_product(term):
            return ir.call(term.op, *(_sum(terms.as_real(x), taken) for x in term.operands))
    return fold("sum", ir.Type(term.type.kind), [ir.as_number(term)], taken)


def _has_product(total: Expr) -> bool:
    """Whether a part of a sum is worth summing apart."""
    is_end = Where(lambda node: node.op not in ("add", "subtract"))
    for part in ir.walk([total], stop_at=is_end):
        factors = _factors(part) if part.type.kind == "real" else ()
        if factors and all(x.indices < part.indices for x in factors):
            return True
        if part.op == FOLD and part.value.kind == "dot":
            return True
    return False


def _factors(term: Expr, depth: int = 8) -> Sequence[Expr]:
    """Two whose product it is, each with as few indices as can be; or none."""
    if term.op == "negative" and term.type.kind == "real":
        pair = _factors(term.operands[0], depth)
        return pair and (-terms.as_real(pair[0]), pair[1])
    if term.op not in ("multiply", "divide") or term.type.kind != "real" or not depth:
        return ()
    x, y = term.operands
    for inner, other in [(x, y), (y, x)] if term.op == "multiply" else [(x, y)]:
        pair = _factors(inner, depth - 1) if inner.indices == term.indices else ()
        for a, b in sorted([pair, pair[::-1]], key=lambda p: len(p[0].indices)) if pair else ():
            if other.indices <= a.indices:
                return ir.call(term.op, terms.as_real(a), other), b
    is_product = term.op == "multiply" and x is not y and not (is_static(x) or is_static(y))
    return (x, y) if is_product else ()
