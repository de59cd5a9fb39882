"""Removes loops that an equation fixes, and tells the scatters, which keep theirs.

The gradient of out[i] = sum(w[k] * x[i + k] for k) starts as a scatter,

    x_grad[p] = sum(w[k] * out_grad[i] for i for k if i + k == p)

and solving for i makes it a stencil again:

    x_grad[p] = sum(w[k] * out_grad[p - k] for k if 0 <= p - k < N)

`dst[j] == n` cannot be solved for j. Nor is `2 * i + k == p` solved for k, since each p would then
try every i.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices
from . import terms
from .bounds import extent
from .linear import Linear, difference, linear, minus, plus
from .model import REDUCE
from .terms import FALSE, TRUE, all_of, conjuncts, is_integer_test, reduction
from .traits import is_integer, is_static, traits


def scatter_key(condition: Expr, loops: Collection[Index]) -> tuple[Index, Expr] | None:
    """For `key == n`, where the key varies with the loops and n is no loop: n and the key."""
    if is_integer_test(condition, "equal"):
        for key, target in (condition.operands, condition.operands[::-1]):
            if len(target.indices) == 1 and linear(target).coefficient(*target.indices) == 1:
                # A name that is stored from some start on has `key == n + start`.
                own = ir.variable(*target.indices)
                if target is not own and not any(map(linear(key).coefficient, loops)):
                    key, target = minus(key, minus(target, own)), own
            is_free = target.op == ir.VARIABLE and target.value not in (*loops, *key.indices)
            if is_free and not key.indices.isdisjoint(loops):
                return target.value, key
    return None


def scatter_keys(node: Expr) -> dict[Index, Expr]:
    """Where each term of a reduction lands. No key varies with an index that another gives."""
    keys: dict[Index, Expr] = {}
    for condition in conjuncts(node.operands[1]) if node.op == REDUCE else ():
        if (found := scatter_key(condition, node.value.loops)) and found[0] not in keys:
            target, key = found
            if key.indices.isdisjoint(keys) and all(target not in x.indices for x in keys.values()):
                keys[target] = key
    return keys


def inequality(condition: Expr) -> Linear | None:
    """What must be at least 0 for a comparison of integers to hold."""
    if not is_integer_test(condition, "less", "less_equal"):
        return None
    low, high = condition.operands
    return difference(high, low) - Linear({}, condition.op == "less")


def ragged_indices(condition: Expr) -> list[Index]:
    """The indices to which it gives a bound that cannot be turned round, as `offsets[s] <= r`.

    The loop over such an index must lie inside those over the others.
    """
    gap = inequality(condition)
    if gap is None:
        return []
    plain = [x.value for x, n in gap.terms.items() if x.op == ir.VARIABLE and abs(n) == 1]
    plain = [index for index in plain if gap.coefficient(index)]
    if not condition.indices <= set(plain):
        return plain
    return [i for i in plain if (i.start if gap.coefficient(i) > 0 else i.stop) is None]


def with_ragged_bounds(indices: Indices, conditions: Sequence[Expr]) -> Indices:
    """The indices, and those on which their ragged bounds depend."""
    for condition in conditions:
        if not condition.indices <= indices and not indices.isdisjoint(ragged_indices(condition)):
            return with_ragged_bounds(indices | condition.indices, conditions)
    return indices


def _solution(
    equation: Expr, loops: Sequence[Index], conditions: Sequence[Expr]
) -> tuple[Index, Expr] | None:
    form = difference(*equation.operands)
    candidates = [index for index in loops if abs(form.coefficient(index)) == 1]
    if scatter_key(equation, loops):
        if not equation.indices.intersection(loops) <= set(candidates):
            return None
        for condition in conditions:
            if len(condition.indices.intersection(loops)) > 1:
                ragged = ragged_indices(condition)
                candidates = [index for index in candidates if index not in ragged]
    if not candidates:
        return None
    index = candidates[0]
    return index, (form.without(ir.variable(index)) * -form.coefficient(index)).expression()


def _eliminated(
    term: Expr, loops: list[Index], conditions: list[Expr], is_early: bool
) -> tuple[Expr, list[Index], list[Expr]]:
    """Before storage is chosen it is early: nothing that might be stored is then moved."""
    equations = [x for x in conditions if is_integer_test(x, "equal")]
    for equation in sorted(equations, key=lambda x: bool(scatter_key(x, loops))):
        if not (found := _solution(equation, loops, conditions)):
            continue
        index, value = found
        rest = [term, *(x for x in conditions if x is not equation)]
        if is_early and (scatter_key(equation, loops) or _moves_reduction(rest, index)):
            continue
        term, *others = terms.substitute(rest, {index: value})
        condition = all_of([*terms.within(value, index.start, index.stop), *others])
        return _eliminated(term, [i for i in loops if i != index], conjuncts(condition), is_early)
    return term, loops, conditions


def _moves_reduction(roots: Sequence[Expr], index: Index) -> bool:
    return any(node.op == REDUCE and index in node.indices for node in ir.walk(roots))


def without_implied(conditions: Iterable[Expr], indices: Iterable[Index]) -> list[Expr]:
    """Where an index has a value, its range is not empty."""
    implied = {terms.compare("less", ir.ZERO, count) for i in indices if (count := extent(i))}
    return [condition for condition in conditions if condition not in implied]


def summed(
    term: Expr, loops: Sequence[Index], conditions: Sequence[Expr], is_early: bool = True
) -> Expr:
    term, loops, conditions = _eliminated(term, list(loops), list(conditions), is_early)
    conditions = without_implied([*_across_joins(conditions, loops), *conditions], loops)
    inside = [x for x in conditions if not x.indices.isdisjoint(loops)]
    outside = [x for x in conditions if x not in inside]
    total = reduction("sum", term, loops, inside)
    return terms.only_if(outside, total if is_early or not loops else _regrouped(total))


def _across_joins(conditions: Sequence[Expr], loops: Sequence[Index]) -> Iterator[Expr]:
    """With `dst[j] == dst[i]`, a test of dst[j] is one of dst[i], which spares the loop over j."""
    for equation in (x for x in conditions if is_integer_test(x, "equal")):
        fixed, varying = sorted(equation.operands, key=lambda x: not x.indices.isdisjoint(loops))
        if traits(fixed).reads_arrays and fixed.indices.isdisjoint(loops):
            cheap = [x for x in conditions if not traits(x).has_reduction]
            new = terms.rewrite(cheap, replacing={varying: fixed})
            moved = (new[x] for x in cheap if new[x] is not x and new[x] is not TRUE)
            yield from (x for x in moved if x.indices.isdisjoint(loops))


def _regrouped(total: Expr) -> Expr:
    """A scatter takes only the loops of its keys. Any other sum of sums becomes one."""
    if total.op != REDUCE or total.value.kind != "sum":
        return total
    term, loops, conditions = total.operands[0], total.value.loops, conjuncts(total.operands[1])
    if keys := scatter_keys(total):
        used = frozenset[Index]().union(*(key.indices for key in keys.values()))
        used = with_ragged_bounds(used, conditions)
        inner = [index for index in loops if index not in used]
        nested = [x for x in conditions if not x.indices.isdisjoint(inner)]
        if any(scatter_key(x, loops) for x in nested):
            return total
        term = reduction("sum", term, inner, nested)
        outer = [index for index in loops if index in used]
        return reduction("sum", term, outer, (x for x in conditions if x not in nested))
    if term.op == "where" and term.operands[2] is ir.ZERO and term.operands[1].op == REDUCE:
        conditions, term = [*conditions, term.operands[0]], term.operands[1]
    is_plain_sum = term.op == REDUCE and term.value.kind == "sum" and not term.value.is_ordered
    if not is_plain_sum or scatter_keys(term) or not term.indices >= total.indices | set(loops):
        return total
    term = terms.renamed(term, total.indices | set(loops))
    inner_term, condition = term.operands
    return reduction("sum", inner_term, (*loops, *term.value.loops), [*conditions, condition])


def exists(loops: Sequence[Index], conditions: Sequence[Expr], is_early: bool = True) -> Expr:
    """Whether the conditions hold at any value of the loops."""
    is_early &= any(traits(condition).has_reduction for condition in conditions)
    _, left, conditions = _eliminated(TRUE, list(loops), list(conditions), is_early)
    for index in reversed(list(left)):
        if FALSE not in conditions and (rest := _without_loop(index, conditions)) is not None:
            left.remove(index)
            conditions = conjuncts(all_of(rest))
    conditions = without_implied(conditions, left)
    inside = [x for x in conditions if not x.indices.isdisjoint(left)]
    outside = [x for x in conditions if x not in inside]
    searches = (
        reduction("any", TRUE, own, (x for x in inside if not x.indices.isdisjoint(own)))
        for own in _independent(left, inside)
    )
    return all_of([*outside, *searches])


def _independent(loops: Sequence[Index], conditions: Sequence[Expr]) -> list[list[Index]]:
    """The loops in groups, such that no condition has loops of two."""
    group_of = {index: frozenset({index}) for index in loops}
    for condition in conditions:
        joined = frozenset[Index]().union(*(group_of.get(i, ()) for i in condition.indices))
        group_of |= dict.fromkeys(joined, joined)
    return [[i for i in loops if i in group] for group in dict.fromkeys(group_of.values())]


def _without_loop(index: Index, conditions: Sequence[Expr]) -> list[Expr] | None:
    """An index has a value if none of its lower bounds passes one of its upper bounds."""
    lows, highs = [index.start], [index.stop and plus(index.stop, -1)]
    rest = []
    for condition in conditions:
        gap = inequality(condition)
        if index not in condition.indices:
            rest.append(condition)
        elif gap is None or abs(gap.coefficient(index)) != 1 or traits(condition).reads_arrays:
            return None
        else:
            sign = gap.coefficient(index)
            bound = (gap.without(ir.variable(index)) * -sign).expression()
            (lows if sign > 0 else highs).append(bound)
    for low, stop in ((low, plus(high, 1)) for low in lows if low for high in highs if high):
        is_fixed = is_static(count := minus(stop, low))
        rest.append(terms.compare("less", *((ir.ZERO, count) if is_fixed else (low, stop))))
    return rest


def count(loops: Sequence[Index], conditions: Sequence[Expr], one: Expr) -> Expr:
    """How many terms there are, in the type of `one`."""
    if conditions or not all(index.start and index.stop for index in loops):
        return reduction("sum", one, loops, conditions)
    total = ir.ONE
    for index in loops:
        assert index.start and index.stop
        length = terms.integer_call("subtract", index.stop, index.start)
        total = terms.integer_call(
            "multiply", total, terms.integer_call("maximum", length, ir.ZERO)
        )
    return total if is_integer(one) else terms.as_real(total)


def solved(node: Expr) -> Expr:
    """For `terms.rewrite`, once storage is chosen."""
    if node.op != REDUCE or node.value.is_ordered:
        return node
    term, conditions = node.operands[0], conjuncts(node.operands[1])
    if node.value.kind == "any":
        return exists(node.value.loops, conditions, is_early=False)
    if node.value.kind != "sum":
        return node
    total = summed(term, node.value.loops, conditions, is_early=False)
    return total if is_integer(node) else terms.as_real(total)
