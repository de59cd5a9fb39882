"""Shows that one condition on integers follows from others."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from ..formulas import ir
from ..formulas.ir import Expr, Index
from . import bounds, terms
from .linear import Linear, difference, linear
from .solving import inequality
from .terms import FALSE, TRUE, conjuncts, disjuncts

ONE = Linear({}, 1)


def facts_of(conditions: Iterable[Expr], indices: Iterable[Index] = ()) -> list[Linear]:
    """Integers that are at least 0 where the conditions hold and the indices have values."""
    facts = [linear(count) - ONE for index in indices if (count := bounds.extent(index))]
    for condition in conditions:
        if gap := inequality(condition):
            facts.append(gap)
        elif terms.is_integer_test(condition, "equal"):
            facts += [difference(*condition.operands), difference(*condition.operands[::-1])]
        elif terms.is_integer_test(condition, "not_equal"):
            gaps = difference(*condition.operands), difference(*condition.operands[::-1])
            facts += [gap - ONE for gap in gaps if _is_natural(gap)]
    return facts


def _is_natural(form: Linear) -> bool:
    return bounds.is_at_most(ir.ZERO, form.expression())


def follows(goal: Linear, facts: Sequence[Linear]) -> bool:
    """Whether the goal is at least 0, by at most two of the facts."""
    pairs = itertools.combinations([Linear({}), Linear({}), *facts], 2)
    return any(_is_natural(goal - a - b) for a, b in pairs)


def holds(condition: Expr, facts: Sequence[Linear]) -> bool:
    if condition.op == "logical_and":
        return all(holds(part, facts) for part in conjuncts(condition))
    if condition.op == "logical_or":
        # If a way that has one test left does not apply, the opposite of that test is a fact.
        ways = [[x for x in conjuncts(way) if not holds(x, facts)] for way in disjuncts(condition)]
        for k, way in enumerate(ways):
            others = (terms.negated(x[0]) for j, x in enumerate(ways) if j != k and len(x) == 1)
            known = [*facts, *facts_of(others)]
            if all(holds(test, known) for test in way):
                return True
        return False
    if terms.is_integer_test(condition, "not_equal"):
        gap = difference(*condition.operands)
        return follows(gap - ONE, facts) or follows(gap * -1 - ONE, facts)
    goals = [] if condition is FALSE else facts_of([condition])
    return condition is TRUE or (bool(goals) and all(follows(goal, facts) for goal in goals))
