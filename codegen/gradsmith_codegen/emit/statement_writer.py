"""The statements of the loop IR that C and CUDA print alike. A subclass adds the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..indexed.linear import plus
from ..indexed.terms import conjuncts
from ..loops import statements as loops
from ..loops.kernels import reads_of
from ..loops.tiles import offset_of
from .c_values import SCALAR, TILES, Block, Values


class StatementWriter:
    def __init__(self, values: Values) -> None:
        self.values = values
        self._totals: dict[loops.Reduce | loops.Contract, str] = {}
        self._is_stepping = False

    def _start(self, stage: loops.Stage) -> None:
        values = self.values
        if any(isinstance(x, loops.Step) for x in loops.flattened(stage.body)):
            values.changing = {
                *stage.writes,
                *(x for x in reads_of(stage) if x.role is Role.STORED),
            }
        values.labels = {values.lowered(node): name for node, name in stage.labels.items()}

    def _open_outermost_step(self, name: str, is_nested: bool) -> None:
        pass

    def _test(self, condition: Expr) -> str:
        return self.values.text(condition, SCALAR)

    def _variable(self, index: Index) -> str:
        name = self.values.namer.claim(index.name.rstrip("_") or "i")
        self.values.bind(ir.variable(index), SCALAR, name)
        return name

    @contextmanager
    def _block(self) -> Iterator[Block]:
        """The caller adds its lines afterwards, so that they follow what was hoisted out of it."""
        outer = self.values.blocks[-1]
        self.values.blocks.append(block := Block(vector=outer.vector, count=outer.count))
        yield block
        self.values.blocks.pop()

    def _braced(self, head: str, block: Block, otherwise: Block | None = None) -> None:
        lines = [f"{head} {{", *(f"    {line}" for line in block.lines)]
        if otherwise and otherwise.lines:
            lines += ["} else {", *(f"    {line}" for line in otherwise.lines)]
        self.values.blocks[-1].lines += [*lines, "}"]

    def _statements(self, statements: Sequence[loops.Statement]) -> None:
        for statement in statements:
            getattr(self, f"_{type(statement).__name__.lower()}")(statement)

    def _steps(self, steps: loops.Steps) -> None:
        values, is_outermost = self.values, not self._is_stepping
        start, stop = (values.text(x, SCALAR) for x in steps.span)
        last = values.text(plus(steps.span.stop, -1), SCALAR) if steps.is_reversed else ""
        with self._block() as block:
            name = values.namer.claim(steps.counter.value.name.rstrip("_") or "t")
            values.bind(steps.counter, SCALAR, name)
            if is_outermost:
                self._open_outermost_step(name, any(isinstance(x, loops.Steps) for x in steps.body))
            self._is_stepping = True
            self._statements(steps.body)
            self._is_stepping = not is_outermost
        if steps.is_reversed:
            self._braced(f"for (int64_t {name} = {last}; {name} >= {start}; {name}--)", block)
        else:
            self._braced(f"for (int64_t {name} = {start}; {name} < {stop}; {name}++)", block)

    def _step(self, step: loops.Step) -> None:
        values = self.values
        tests = [values.pointer(step.arrays[0])] if step.is_optional else []
        tests += [values.text(x, SCALAR) for x in conjuncts(step.condition)]
        with self._block() as block:
            block.binds.add(TILES)
            self._statements(step.body)
        self._braced(
            f"if ({' && '.join(tests)})"
            if tests
            else f"/* {', '.join(x.name for x in step.arrays)} */",
            block,
        )

    def _branch(self, branch: loops.Branch) -> None:
        test = self._test(branch.condition)
        around = self.values.blocks[-1].binds
        with self._block() as taken:
            taken.binds |= around  # so what only this side needs is computed only here
            self._statements(branch.body)
        with self._block() as otherwise:
            otherwise.binds |= around
            self._statements(branch.otherwise)
        self._braced(f"if ({test})", taken, otherwise)

    def _guard(self, guard: loops.Guard) -> None:
        values, form = self.values, self.values.form_of(guard.result)
        test, name = self._test(guard.condition), values.namer.numbered("branch")
        values.line(f"{form} {name} = {'0' if form == SCALAR else '{0}'};")
        with self._block() as block:
            self._statements(guard.body)
            values.line(f"{name} = {values.text(guard.value, form)};")
        self._braced(f"if ({test})", block)
        values.bind(guard.result, form, name)

    def _element(self, place: Expr) -> str:
        offset = self.values.text(offset_of(self.values.lowered(place)), SCALAR)
        return f"{self.values.pointer(place.value.array)}[{offset}]"

    def _address(self, place: Expr) -> str:
        if place.op != "where":
            return f"&{self._element(place)}"
        test, a, b = place.operands
        return f"{self.values.text(test, SCALAR)} ? {self._address(a)} : {self._address(b)}"
