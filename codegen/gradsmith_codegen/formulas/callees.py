"""The ops that formulas may call. Each is parsed once, before the formulas that call it."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from ..definitions.invoke import Callee, Composition, callable_names, parse_composition
from ..definitions.link import standard_ops, standard_specs
from ..definitions.spec import FormulaBody, InvokeBody, OpSpec
from ..definitions.syntax import parse_program
from ..diagnostics import DefinitionError, Report
from .draws import draws_in
from .expressions import FUNCTIONS
from .inlining import Inherited, Template, refusal
from .model import Formula
from .parse import parse_formula


class Callees:
    """Those of one package. Its own ops hide the standard ones, as they do in `invoke`."""

    def __init__(self, specs: Iterable[OpSpec], report: Report, faulty: Collection[str]) -> None:
        self._own = callable_names(specs, is_standard=False)
        self._report = report
        self.faulty = faulty  # entries whose errors are reported, so a call of one is no new error
        # These are by the identity of a spec.
        self._inherited: defaultdict[int, Inherited] = defaultdict(Inherited)
        self._parsed: dict[int, Formula | Composition | DefinitionError] = {}
        self._templates: dict[int, Template] = {}
        self._draw_counts: dict[int, int] = {}
        self._waiting: dict[int, OpSpec] = {}  # each calls the next

    @functools.cached_property
    def _standard(self) -> dict[str, Callee]:
        """With the private ones, which only standard ops see."""
        return callable_names(standard_specs(), is_standard=True)

    def _scope_of(self, caller: OpSpec) -> dict[str, Callee]:
        own = self._own.get(caller.function_names[0])
        return self._own if own and own.spec is caller else self._standard

    def find(self, name: str, caller: OpSpec) -> OpSpec | None:
        callee = self._scope_of(caller).get(name) or standard_ops().get(name)
        return callee.spec if callee else None

    def names(self) -> list[str]:
        """Of the ops that a formula is likely to mean."""
        every = {**standard_ops(), **self._own}
        return [name for name, callee in every.items() if not refusal(name, callee.spec)]

    def inherited(self, caller: OpSpec) -> Inherited:
        return self._inherited[id(caller)]

    def cycle(self, callee: OpSpec) -> list[str]:
        """The cycle that a call of it would close just now, if any."""
        if id(callee) not in self._waiting:
            return []
        start = list(self._waiting).index(id(callee))
        return [*(spec.name for spec in list(self._waiting.values())[start:]), callee.name]

    def formula(self, spec: OpSpec) -> Formula:
        """That of an op without a layout. Raises its errors."""
        formula = self._result(spec)
        assert isinstance(formula, Formula)
        return formula

    def composition(self, spec: OpSpec) -> Composition:
        composition = self._result(spec)
        assert isinstance(composition, Composition)
        return composition

    def template(self, spec: OpSpec) -> Template:
        if id(spec) not in self._templates:
            self._templates[id(spec)] = Template(spec, self.formula(spec), self.inherited(spec))
        return self._templates[id(spec)]

    def draw_count(self, name: str, caller: OpSpec) -> int:
        """How many call numbers the draws of that op take up."""
        callee = self.find(name, caller)
        if callee is None or refusal(name, callee) or id(callee) in self._waiting:
            return 0
        with contextlib.suppress(DefinitionError):  # the call will report it
            self._result(callee)
        return self._draw_counts.get(id(callee), 0)

    def _result(self, spec: OpSpec) -> Formula | Composition:
        if id(spec) not in self._parsed:
            self._parse_with_callees(spec)
        result = self._parsed[id(spec)]
        if isinstance(result, DefinitionError):
            raise DefinitionError(*result.problems)
        return result

    def _parse_with_callees(self, first: OpSpec) -> None:
        """In a loop, since a chain of calls may be longer than Python's stack."""
        stack = [(first, self._called_by(first))]
        self._waiting[id(first)] = first
        while stack:
            spec, callees = stack[-1]
            if (callee := next(callees, None)) is None:
                try:
                    self._parsed[id(spec)] = self._parse(spec)
                except DefinitionError as error:
                    self._parsed[id(spec)] = error
                del self._waiting[id(spec)], stack[-1]
            elif id(callee) not in self._parsed and id(callee) not in self._waiting:
                self._waiting[id(callee)] = callee
                stack.append((callee, self._called_by(callee)))

    def _parse(self, spec: OpSpec) -> Formula | Composition:
        if isinstance(spec.body, InvokeBody):
            counts = (self._draw_counts.get(id(callee), 0) for callee in self._called_by(spec))
            self._draw_counts[id(spec)] = max(counts, default=0)
            return parse_composition(spec, spec.body.text, self._scope_of(spec), standard_ops)
        assert isinstance(spec.body, FormulaBody)
        formula = parse_formula(spec, spec.body, self._report, self)
        draws = draws_in([*(o.expression for o in formula.outputs), *formula.authored.values()])
        self._draw_counts[id(spec)] = max((x.operands[1].value + 1 for x in draws), default=0)
        return formula

    def _called_by(self, spec: OpSpec) -> Iterator[OpSpec]:
        for name in _called_names(spec):
            callee = self.find(name, spec)
            if callee and not refusal(name, callee):
                yield callee


def _called_names(spec: OpSpec) -> list[str]:
    body = spec.body
    assert isinstance(body, FormulaBody | InvokeBody)
    texts, built_in = [body.text], FUNCTIONS if isinstance(body, FormulaBody) else ()
    declared = [value.name for value in (*spec.args, *spec.outputs)]
    if isinstance(body, FormulaBody):
        texts += [text for _, text in (*body.grads, *body.carry)]
        declared += [key.name for key, _ in body.carry]
    statements: list[ast.stmt] = []
    for text in texts:
        with contextlib.suppress(DefinitionError):  # the parser will report it
            statements += parse_program(text, declared, flat_chains=True).statements
    functions = (x.func for line in statements for x in ast.walk(line) if isinstance(x, ast.Call))
    return [x.id for x in functions if isinstance(x, ast.Name) and x.id not in built_in]
