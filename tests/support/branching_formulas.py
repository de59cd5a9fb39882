"""Seeded random formulas whose values or slopes are not finite in parts that they do not take."""

from __future__ import annotations

import functools
import random

from support.random_formulas import REDUCTIONS, Formula, Term, call, in_order

TENSORS = ("x", "y", "z")

# A term, with the conditions under which it is a number.
Partial = tuple[Term, tuple[Term, ...]]


class _Grower:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.tensors = [Term("tensor", text=name) for name in TENSORS]
        self.terms: list[Partial] = [(tensor, ()) for tensor in self.tensors]

    def recent(self) -> Partial:
        return self.rng.choice(self.terms[-2:] if self.rng.random() < 0.6 else self.terms)

    def guarded(self, term: Term, conditions: tuple[Term, ...]) -> Term:
        rng = self.rng
        if rng.random() < 0.4 and conditions:
            conditions = (functools.reduce(lambda a, b: call("and", a, b), conditions),)
        for condition in reversed(conditions):
            other = rng.choice([0.5, *(t for t, needs in self.terms if not needs)])
            plain, negated = (condition, term, other), (call("not", condition), other, term)
            term = call(rng.choice(["where", "if"]), *rng.choice([plain, negated]))
        return term

    def total(self) -> Term:
        return self.guarded(*self.recent())

    def test(self) -> Term:
        return call(">", self.rng.choice(self.tensors), self.rng.choice([0, 0.4]))

    def partial_function(self) -> Partial:
        term, needs = self.recent()
        term = call("-", term, self.rng.choice([0.1, -0.3]))
        partial = call(self.rng.choice(["log", "sqrt", "rsqrt"]), term)
        return call("tanh", partial), (*needs, call(">", term, 0))

    def arithmetic(self) -> Partial:
        (term, needs), (other, more) = self.recent(), self.recent()
        return call(self.rng.choice("+*"), term, other), tuple(dict.fromkeys(needs + more))

    def choice(self) -> Partial:
        """Nested, and such that the gradient of one tensor need not read the other."""
        a, b = self.rng.sample(self.tensors, 2)
        term = self.total() if self.rng.random() < 0.3 else a
        inner = call("where", call(">", b, 0), b, call("*", b, 2))
        return call("where", call(">", a, 0), call("+", term, inner), 0), ()

    def reduction(self) -> Partial:
        return call(self.rng.choice(REDUCTIONS), call("+", self.total(), self.tensors[0])), ()

    def extreme_of_reduction(self) -> Partial:
        x, kind = self.tensors[0], self.rng.choice(["sum", "mean"])
        inner = call(kind, call("*", call("*", x, self.rng.choice(self.tensors[1:])), self.total()))
        return call(self.rng.choice(["max", "min"]), call(self.rng.choice("-*"), x, inner)), ()

    def flat_function(self) -> Partial:
        term = call("+", self.guarded(*self.partial_function()), 0.37)
        name = self.rng.choice(["floor", "ceil", "round", "sign", "floor_divide", "copysign"])
        operands = {"floor_divide": (term, 0.71), "copysign": (2, term)}.get(name, (term,))
        factor = self.rng.choice(self.tensors)
        return call("*", call("*", factor, factor), call(name, *operands)), ()

    def clamp(self) -> Partial:
        """Around a root that is 0, with an infinite slope, at many elements."""
        term = call("+", self.total(), call("*", self.tensors[0], 1.3))
        name = self.rng.choice(["maximum", "minimum", "relu", "clip", "max", "min"])
        if name in REDUCTIONS:
            term = call("-", term, call("mean", term))
        root = call("sqrt", call("*", term, call(">", term, 0)))
        operands = {
            "maximum": (root, 0.45),
            "minimum": (-0.45, call("negative", root)),
            "relu": (call("-", root, 0.45),),
            "clip": (root, 0.45, 1.2),
            "max": (root,),
            "min": (call("negative", root),),
        }
        return call(name, *operands[name]), ()

    def overflow(self) -> Partial:
        power = call("+", call("sin", self.total()), call("*", self.test(), 2000))
        name = self.rng.choice(["exp", "expm1", "cosh", "sinh", "**"])
        large = call("**", 2, power) if name == "**" else call(name, power)
        if self.rng.random() < 0.5:
            return call("tanh", large), ()
        return call("/", self.rng.choice(self.tensors), call("+", large, 2)), ()


def branching_formulas(seed: int, count: int) -> list[Formula]:
    """Untaken branches that are nested, shared, reduced, clamped, or behind flat functions."""
    rng, formulas = random.Random(seed), []
    for index in range(count):
        grower = _Grower(rng)
        usual = [grower.partial_function, grower.arithmetic] * 2 + [grower.reduction]
        rare = [grower.extreme_of_reduction, grower.flat_function, grower.choice]
        rare += [grower.clamp, grower.overflow]
        # The last step is an output, and takes each rare kind in turn.
        for step in [*rng.choices(usual * 2 + rare, k=6), rare[index % len(rare)]]:
            grower.terms.append(step())
        outputs = tuple(grower.guarded(*pair) for pair in grower.terms[-rng.randint(1, 3) :])
        reduces = any(term.op in REDUCTIONS for term in in_order(outputs))
        narrow = (rng.choice(TENSORS[1:]),) if rng.random() < 0.25 else ()
        axis_type = "int[]" if reduces else None
        formulas.append(Formula(f"branching_{index}", TENSORS, outputs, axis_type, False, narrow))
    return formulas
