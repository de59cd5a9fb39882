"""Seeded random formulas, as trees that print as definitions. `support.reference` evaluates them.

    formulas = random_formulas(seed=1, count=20)
    ops = gs.define_ops(definitions(formulas))

Every function is kept inside its domain, so all values and slopes are finite for inputs in [-2, 2].
`RANDOM_FORMULAS=7:100` makes the tests take 100 formulas of each family from the seed 7.
"""

from __future__ import annotations

import os
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

REDUCTIONS = ("sum", "mean", "max", "min")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
INFIX = ("+", "-", "*", "/", "**", "and", "or", *COMPARISONS)


@dataclass(frozen=True, eq=False)
class Term:
    """A call, or a leaf whose `op` is "tensor", "attribute" or "number" and that has a `text`."""

    op: str
    operands: tuple[Term, ...] = ()
    text: str = ""

    @cached_property
    def per_element(self) -> bool:
        """Whether it uses a tensor outside every reduction."""
        if self.op in REDUCTIONS:
            return False
        return self.op == "tensor" or any(operand.per_element for operand in self.operands)


def call(op: str, *operands: Term | float) -> Term:
    return Term(op, tuple(x if isinstance(x, Term) else number(x) for x in operands))


def number(value: float | str) -> Term:
    return Term("number", text=str(value))


def in_order(roots: Iterable[Term]) -> list[Term]:
    """Each term once, after its operands."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for operand in term.operands:
                visit(operand)
            seen[term] = None

    for root in roots:
        visit(root)
    return list(seen)


@dataclass(frozen=True, repr=False)
class Formula:
    name: str
    tensors: tuple[str, ...]
    outputs: tuple[Term, ...]
    axis_type: str | None  # "int", "int[]", or None for an op with no such attribute
    has_keepdims: bool
    narrow: tuple[str, ...] = ()  # the tensors that are float32 whatever T is

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(term.op for term in in_order(self.outputs))

    @property
    def reduces(self) -> bool:
        return not self.ops.isdisjoint(REDUCTIONS)

    def statements(self) -> Iterator[str]:
        """A term that is used twice gets a name."""
        terms = in_order(self.outputs)
        uses = Counter([*self.outputs, *(x for term in terms for x in term.operands)])
        texts: dict[Term, str] = {}
        for index, term in enumerate(terms):
            texts[term] = _spell(term, [texts[operand] for operand in term.operands])
            if term.operands and uses[term] > 1:
                yield f"t{index} = {texts[term]}"
                texts[term] = f"t{index}"
        for index, output in enumerate(self.outputs):
            yield f"out{index} = {texts[output]}"

    def __repr__(self) -> str:
        args = [
            f"Tensor<float32> {name}" if name in self.narrow else f"Tensor {name}"
            for name in self.tensors
        ]
        args += ["float gain = 0.75", "int shift = 1", "bool flag = true"]
        if self.axis_type:
            args.append("int axis = -1" if self.axis_type == "int" else "int[] axis = None")
        if self.has_keepdims:
            args.append("bool keepdims = false")
        outputs = ", ".join(f"Tensor(out{index})" for index in range(len(self.outputs)))
        lines = [f"- op: {self.name}", f"  args: ({', '.join(args)})", f"  output: {outputs}"]
        return "\n".join([*lines, "  formula: |", *(f"    {s}" for s in self.statements()), ""])


def _spell(term: Term, operands: list[str]) -> str:
    if not operands:
        return f"({term.text})" if term.text.startswith("-") else term.text
    if term.op in INFIX:
        return f"({operands[0]} {term.op} {operands[1]})"
    if term.op == "if":
        return f"({operands[1]} if {operands[0]} else {operands[2]})"
    if term.op in ("negative", "not"):
        return f"({'-' if term.op == 'negative' else 'not '}{operands[0]})"
    return f"{term.op}({', '.join(operands)})"


def definitions(formulas: Iterable[Formula]) -> str:
    return "\n".join(map(repr, formulas))


def seed_and_count(seed: int, count: int) -> tuple[int, int]:
    """Those of the environment, or else the given ones."""
    seed_text, _, count_text = os.environ.get("RANDOM_FORMULAS", "").partition(":")
    return int(seed_text or seed), int(count_text or count)


def _positive(x: Term) -> Term:
    return call("+", call("*", x, x), 0.5)


def _inside_unit(x: Term) -> Term:
    return call("/", x, call("+", call("*", x, x), 1))


def _moderate(x: Term) -> Term:
    return x if x.op == "tensor" else call("*", _inside_unit(x), 4)


def _any(x: Term) -> Term:
    return x


# For each function, what brings each operand into its domain.
SMOOTH = {
    **dict.fromkeys(("+", "-", "*", "logaddexp"), (_any, _any)),
    **dict.fromkeys(("negative", "sin", "cos", "atan", "tanh", "erf"), (_any,)),
    **dict.fromkeys(("sigmoid", "softplus"), (_any,)),
    **dict.fromkeys(("exp", "expm1", "sinh", "cosh"), (_moderate,)),
    **dict.fromkeys(("log", "log1p", "log2", "sqrt", "rsqrt"), (_positive,)),
    **dict.fromkeys(("tan", "asin", "acos"), (_inside_unit,)),
    "/": (_any, _positive),
    "**": (_positive, _inside_unit),
    "atan2": (_any, _positive),
}
PIECEWISE = {
    **dict.fromkeys(("abs", "sign", "floor", "ceil", "round", "relu", "detach"), (_any,)),
    **dict.fromkeys(("minimum", "maximum"), (_any, _any)),
    "clip": (_any, _any, _any),
}
CHOICES = ("where", "if")


class _Grower:
    def __init__(self, rng: random.Random, tensors: tuple[str, ...]) -> None:
        self.rng = rng
        self.tensors = [Term("tensor", text=name) for name in tensors]
        self.terms = list(self.tensors)
        self.unused = list(self.tensors)

    def varying(self) -> Term:
        """A term that depends on a tensor; mostly one that nothing uses yet."""
        if self.unused and self.rng.random() < 0.75:
            return self.unused.pop(self.rng.randrange(len(self.unused)))
        return self.rng.choice(self.terms)

    def operand(self) -> Term:
        kind = self.rng.random()
        if kind < 0.15:
            return number(self.rng.choice([0, 1, 2, -1, 0.5, -1.25, 0.1, "pi", "e"]))
        if kind < 0.3:
            return Term("attribute", text=self.rng.choice(["gain", "shift"]))
        return self.varying()

    def condition(self, depth: int = 0) -> Term:
        kind = self.rng.random()
        if kind < 0.15:
            return Term("attribute", text="flag")
        if kind < 0.25 and depth < 2:
            return call("not", self.condition(depth + 1))
        if kind < 0.45 and depth < 2:
            sides = self.condition(depth + 1), self.condition(depth + 1)
            return call(self.rng.choice(["and", "or"]), *sides)
        return call(self.rng.choice(COMPARISONS), self.rng.choice(self.tensors), self.operand())

    def operands(self, count: int) -> list[Term]:
        operands = [self.varying(), *(self.operand() for _ in range(count - 1))]
        self.rng.shuffle(operands)
        return operands

    def grow(self, op: str) -> None:
        if op in REDUCTIONS:
            term = call(op, self.varying())
        elif op in CHOICES:
            term = call(op, self.condition(), *self.operands(2))
        elif op == "whole power":
            power = self.rng.choice([-3, -2, -1, 2, 3, 4, 5])
            term = call("**", (_moderate if power > 0 else _positive)(self.varying()), power)
        else:
            domains = SMOOTH.get(op) or PIECEWISE[op]
            pairs = zip(domains, self.operands(len(domains)), strict=True)
            term = call(op, *(domain(operand) for domain, operand in pairs))
        self.terms.append(term)
        self.unused.append(term)

    def outputs(self, count: int, reductions: tuple[str, ...]) -> tuple[Term, ...]:
        ends = list(self.unused)
        while len(ends) > count:
            ends.insert(0, call(self.rng.choice("+-*"), ends.pop(), ends.pop()))
        ends += self.rng.choices(self.terms, k=count - len(ends))
        return tuple(
            call(self.rng.choice(reductions), end)
            if reductions and self.rng.random() < 0.3
            else end
            for end in ends
        )


def _dealt(rng: random.Random, items: Iterable[str]) -> Iterator[str]:
    """Every item once before any comes again, so that few formulas cover them all."""
    deck = list(items)
    while True:
        rng.shuffle(deck)
        yield from deck


def random_formulas(seed: int, count: int, *, size: int = 4, smooth: bool = False) -> list[Formula]:
    """Formulas of about `size` functions; every other one has reductions.

    With `smooth` there are no kinks, steps or `detach`, so finite differences apply.
    """
    rng = random.Random(seed)
    rough = () if smooth else (*PIECEWISE, *CHOICES * 3)
    functions = _dealt(rng, (*SMOOTH, "whole power", *rough))
    kinds = REDUCTIONS[:2] if smooth else REDUCTIONS
    reductions = _dealt(rng, kinds)
    formulas = []
    for index in range(count):
        reduces = index % 2 == 1
        tensors = ("x", "y", "z")[: rng.choice([1, 2, 2, 3, 3])]
        grower = _Grower(rng, tensors)
        steps = [next(functions) for _ in range(size)]
        steps += [next(reductions) for _ in range(rng.randint(1, 3) * reduces)]
        rng.shuffle(steps)
        for op in steps:
            grower.grow(op)
        outputs = grower.outputs(rng.choice([1, 1, 2, 3]), kinds if reduces else ())
        axis_type = rng.choice(["int", "int[]", "int[]", None]) if reduces else None
        has_keepdims = reduces and rng.random() < 0.6
        formulas.append(Formula(f"random_{index}", tensors, outputs, axis_type, has_keepdims))
    return formulas
