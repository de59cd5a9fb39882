"""Reductions and sorts over `for ... in range(...)`, from Python's syntax tree to ours."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from ..definitions.limits import MOST_INDICES
from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from . import bounds, terms
from .faults import Fault
from .linear import linear, minus, plus, times
from .model import NAN, SORT, Sort
from .sizes import stored
from .solving import count, exists, scatter_key
from .terms import TRUE, all_of, as_real, choose, conjuncts, reduction
from .traits import is_static, traits

if TYPE_CHECKING:
    from .expressions import IndexedConverter

_SEARCHES = ("argmax", "argmin")
REDUCTIONS = ("sum", "mean", "prod", "max", "min", "logsumexp", "norm", "any", "all", *_SEARCHES)
SORTS = ("sorted", "argsort")


class _Loops(NamedTuple):
    indices: list[Index]
    conditions: list[Expr]
    value_at: Callable[[Expr], Expr]  # the last variable, from a value of its index


@contextmanager
def _clauses(
    reader: IndexedConverter, generator: ast.GeneratorExp, avoided: ir.Indices = frozenset()
) -> Iterator[_Loops]:
    """Inside the block, the generator's variables are in scope."""
    outer, found = reader.indices, _Loops([], [], lambda value: value)
    reader.indices = dict(outer)
    with ExitStack() as stack:
        stack.callback(setattr, reader, "indices", outer)
        for clause in generator.generators:
            if not isinstance(clause.target, ast.Name) or clause.is_async:
                hint = "Write a `for` clause for each."
                raise reader.program.error(clause.target, "a `for` takes one name", hint)
            taken = avoided.union(found.indices, *(x.indices for x in reader.indices.values()))
            taken = taken.union(*(condition.indices for condition in found.conditions))
            index, conditions, value_at = _range(reader, clause.target.id, clause.iter, taken)
            found = _Loops([*found.indices, index], [*found.conditions, *conditions], value_at)
            reader.indices[clause.target.id] = value_at(ir.variable(index))
            if len(reader.indices) > MOST_INDICES:
                message = f"more than {MOST_INDICES} indices are in scope here"
                raise reader.program.error(clause.target, message)
            stack.enter_context(reader.faults.under(*conditions, loops=[index]))
            for test in clause.ifs:
                condition = _bound_by_bound(reader.condition(test))
                found.conditions.append(condition)
                stack.enter_context(reader.faults.under(condition))
        yield found._replace(conditions=conjuncts(all_of(found.conditions)))


def _range(
    reader: IndexedConverter, name: str, node: ast.expr, taken: ir.Indices
) -> tuple[Index, list[Expr], Callable[[Expr], Expr]]:
    match node:
        case ast.Call(ast.Name(id="range"), [_] | [_, _] | [_, _, _] as given, []):
            numbers = [reader.integer(item, "a bound of `range`") for item in given]
        case _:
            hint = f"Write `for {name} in range(N)`, with a length of the layout, and subscripts."
            raise reader.program.error(node, "a `for` runs over `range(...)`", hint)
    start, stop, step = (*([ir.ZERO] if len(numbers) == 1 else []), *numbers, ir.ONE)[:3]
    if step is ir.ZERO:
        raise reader.program.error(given[2], "the step of `range` cannot be 0")
    first = ir.ZERO
    if step is not ir.ONE:
        is_zero = terms.compare("equal", step, ir.ZERO)
        reader.faults.add({Fault("the step of a range is 0", test=is_zero): TRUE})
        steps = minus(ir.ZERO, bounds.floor_divide(minus(start, stop), step))
        first, start, stop = start, ir.ZERO, steps
    index = Index(name, start=bounds.hull(start).low, stop=bounds.hull(stop).high)
    index = terms.fresh(index, taken)
    varying = [None if is_static(bound) else bound for bound in (start, stop)]
    condition = _bound_by_bound(all_of(terms.within(ir.variable(index), *varying)))
    return index, conjuncts(condition), lambda value: plus(first, times(step, value))


def _bound_by_bound(condition: Expr) -> Expr:
    """`j < min(N, i + w)` as two tests, each of which can be solved for either index."""
    parts = []
    for test in conjuncts(condition):
        pairs = []
        if terms.is_integer_test(test, "less", "less_equal"):
            low, high = test.operands
            pairs = list(product(_candidates(low, "maximum"), _candidates(high, "minimum")))
        parts += [terms.compare(test.op, *pair) for pair in pairs] if len(pairs) > 1 else [test]
    return all_of(parts)


def _candidates(bound: Expr, extreme: str) -> list[Expr]:
    """The values of which it is the extreme, as `max(i, w) - w` is that of `i - w` and 0."""
    form = linear(bound)
    for term, coefficient in form.terms.items():
        sign = {"minimum": -1, "maximum": 1}.get(term.op, 0) * (1 if extreme == "maximum" else -1)
        # Data may be so large that a sum with it wraps.
        is_safe = term is bound or not traits(bound).reads_arrays
        if coefficient == sign and term.indices and is_safe:
            sums = (form.without(term) + linear(x) * sign for x in term.operands)
            return [x for total in sums for x in _candidates(total.expression(), extreme)]
    return [bound]


def _generator(reader: IndexedConverter, name: str, call: ast.Call) -> ast.GeneratorExp:
    match call:
        case ast.Call(_, [ast.GeneratorExp() as generator], []):
            if len(generator.generators) > 1 and (name in SORTS or name.startswith("arg")):
                message = f"{name} takes one `for` clause"
                raise reader.program.error(generator.generators[1].target, message)
            return generator
        case ast.Call(_, [ast.ListComp() as listed], []):
            message = f"{name} takes a generator, not a list comprehension"
            raise reader.program.error(listed, message, "Leave out the square brackets.")
    hint = f"Write {name}(x[j] for j in range(N)): nothing is reduced implicitly."
    raise reader.program.error(call, f"with a layout, {name} takes one generator", hint)


def read_reduction(reader: IndexedConverter, name: str, call: ast.Call) -> Expr:
    generator = _generator(reader, name, call)
    with _clauses(reader, generator) as (loops, conditions, value_at):
        term = (reader.condition if name in ("any", "all") else reader.number)(generator.elt)
    if name in ("any", "all"):
        found = exists(loops, conjuncts(all_of([*conditions, _wanted(name, term)])))
        return _wanted(name, found)
    if name == "mean":
        total = reduction("sum", as_real(term), loops, conditions)
        terms_count = count(loops, conditions, as_real(ir.ONE))
        return terms.real_call("divide", total, terms_count)
    if name in ("prod", "logsumexp", "norm"):
        term = as_real(term)
    result = reduction(name, term, loops, conditions)
    return _variable_at(result, value_at) if name.startswith("arg") else result


def _wanted(name: str, condition: Expr) -> Expr:
    return condition if name == "any" else terms.negated(condition)


def _variable_at(place: Expr, value_at: Callable[[Expr], Expr]) -> Expr:
    if value_at(place) is place:
        return place
    return choose(terms.compare("less", place, ir.ZERO), ir.constant(-1), value_at(place))


def read_sort(reader: IndexedConverter, name: str, call: ast.Call, rank: Expr) -> Expr:
    generator = _generator(reader, name, call)
    with _clauses(reader, generator, avoided=rank.indices) as (loops, conditions, value_at):
        term = reader.number(generator.elt)
    message = f"subscript {{}} is out of range for {name}(...), which has {{}} terms"
    reader.faults.add_subscript(message, rank, count(loops, conditions, ir.ONE))
    place = _ranked_by_key(reader, loops[0], term, conditions, rank)
    place = place or _ranked(reader, loops[0], term, all_of(conditions), rank)
    if name == "argsort":
        return value_at(place)
    (value,) = terms.substitute([term], {loops[0]: place})
    is_found = terms.within(rank, ir.ZERO, count(loops, conditions, ir.ONE))
    return choose(all_of(is_found), value, ir.ZERO if value.type.kind != "real" else NAN)


def _ranked_by_key(
    reader: IndexedConverter, loop: Index, term: Expr, conditions: list[Expr], rank: Expr
) -> Expr | None:
    """Under `key == n`, all terms are sorted once, by value and then by key. Each n has a run."""
    tests = [x for x in conditions if scatter_key(x, [loop])]
    if not (tests and (found := scatter_key(tests[0], [loop])) and loop.start is ir.ZERO):
        return None
    target, key = found
    others = all_of(condition for condition in conditions if condition is not tests[0])
    term, others = terms.substitute([term, others], {target: key})
    rows = term.indices | others.indices | key.indices
    is_step = any(map(reader.states.is_read_by, (term, others, key)))
    if is_step or reader.names.sizes.storable(rows) is None:
        return None
    position = terms.fresh(loop._replace(name="position"), rows | rank.indices | {target})

    def by_value(rank: Expr) -> Expr:
        return _ranked(reader, loop, term, others, rank)

    def key_of(place: Expr) -> tuple[Expr, Expr]:
        return terms.substitute([key], {loop: place})[0], terms.compare(
            "less_equal", ir.ZERO, place
        )

    def by_key(rank: Expr) -> Expr:
        return by_value(_ranked(reader, position, *key_of(by_value(ir.variable(position))), rank))

    sorted_key, is_term = key_of(by_key(ir.variable(position)))
    is_in_run = [terms.compare("equal", sorted_key, ir.variable(target)), is_term]
    return by_key(plus(reduction("min", ir.variable(position), [position], is_in_run), rank))


def _ranked(reader: IndexedConverter, loop: Index, term: Expr, condition: Expr, rank: Expr) -> Expr:
    """The order is stored where that is small, so that each row is sorted once for all readers."""
    sort = ir.apply(SORT, Sort(loop), (term, condition, rank))
    rows = (term.indices | condition.indices) - {loop}
    high = bounds.hull(rank).high
    stop = bounds.extent(loop) if high is None else plus(high, 1)
    column = terms.fresh(Index("rank", start=ir.ZERO, stop=stop), rows | {loop})
    axes = reader.names.sizes.storable(rows | {column}) if rank.indices else None
    if axes is None or reader.states.is_read_by(sort):
        return sort
    value = ir.apply(SORT, Sort(loop), (term, condition, ir.variable(column)))
    axes.sort(key=lambda index: index == column)
    definition, subscripts = stored("order", Role.STORED, axes, value)
    return terms.read(reader.names.store(definition), (*subscripts[:-1], rank), ir.constant(-1))
