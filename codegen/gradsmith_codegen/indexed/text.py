"""A program, written in the language of indexed formulas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..formulas import ir
from ..formulas.authored import plain_value
from ..formulas.draws import DRAWS
from ..formulas.ir import Expr, Index
from ..formulas.primitives import noun_for, primitive_of
from ..naming import Namer
from . import terms
from .model import READ, REDUCE, SORT, Array, Program
from .ranges import narrowed, nesting
from .storage import rewritten
from .terms import conjuncts
from .traits import BINDERS, is_integer

_LONGEST_INLINE = 60
_CHOICE, _OR, _AND, _NOT, _COMPARING, _BITS, _ADDING, _MULTIPLYING, _UNARY, _ATOM = range(10)
_BINDINGS = {"or": _OR, "and": _AND, "+": _ADDING, "-": _ADDING}
_BINDINGS |= dict.fromkeys(("*", "/", "//", "%"), _MULTIPLYING)
_SYMBOLS = {"logical_and": "and", "logical_or": "or", "floor_divide": "//", "remainder": "%"}

_Scope = Mapping[Index, str]
_Code = tuple[str, int]  # with how tightly it binds


def program_lines(program: Program, labels: Mapping[Expr, str]) -> list[str]:
    program = rewritten(program, plain_value)
    writer = _Writer(program, labels)
    for definition in program.definitions:
        writer.define(definition.array.name, definition.indices, definition.value)
    return writer.lines


def shape_text(array: Array) -> str:
    writer = _Writer(Program((), (), ()), {})
    return f"({', '.join(writer.text(length, {}) for length in array.shape)})"


class _Writer:
    """A value that is long and read twice, or that the author named, gets a line of its own."""

    def __init__(self, program: Program, labels: Mapping[Expr, str]) -> None:
        nodes = ir.walk(program.values)
        leaves = (x.value for x in nodes if x.op == ir.ATTRIBUTE)
        self._taken = {*leaves, *(array.name for array in program.arrays)}
        binders = (node for node in nodes if node.op in BINDERS)
        indices = [i for node in binders for i in terms.loops_of(node)]
        indices += [i for definition in program.definitions for i in definition.indices]
        self._namer = Namer([*self._taken, *(_stem(index) for index in indices)])
        self._readers = Counter(operand for node in nodes for operand in node.operands)
        self._labels = labels
        self._named: dict[Expr, tuple[str, list[Index]]] = {}
        self.lines: list[str] = []

    def define(self, name: str, indices: Sequence[Index], value: Expr) -> None:
        scope = self.scope(indices)
        text = self._written(value, scope)[0]
        self.lines.append(f"{_element(name, scope.values())} = {text}")

    def scope(self, indices: Iterable[Index], outer: _Scope | None = None) -> dict[Index, str]:
        scope = dict(outer or {})
        for index in indices:
            scope.pop(index, None)
            stem, taken = _stem(index), {*self._taken, *scope.values()}
            names = (stem if n == 1 else f"{stem}{n}" for n in range(1, len(taken) + 3))
            scope[index] = next(name for name in names if name not in taken)
        return scope

    def text(self, node: Expr, scope: _Scope, binding: int = _CHOICE) -> str:
        text, own = self._code(node, scope)
        return text if own >= binding else f"({text})"

    def _code(self, node: Expr, scope: _Scope) -> _Code:
        if node not in self._named:
            indices = [index for index in scope if index in node.indices]
            code = self._written(node, scope)
            is_long = len(code[0]) > _LONGEST_INLINE // (3 if self._readers[node] > 1 else 1)
            is_worth = node in self._labels or (is_long and not is_integer(node))
            if (
                not is_worth
                or node.op in (READ, "logical_and")
                or terms.is_integer_test(node, "equal")
            ):
                return code
            noun = node.value.kind if node.op == REDUCE else noun_for(node)
            label = self._labels.get(node)
            name = self._namer.claim(label) if label else self._namer.numbered(noun)
            self.define(name, indices, node)
            self._named[node] = name, indices
        name, indices = self._named[node]
        return _element(name, (scope[index] for index in indices)), _ATOM

    def _written(self, node: Expr, scope: _Scope) -> _Code:
        if not node.operands and node.op != READ:
            text = _leaf(node, scope)
            return text, _UNARY if text.startswith("-") else _ATOM
        if node.op in BINDERS:
            return self._generator(node, scope), _ATOM
        if node.op == "where":
            test, a, b = (self.text(operand, scope, _OR) for operand in node.operands)
            return f"{a} if {test} else {b}", _CHOICE
        if node.op == "real":
            value = node.operands[0]
            return (
                f"{value}.0" if value.op == ir.CONSTANT else f"float({self.text(value, scope)})"
            ), _UNARY
        if node.op == "logical_not":
            return f"not {self.text(node.operands[0], scope, _NOT)}", _NOT
        if node.op == "negative":
            return f"-{self.text(node.operands[0], scope, _ATOM)}", _UNARY
        if node.op == "pow":
            return "**".join(self.text(x, scope, _ATOM) for x in node.operands), _UNARY
        if symbol := _SYMBOLS.get(node.op) or primitive_of(node).symbol:
            binding = _BINDINGS.get(symbol, _COMPARING if node.is_condition else _BITS)
            left = self.text(node.operands[0], scope, binding + (binding in (_COMPARING, _BITS)))
            return f"{left} {symbol} {self.text(node.operands[1], scope, binding + 1)}", binding
        operands = [self.text(operand, scope) for operand in node.operands]
        if node.op in DRAWS:
            del operands[2]  # the position goes without saying
        if node.op == READ:
            return self._read(node, operands, scope)
        return f"{node.op}({', '.join(operands)})", _ATOM

    def _read(self, node: Expr, subscripts: list[str], scope: _Scope) -> _Code:
        """A constant that pads the array is written out, so the text needs no `pad`."""
        array, fill = node.value.array, node.value.fill
        pairs = zip(node.operands, array.shape, strict=True)
        inside = terms.all_of(x for pair in pairs for x in terms.within(pair[0], ir.ZERO, pair[1]))
        if fill is None or fill.value != fill.value or inside is terms.TRUE:
            return _element(array.name, subscripts), _ATOM
        test = self.text(inside, scope, _OR)
        return f"{_element(array.name, subscripts)} if {test} else {_leaf(fill, scope)}", _CHOICE

    def _generator(self, node: Expr, scope: _Scope) -> str:
        term, conditions = node.operands[0], conjuncts(node.operands[1])
        clauses, inner, fixed = [], dict(scope), node.indices
        for index in nesting(terms.loops_of(node), conditions):
            span, settled = narrowed(index, conditions, fixed, {})
            assert span
            ends = [self.text(end, inner) for end in (span[1:] if span.start is ir.ZERO else span)]
            inner, fixed = self.scope([index], inner), fixed | {index}
            clauses.append(f"for {inner[index]} in range({', '.join(ends)})")
            conditions = [condition for condition in conditions if condition not in settled]
        if conditions:
            clauses.append(f"if {self.text(terms.all_of(conditions), inner, _OR)}")
        generator = " ".join([self.text(term, inner, _OR), *clauses])
        if node.op == SORT:
            return f"argsort({generator})[{self.text(node.operands[2], scope)}]"
        return f"{node.value.kind}({generator})"


def _stem(index: Index) -> str:
    return index.name.rstrip("_") or "i"


def _element(name: str, subscripts: Iterable[str]) -> str:
    listed = ", ".join(subscripts)
    return f"{name}[{listed}]" if listed else name


def _leaf(node: Expr, scope: _Scope) -> str:
    if node.op == ir.VARIABLE:
        return scope[node.value]
    if node.op == ir.GIVEN:
        return f"({node.value} is not None)"
    return "(inf - inf)" if node.value != node.value else str(node.value)
