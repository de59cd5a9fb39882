"""Makes and rewrites the expressions of indexed formulas. Each keeps its type as it simplifies."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices
from . import bounds
from .linear import combined, linear
from .model import NAN, READ, REDUCE, SORT, Array, Read, Reduction
from .traits import BINDERS, Where, is_integer, traits

TRUE, FALSE = ir.constant(True), ir.constant(False)
_EMPTY = {"sum": 0, "prod": 1, "norm": 0, "max": -math.inf, "min": math.inf, "logsumexp": -math.inf}
_EMPTY_INTEGERS = {"sum": 0, "max": -(2**63), "min": 2**63 - 1}
_INTEGER_FUNCTIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "minimum": bounds.minimum,
    "maximum": bounds.maximum,
    "floor_divide": bounds.floor_divide,
}


def as_real(node: Expr) -> Expr:
    return node if node.type.kind == "real" else ir.call("real", ir.as_number(node))


def as_operand(node: Expr) -> Expr:
    """Beside a real, a whole constant needs no conversion."""
    real = as_real(node)
    return real.operands[0] if real.op == "real" and real.operands[0].op == ir.CONSTANT else real


def real_call(op: str, *operands: Expr) -> Expr:
    return as_real(ir.call(op, *map(as_operand, operands)))


def integer_call(op: str, *operands: Expr) -> Expr:
    form = combined(op, *operands)
    if form is not None and (form.is_small or not form.terms):
        return form.expression()
    return _INTEGER_FUNCTIONS.get(op, functools.partial(ir.call, op))(*operands)


def compare(op: str, a: Expr, b: Expr) -> Expr:
    if not (is_integer(a) and is_integer(b)):
        return ir.call(op, as_operand(a), as_operand(b))
    shared = linear(a).terms.keys() & linear(b).terms.keys()
    if a is not b and any(traits(term).reads_arrays for term in shared):  # it may wrap
        return ir.call(op, a, b)
    if op in ("equal", "not_equal"):
        if a is b or bounds.is_at_most(a, b, 1) or bounds.is_at_most(b, a, 1):
            return ir.constant((a is b) == (op == "equal"))
    elif bounds.is_at_most(a, b, margin=op == "less"):
        return TRUE
    elif bounds.is_at_most(b, a, margin=op != "less"):
        return FALSE
    return ir.call(op, a, b)


def is_integer_test(node: Expr, *ops: str) -> bool:
    return node.op in ops and all(map(is_integer, node.operands))


def within(value: Expr, start: Expr | None, stop: Expr | None) -> list[Expr]:
    """The conditions of `start <= value < stop` that do not always hold."""
    above = compare("less_equal", start, value) if start else TRUE
    return conjuncts(all_of([above, compare("less", value, stop) if stop else TRUE]))


def negated(condition: Expr) -> Expr:
    if condition.op == ir.CONSTANT:
        return ir.constant(not condition.value)
    if is_integer_test(condition, "less", "less_equal"):
        op = "less" if condition.op == "less_equal" else "less_equal"
        return ir.call(op, *condition.operands[::-1])
    if condition.op in ("equal", "not_equal"):
        return ir.call("equal" if condition.op == "not_equal" else "not_equal", *condition.operands)
    return ~condition


def conjuncts(condition: Expr) -> list[Expr]:
    parts = ir.walk([condition], stop_at=Where(lambda node: node.op != "logical_and"))
    return [part for part in parts if part.op != "logical_and" and part is not TRUE]


def disjuncts(condition: Expr) -> list[Expr]:
    parts = ir.walk([condition], stop_at=Where(lambda node: node.op != "logical_or"))
    return [part for part in parts if part.op != "logical_or" and part is not FALSE]


def all_of(conditions: Iterable[Expr]) -> Expr:
    parts = dict.fromkeys(part for condition in conditions for part in conjuncts(condition))
    if FALSE in parts or any(negated(part) in parts for part in parts):
        return FALSE
    return functools.reduce(Expr.__and__, parts) if parts else TRUE


def any_of(conditions: Iterable[Expr]) -> Expr:
    parts = dict.fromkeys(condition for condition in conditions if condition is not FALSE)
    if TRUE in parts or any(negated(part) in parts for part in parts):
        return TRUE
    # What all cases ask for comes out of them, where it can bound a loop or spare one.
    cases = [conjuncts(part) for part in parts]
    if len(cases) > 1 and (common := [x for x in cases[0] if all(x in case for case in cases)]):
        return all_of([*common, any_of(all_of(x for x in c if x not in common) for c in cases)])
    return functools.reduce(Expr.__or__, parts) if parts else FALSE


def choose(condition: Expr, a: Expr, b: Expr) -> Expr:
    if a is b:
        return a
    if a.is_condition and b.is_condition:
        return any_of([all_of([condition, a]), all_of([negated(condition), b])])
    a, b = ir.as_number(a), ir.as_number(b)
    if is_integer(a) and is_integer(b):
        return ir.where(condition, a, b)
    return as_real(ir.where(condition, as_operand(a), as_operand(b)))


def only_if(conditions: Iterable[Expr], value: Expr) -> Expr:
    return choose(all_of(conditions), value, FALSE if value.is_condition else ir.ZERO)


def is_nan(value: Expr) -> Expr:
    return compare("not_equal", value, value)


def read(array: Array, subscripts: Iterable[Expr], fill: Expr | None = NAN) -> Expr:
    return ir.apply(READ, Read(array, fill), tuple(subscripts))


def variables(indices: Iterable[Index]) -> tuple[Expr, ...]:
    return tuple(map(ir.variable, indices))


def over_nothing(kind: str, term: Expr) -> Expr:
    if kind == "any" or "arg" in kind:
        return FALSE if kind == "any" else ir.constant(-1)
    if is_integer(term) and kind in _EMPTY_INTEGERS:
        return ir.integer(_EMPTY_INTEGERS[kind])
    return as_real(ir.constant(_EMPTY[kind]))


def reduction(
    kind: str, term: Expr, loops: Iterable[Index], conditions: Iterable[Expr] = ()
) -> Expr:
    return _reduced(Reduction(kind, tuple(loops)), term, all_of(conditions))


def _reduced(operator: Reduction, term: Expr, condition: Expr) -> Expr:
    empty = over_nothing(operator.kind, term)
    if condition is FALSE or not operator.loops:
        return choose(condition, term, empty)
    return ir.apply(REDUCE, operator, (term, condition))


def loops_of(binder: Expr) -> tuple[Index, ...]:
    loops: tuple[Index, ...] = binder.value.loops if binder.op == REDUCE else (binder.value.loop,)
    return loops


def rebuilt(node: Expr, operands: Sequence[Expr]) -> Expr:
    """The same operation on other operands."""
    if tuple(operands) == node.operands:
        return node
    if node.op == REDUCE:
        new = _reduced(node.value, *operands)
    elif node.op in ("logical_and", "logical_or"):
        new = (all_of if node.op == "logical_and" else any_of)(operands)
    elif node.op == "logical_not":
        new = negated(*operands)
    elif node.op in ir.COMPARISONS:
        new = compare(node.op, *operands)
    elif node.op == "where":
        new = choose(*operands)
    elif is_integer(node) and node.value is None and node.op != "int":
        new = integer_call(node.op, *operands)
    else:
        new = ir.with_operands(node, operands)
    return as_real(new) if node.type.kind == "real" else new


def rewrite(
    roots: Iterable[Expr],
    change: Callable[[Expr], Expr] = lambda node: node,
    replacing: Mapping[Expr, Expr] | None = None,
) -> dict[Expr, Expr]:
    """As `ir.rewrite`. What replaces a node may have no index that the node lacks."""
    return ir.rewrite(roots, change, replacing, rebuilt)


def fresh(index: Index, taken: Indices) -> Index:
    while index in taken:
        index = index._replace(name=f"{index.name}_")
    return index


def substitute(roots: Sequence[Expr], values: Mapping[Index, Expr]) -> list[Expr]:
    """Puts a value in place of each of some free indices."""
    new: dict[Expr, Expr] = {}
    is_end = Where(lambda node: node.op in BINDERS or node.indices.isdisjoint(values))
    for node in ir.walk(roots, stop_at=is_end):
        if node.indices.isdisjoint(values):
            new[node] = node
        elif node.op == ir.VARIABLE:
            new[node] = values[node.value]
        elif node.op in BINDERS:
            used = {index: value for index, value in values.items() if index in node.indices}
            safe = renamed(node, frozenset[Index]().union(*(x.indices for x in used.values())))
            new[node] = rebuilt(safe, substitute(safe.operands, used))
        else:
            new[node] = rebuilt(node, [new[operand] for operand in node.operands])
    return [new[root] for root in roots]


def renamed(binder: Expr, avoided: Indices) -> Expr:
    """The same reduction or sort, with no loop over one of those indices."""
    loops = loops_of(binder)
    if avoided.isdisjoint(loops):
        return binder
    taken, new = avoided | binder.indices | set(loops), {}
    for index in loops:
        new[index] = fresh(index, taken) if index in avoided else index
        taken |= {new[index]}
    moved = {old: ir.variable(index) for old, index in new.items() if index != old}
    if binder.op == SORT:
        operator = replace(binder.value, loop=new[loops[0]])
    else:
        operator = replace(binder.value, loops=tuple(new.values()))
    return ir.apply(binder.op, operator, substitute(binder.operands, moved))


def ordered(node: Expr) -> Expr:
    """The same value, which rounds alike wherever it is computed."""

    def mark(part: Expr) -> Expr:
        if part.op != REDUCE or part.value.kind not in ("sum", "prod", "logsumexp", "norm"):
            return part
        return ir.apply(REDUCE, replace(part.value, is_ordered=True), part.operands)

    return rewrite([node], mark)[node] if traits(node).has_reduction else node


def in_order(indices: Iterable[Index]) -> list[Index]:
    """Sorted, so that the output does not depend on where objects lie in memory."""
    return sorted(indices, key=lambda index: (index.name, str(index.start), str(index.stop)))
