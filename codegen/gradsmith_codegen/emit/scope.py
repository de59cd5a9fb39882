"""The variables of one generated Python function, and `invoke` expressions in their terms."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from ..definitions.invoke import Assignment, OpName
from ..definitions.spec import Value, python_name
from ..formulas.model import identifier
from ..naming import Namer
from ..plan import OpPlan
from .signatures import dtype_constant
from .text import python_literal, targets


class Scope:
    def __init__(self, op: OpPlan, reserved: Iterable[str]) -> None:
        self.op, self.spec, self.claim = op, op.spec, Namer(reserved).claim
        values = (*op.spec.args, *op.spec.outputs)
        written = [value.python_name for value in values]
        written += [target for assignment in op.assignments for target in assignment.targets]
        # By the name that an `invoke` body uses.
        self.locals = {name: self.claim(name) for name in dict.fromkeys(written)}
        # By the name of an argument or an output, or of a statistic.
        self.names = {value.name: self.locals[value.python_name] for value in values}
        self.names |= {leaf.value: self.claim(identifier(leaf)) for leaf in op.statistics}

    def variables(self, values: Iterable[Value]) -> list[str]:
        return [self.names[value.name] for value in values]

    @property
    def dtype(self) -> str:
        """T, which the first tensor that must have it gives."""
        for tensor in self.spec.tensors:
            if tensor.dtype is None and not tensor.optional:
                return f"{self.names[tensor.name]}._data.dtype"
        assert self.op.dtypes
        return dtype_constant(self.op.dtypes[0])

    def _hides(self, op: str) -> bool:
        """Whether an op of the package cannot be called by its plain name."""
        return op in self.locals.values()

    def statement(self, assignment: Assignment) -> str:
        left = targets(self.locals[target] for target in assignment.targets)
        return f"{left} = {self.expression(assignment.value)}"

    def expression(self, value: ast.expr) -> str:
        def renamed(node: Any) -> Any:
            if isinstance(node, OpName):
                name = python_name(node.id)
                module = (
                    "_std." if node.callee.is_standard else "_ops." if self._hides(name) else ""
                )
                return ast.Name(module + name)
            if isinstance(node, ast.Name):
                return ast.Name(self.locals.get(node.id, node.id))
            if isinstance(node, ast.Constant) and isinstance(node.value, str | float):
                return ast.Name(python_literal(node.value))
            if isinstance(node, ast.AST):
                return type(node)(**{field: renamed(x) for field, x in ast.iter_fields(node)})
            return list(map(renamed, node)) if isinstance(node, list) else node

        return ast.unparse(renamed(value))
