"""The portable form of an indexed formula: a function for each order, of calls on `xp`.

That is an `IndexedDomain`, whose values have an axis for each index that they vary with.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..definitions.spec import OpSpec, python_name
from ..formulas import ir
from ..formulas.authored import AUTHORED
from ..formulas.ir import Expr, Index, Role
from ..indexed import terms
from ..indexed.linear import linear
from ..indexed.model import COUNTER, NAN, READ, REDUCE, Array, Definition, Program
from ..indexed.plan import IndexedPlan, Order
from ..indexed.portable.gates import gated
from ..indexed.portable.lower import Lowering, summed_over
from ..indexed.portable.nodes import FOLD, LOOKUP, TABLE, TERMS, Whole
from ..indexed.portable.scans import RESULT, SCAN, Loop
from ..indexed.traits import arrays_in, is_integer, is_static, traits
from ..naming import MODULE_ALIASES, Namer
from .nodes import Block, in_blocks
from .portable import Function, Rules, authored_call, dtype_argument, with_constant_last
from .printer import ATOM, UNARY, Code, Printer
from .text import python_literal, python_tuple

_Lines = list[tuple[frozenset[int], str]]  # statements, each with the results that need it

_CALL = "call"
_INFIX = ir.COMPARISONS | {"add", "subtract", "multiply", "negative"}
_SUFFIXES = ("values", "gradients", "second_gradients")


def indexed_portable_form(spec: OpSpec, plan: IndexedPlan, module: Namer) -> list[Function]:
    functions = []
    for order, below, suffix in zip(plan.orders, (None, *plan.orders), _SUFFIXES, strict=False):
        namer = Namer((*MODULE_ALIASES, "xp", "wanted", "Any"))
        writer = _Writer(spec, plan, order, order.portable, namer)
        functions.append(writer.function(module.claim(f"{spec.name}_{suffix}"), below))
    return functions


@dataclass(frozen=True)
class _Call(Whole):
    """`xp.method(before, *operands, after)`"""

    method: str = ""
    before: str = ""
    after: str = ""
    index: Index | None = None  # keeps two indices with the same bounds apart


def _call(method: str, *operands: Expr, before: str = "", after: str = "") -> Expr:
    return ir.apply(_CALL, _Call(ir.REAL, method=method, before=before, after=after), operands)


def _identifier(name: str) -> str:
    stem = re.sub(r"\W+", "_", name).strip("_")
    return python_name(stem if stem.isidentifier() else f"i{stem}")


class _Writer:
    """Writes one function."""

    def __init__(
        self, spec: OpSpec, plan: IndexedPlan, order: Order, program: Program, namer: Namer
    ) -> None:
        self._spec, self._plan, self._order, self._program = spec, plan, order, program
        self._namer = namer
        self._lower = Lowering(self._program)
        self._authors_names = plan.formula.names
        self._gated: list[dict[Expr, Expr]] = []
        self._batches: dict[Index, int] = {}
        self._ranges: dict[Index, Expr] = {}
        self._printed: dict[Expr, Expr] = {}
        self._loops: dict[Loop, str] = {}

    def function(self, name: str, below: Order | None) -> Function:
        order, claim = self._order, self._namer.claim
        arrays = {array: claim(_identifier(array.name)) for array in self._program.inputs}
        known = {x: claim(_attribute_name(x)) for x in order.attributes}
        parameters = ["xp", *(["wanted"] if below else []), *arrays.values(), *known.values()]
        function = Function(name, parameters)
        known = {node: text for node, text in known.items() if node.op != ir.CONSTANT}
        function.conversions = [
            f"{text} = {text} or {'False' if node.is_condition else 0}"
            for node, text in known.items()
            if node.op == ir.ATTRIBUTE and node.role is Role.ARGUMENT and self._is_optional(node)
        ]
        if time := self._plan.formula.time:
            given = ", ".join(known[x] for x in time.attributes)
            function.conversions.append(f"xp = xp.along({given})")
            function.conversions += [f"{x} = xp.by_steps({x})" for x in arrays.values()]
        if _finds_extremes(self._program):
            function.conversions.append("xp.round_alike()")
        self._known, self._arrays, self._rules = known, arrays, function.rules
        self._steps = function.steps
        if below is None:
            self._write_values(function)
        else:
            self._write_gradients(function, below)
        return function

    def _print(self, roots: Mapping[int, Expr]) -> tuple[_Lines, dict[int, str]]:
        roots = {key: self._with_ranges(root) for key, root in roots.items()}
        for node in ir.walk(roots.values()):
            if node.op == SCAN and node.value.loop not in self._loops:
                self._loops[node.value.loop] = self._loop(node.value.loop, node.value.taken)
        names = self._names()
        printer = _Printer(
            self._namer, names, [*roots.values()], self._arrays, self._rules, self._loops
        )
        statements, codes = printer.print(roots, self._known)
        lines = [
            (x.serves, x.text if _is_call(x.node, "check") else f"{x.name} = {x.text}")
            for x in statements
        ]
        return lines, {key: code.text for key, code in codes.items()}

    def _loop(self, loop: Loop, taken: Sequence[Array]) -> str:
        """Writes the function of its step. Gives the first arguments of `xp.scan`."""
        claim, stem = self._namer.claim, _identifier(loop.arrays[0].name)
        writer = _Writer(self._spec, self._plan, self._order, loop.step, self._namer)
        own = {x: claim(_identifier(x.name)) for x in (*loop.recent, *taken)}
        step = claim(_identifier(loop.counter.value.name))
        function = Function(claim(f"{stem}_step"), [step, *own.values()])
        writer._known, writer._arrays = {**self._known, loop.counter: step}, {**self._arrays, **own}
        writer._rules, writer._steps = self._rules, function.steps
        rows = [writer._result("row", "", x, writer._value_of(x)) for x in loop.step.outputs]
        lines, texts = writer._print(dict(enumerate(rows)))
        function.blocks, function.results = [_block("", lines)], [*texts.values()]
        self._steps.append(function)

        def shape(array: Array) -> str:
            return python_tuple(self._length(length) for length in array.shape)

        states = [
            f"xp.state({shape(x)}, {self._length(recent.shape[0])}{dtype_argument(x.type.dtype)})"
            for x, recent in zip(loop.arrays, loop.recent, strict=True)
        ]
        return f"{function.name}, {loop.axis}, {loop.is_reversed}, [{', '.join(states)}]"

    def _length(self, length: Expr) -> str:
        operands = [Code(self._length(x), 0 if x.operands else ATOM) for x in length.operands]
        printer = _Printer(self._namer, {}, [], {}, {}, {})
        return self._known.get(length) or printer.operation(length, operands).text

    def _is_optional(self, attribute: Expr) -> bool:
        return any(arg.name == attribute.value and arg.optional for arg in self._spec.attributes)

    def _definition(self, output: Array) -> Definition:
        return next(x for x in self._program.definitions if x.array == output)

    def _write_values(self, function: Function) -> None:
        checks: dict[Expr, list[Expr]] = {terms.TRUE: []}
        for check in self._program.checks:
            message = python_literal(f"{self._spec.name}: {check.message}")
            call = _call("check", *self._lower.check(check), before=message)
            # A costly one runs only if lengths and attributes allow it to fail.
            static = filter(is_static, terms.conjuncts(check.condition))
            test = terms.all_of(static if traits(check.condition).has_reduction else ())
            checks.setdefault(test, []).append(call)
        outputs = self._program.outputs
        results = [self._result("output", "", x, self._value_of(x)) for x in outputs]
        lines, texts = self._print(dict(enumerate([*checks.pop(terms.TRUE), *results])))
        function.results = list(texts.values())[-len(results) :]
        for test, calls in checks.items():
            before, condition = self._print({0: self._lower(test)})
            inside, _ = self._print(dict(enumerate(calls)))
            function.blocks += [_block("", before), _block(condition[0], inside)]
        function.blocks.append(_block("", lines))

    def _write_gradients(self, function: Function, below: Order) -> None:
        tensors, roots, grads = below.portable.inputs, {}, {}
        for output, tensor in self._order.gradient_of.items():
            k = tensors.index(tensor)
            self._batches[batch := Index(f"{tensor.name}@batch")] = k
            value = summed_over(batch, self._value_of(output))
            roots[k] = self._result("gradient", str(k), output, value)
            grads[k] = self._namer.claim(_identifier(output.name))
        lines, texts = self._print(roots)
        lines += [(frozenset({k}), f"{grads[k]} = {texts[k]}") for k in roots]
        # Even a lone gradient is tested, since what it reads may not have been saved.
        tests = {k: f"wanted[{k}]" for k in roots} | {-1: ""}
        function.blocks, function.guarded = in_blocks(lines, tests), list(grads.values())
        function.results = [grads.get(k, "None") for k in range(len(tensors))]

    def _value_of(self, output: Array) -> Expr:
        definition = self._definition(output)
        is_read = output in arrays_in(self._program.values)
        at = terms.variables(definition.indices)
        return self._lower(terms.read(output, at) if is_read else definition.value)

    def _result(self, method: str, before: str, output: Array, value: Expr) -> Expr:
        # Each has its own gates: another's conditions may read tensors that were not saved.
        self._gated.append(gated(value))
        indices = terms.variables(self._definition(output).indices)
        dtype = dtype_argument(output.type.dtype).replace(", ", "dtype=")
        return _call(method, self._gated[-1][value], *indices, before=before, after=dtype)

    def _with_ranges(self, root: Expr) -> Expr:
        """Each index becomes a call, which is printed once and after what its bounds need."""
        for node in ir.walk([root], stop_at=self._printed):
            if node.op == ir.VARIABLE:
                self._printed[node] = self._range(node.value)
            elif node not in self._printed:
                operands = [self._printed[operand] for operand in node.operands]
                self._printed[node] = ir.with_operands(node, operands) if operands else node
        return self._printed[root]

    def _range(self, index: Index) -> Expr:
        if index.start and index.stop:
            ends = [index.stop] if index.start is ir.ZERO else [index.start, index.stop]
            operator = _Call(ir.INTEGER, method="range", index=index)
            node = ir.apply(_CALL, operator, [self._with_ranges(self._lower(x)) for x in ends])
        else:
            node = _call("batch", before=str(self._batches[index]))
        return self._ranges.setdefault(index, node)

    def _names(self) -> dict[Expr, str]:
        names = ir.moved(self._authors_names, self._lower.done)
        names |= {table: array.name for array, table in self._lower.tables.items()}
        for gates in self._gated:
            names |= ir.moved(names, gates)
        names = ir.moved(names, self._printed) | {x: i.name for i, x in self._ranges.items()}
        return {node: _identifier(name) for node, name in names.items()}


def _finds_extremes(program: Program) -> bool:
    """Whether it tests computed reals for equality with an extreme, or with what may store one."""
    nodes = ir.walk(definition.value for definition in program.definitions)
    tests = [x for x in nodes if x.op == "equal" and x.operands[0].type.kind == "real"]
    has_extreme = any(x.op == REDUCE and x.value.kind in ("max", "min") for x in nodes)
    return has_extreme and any(all(x.operands for x in test.operands) for test in tests)


def _block(condition: str, lines: _Lines) -> Block:
    return Block(condition, [text for _, text in lines])


def _attribute_name(node: Expr) -> str:
    if node.op == ir.GIVEN:
        return _identifier(f"has_{node.value}")
    return _identifier(node.value) if node.op == ir.ATTRIBUTE else "length"


def _is_call(node: Expr, *methods: str) -> bool:
    return node.op == _CALL and node.value.method in methods


class _Printer(Printer):
    def __init__(
        self,
        namer: Namer,
        names: Mapping[Expr, str],
        roots: Sequence[Expr],
        arrays: Mapping[Array, str],
        rules: Rules,
        loops: Mapping[Loop, str],
    ) -> None:
        super().__init__(namer, names)
        self._arrays, self._rules, self._loops = arrays, rules, loops
        # These may be compared with their own extreme, so they must round the same way each time.
        self._compared: set[Expr] = set()
        reduced: set[Expr] = set()
        for node in ir.walk(roots):
            if node.op == FOLD or not reduced.isdisjoint(node.operands):
                reduced.add(node)
            if node.op in ir.COMPARISONS and node in reduced:
                if all(operand.operands for operand in node.operands):
                    self._compared.update(node.operands)
            elif node.op == FOLD and node.value.kind in ("max", "min"):
                self._compared.add(node.operands[0])

    def must_name(self, node: Expr) -> bool:
        return _is_call(node, "range", "check") or node.op in (TABLE, SCAN)

    def fresh_name(self, node: Expr) -> str:
        if node.op == FOLD and node not in self._names:
            return self._namer.numbered(node.value.kind)
        return super().fresh_name(node)

    def operation(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op == ir.CONSTANT:
            text = python_literal(node.value)
            return Code(text, UNARY if text.startswith("-") else ATOM)
        # Python's own integers would not wrap.
        may_wrap = node.op == "multiply" and is_integer(node) and node in linear(node).terms
        if node.op in _INFIX and not (may_wrap and not any(map(_is_varying, node.operands))):
            code = with_constant_last(node, operands)
        else:
            code = Code(self._call(node, [operand.text for operand in operands]))
        is_computed = node.type.kind == "real" and node.op not in (READ, LOOKUP)
        is_compared = is_computed and node in self._compared
        return Code(f"xp.materialize({code.text})") if is_compared else code

    def _call(self, node: Expr, texts: list[str]) -> str:
        operator, function = node.value, f"xp.{node.op}"
        if node.op == AUTHORED:
            return authored_call(node, texts, self._rules, self._namer)
        if node.op == RESULT:
            return f"{texts[0]}[{operator.position}]"
        if node.op == SCAN:
            texts = [self._loops[operator.loop], *texts]
        elif node.op == _CALL:
            function, texts = f"xp.{operator.method}", [operator.before, *texts, operator.after]
        elif node.op == FOLD:
            function = f"{texts.pop()}.{operator.kind}"
        elif node.op == TERMS:
            texts = _terms_arguments(node, texts)
        elif node.op in (READ, LOOKUP):
            array = [self._arrays[operator.array]] if node.op == READ else []
            fill = "" if operator.fill is NAN else f"fill={python_literal(operator.fill.value)}"
            function, texts = "xp.read", [*array, *texts, fill]
        text = f"{function}({', '.join(filter(None, texts))})"
        is_optional = node.op == READ and operator.array.optional and node.type.kind == "real"
        return f"xp.real({text})" if is_optional else text


def _is_varying(node: Expr) -> bool:
    return any(x.op in (_CALL, READ, COUNTER) for x in ir.walk([node]))


def _terms_arguments(node: Expr, texts: list[str]) -> list[str]:
    loops, count = len(node.value.loops), len(node.value.targets)
    targets, places = texts[loops : loops + count], texts[loops + count : loops + 2 * count]
    conditions = texts[loops + 2 * count :]
    return [
        *texts[:loops],
        f"where=[{', '.join(conditions)}]" if conditions else "",
        f"at=[{', '.join(map(python_tuple, zip(targets, places, strict=True)))}]" if count else "",
        "is_ordered=True" if node.value.is_ordered else "",
    ]
