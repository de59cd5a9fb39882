"""Expressions as straight-line code. A subclass writes the operations of one language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr
from ..formulas.primitives import PRIMITIVES, noun_for
from ..naming import Namer

_LONGEST_INLINE = 56
_COMPARING, _ADDING, _MULTIPLYING, UNARY, ATOM = range(5)
_BINDING = {"+": _ADDING, "-": _ADDING, "*": _MULTIPLYING, "/": _MULTIPLYING}
_PLAIN_ARITHMETIC = ("add", "subtract", "multiply", "negative")


class Code(NamedTuple):
    text: str
    binding: int = ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


@dataclass(frozen=True)
class Statement:
    name: str
    text: str
    node: Expr
    serves: frozenset[int]  # the keys of the results that need it


class Printer:
    def __init__(self, namer: Namer, names: Mapping[Expr, str]) -> None:
        self._namer, self._names = namer, names
        # Plain numbers: constants, attributes, and their sums and products. They stay in double
        # precision until they meet a tensor, so that `1 - beta` keeps its digits in float32.
        self.plain: set[Expr] = set()

    def operation(self, node: Expr, operands: Sequence[Code]) -> Code:
        raise NotImplementedError

    def must_name(self, node: Expr) -> bool:
        return False

    def print(
        self, results: Mapping[int, Expr], known: Mapping[Expr, str]
    ) -> tuple[list[Statement], dict[int, Code]]:
        order = ir.walk(results.values(), stop_at=known)
        uses = Counter(results.values())
        serves = dict.fromkeys(order, frozenset[int]())
        for key, node in results.items():
            serves[node] |= {key}
        for node in reversed(order):
            for operand in () if node in known else node.operands:
                uses[operand] += 1
                serves[operand] |= serves[node]
        codes: dict[Expr, Code] = {}
        statements = []
        for node in order:
            if self._is_plain(node):
                self.plain.add(node)
            if node in known:
                codes[node] = Code(known[node])
                continue
            code = codes[node] = self.operation(node, [codes[operand] for operand in node.operands])
            is_inner = uses[node] > 1 or node not in results.values()
            is_named = node in self._names or len(code.text) > _LONGEST_INLINE
            if node.operands and (
                uses[node] > 1 or (is_inner and is_named) or self.must_name(node)
            ):
                name = self.fresh_name(node)
                statements.append(Statement(name, code.text, node, serves[node]))
                codes[node] = Code(name)
        return statements, {key: codes[node] for key, node in results.items()}

    def _is_plain(self, node: Expr) -> bool:
        if node.reads_tensors or node.indices or node.is_condition:
            return False
        return not node.operands or (
            node.op in _PLAIN_ARITHMETIC and self.plain.issuperset(node.operands)
        )

    def fresh_name(self, node: Expr) -> str:
        if node in self._names:
            return self._namer.claim(self._names[node])
        return self._namer.numbered(noun_for(node))


def with_operator(node: Expr, operands: Sequence[Code]) -> Code:
    symbol = PRIMITIVES[node.op].symbol
    if len(operands) == 1:
        return Code(f"{symbol}{operands[0].at_least(ATOM)}", UNARY)
    binding = _BINDING.get(symbol, _COMPARING)
    left, right = operands[0].at_least(max(binding, _ADDING)), operands[1].at_least(binding + 1)
    return Code(f"{left} {symbol} {right}", binding)
