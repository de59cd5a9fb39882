"""What `torch.py` and `jax.py` show of each op."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..definitions.invoke import OpName
from ..definitions.spec import REQUIRES_GRAD, KernelBody, Kind, Value, python_name
from ..formulas.primitives import PRIMITIVES
from ..plan import OpPlan
from .functions import FunctionView
from .signatures import conversions
from .text import python_literal, python_tuple

# Properties that mean something else, or nothing, on another framework's tensors.
_PROPERTY_FUNCTIONS = {"size": "size", "dtype": "dtype_of", "T": "transposed"}
# The standard op that each operator stands for.
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Invert: "invert",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}


class FrameworkFunction(FunctionView):
    def __init__(self, view: FunctionView, is_native: bool) -> None:
        """A native op is handed to the framework's function of that meaning."""
        super().__init__(view.op, view.node, view.portable)
        spec, op = view.spec, view.op
        self.is_native = is_native
        self.has_rule = not is_native and (op.composition is None or op.link is not None)
        self.parameters = [text.replace("_rt.Scalar", "Any") for text in view.parameters]
        # A native op gets its indices and widths as given: a tracer would hide their values.
        self.converted = [arg for arg in spec.args if not (is_native and arg.dtype)]
        self.body = self.claim("body")
        self._tensors = {tensor.python_name for tensor in spec.tensors}  # and what may hold one
        for assignment in op.assignments:
            if _may_be_tensor(assignment.value, self._tensors):
                self._tensors.update(assignment.targets)

    def conversions(self, args: Sequence[Value]) -> list[str]:
        op = self.op
        promote = "promote_for_kernel" if op.is_compiled and not self.is_native else "promote"
        return conversions(op.spec.label, args, op.dtypes, self.names, op.compares, promote)

    @property
    def native_arguments(self) -> list[str]:
        return self.variables(arg for arg in self.spec.args if arg.name != REQUIRES_GRAD)

    @property
    def rule_arguments(self) -> list[str]:
        tensors, attributes = (
            self.variables(self.spec.tensors),
            self.variables(self.spec.attributes),
        )
        if self.lengths:
            tensors += self.lengths.position
            attributes += self.lengths.variables.values()
        return [python_tuple(tensors), *([python_tuple(attributes)] if attributes else [])]

    @property
    def invoking(self) -> str:
        """The context of an `invoke` body, which is told of every dtype that the body is given."""
        given = self.variables(a for a in self.spec.args if a.is_tensor or a.kind is Kind.DTYPE)
        nodes = (node for assignment in self.op.assignments for node in ast.walk(assignment.value))
        if any(isinstance(node, ast.Constant) and node.value == "float64" for node in nodes):
            given.append("_rt.FLOAT64")
        return f"_rt.invoking({', '.join(given)})"

    def _hides(self, op: str) -> bool:
        return op == self.body or super()._hides(op)

    def expression(self, value: ast.expr) -> str:
        return super().expression(_for_frameworks(value, self._tensors))


def _runtime(name: str) -> ast.expr:
    return ast.Name(f"_rt.{name}")


def _is_shape(node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return _is_shape(node.value)
    return isinstance(node, ast.Attribute) and node.attr == "shape"


def _may_be_tensor(node: ast.AST, tensors: Collection[str]) -> bool:
    match node:
        case ast.Call():
            return True
        case ast.Name(name):
            return name in tensors
        case ast.Attribute(attr="shape" | "dtype" | "ndim" | "size"):
            return False
    return any(_may_be_tensor(child, tensors) for child in ast.iter_child_nodes(node))


def _for_frameworks(node: Any, tensors: Collection[str]) -> Any:
    """A copy of an expression that means the same in every framework."""

    def call(function: str, *operands: ast.expr) -> ast.expr:
        return ast.Call(_runtime(function), [_for_frameworks(x, tensors) for x in operands], [])

    def is_on_tensors(op: ast.AST) -> bool:
        return type(op) in _OPERATORS and _may_be_tensor(node, tensors)

    match node:
        case OpName():
            return node
        case ast.Call(ast.Attribute(operand, "detach")):
            return call("detach", operand)
        case ast.Attribute(operand, name) if name in _PROPERTY_FUNCTIONS:
            return call(_PROPERTY_FUNCTIONS[name], operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if is_on_tensors(op):
            return call(f"operators.{_OPERATORS[type(op)]}", left, right)
        case ast.UnaryOp(op, operand) if is_on_tensors(op):
            return call(f"operators.{_OPERATORS[type(op)]}", operand)
        case ast.Subscript(operand, key) if not _is_shape(operand):
            literal = ast.Subscript(_runtime("key"), _for_frameworks(key, tensors))
            return ast.Call(_runtime("index"), [_for_frameworks(operand, tensors), literal], [])
        case ast.AST():
            return type(node)(
                **{name: _for_frameworks(x, tensors) for name, x in ast.iter_fields(node)}
            )
    return [_for_frameworks(x, tensors) for x in node] if isinstance(node, list) else node


def _is_native(op: OpPlan, ops: Mapping[str, OpPlan]) -> bool:
    """Whether a standard op is a NumPy kernel, or is made of one that is no op to a user."""
    private = (ops[spec.name] for spec in op.callees if spec.name.startswith("_"))
    return isinstance(op.spec.body, KernelBody) or any(_is_native(x, ops) for x in private)


class FrameworkModule:
    """The public ops, and whatever they reach."""

    def __init__(self, views: Iterable[FunctionView], is_standard: bool) -> None:
        by_name = {view.spec.name: view for view in views}
        ops = {name: view.op for name, view in by_name.items()}
        reached = [n for n, op in ops.items() if op.spec.is_public]
        self.exported: Sequence[str] = [
            python_name(name) for name in reached if not ops[name].spec.edits_in_place
        ]
        if is_standard:  # any portable form may call a private primitive
            reached += [name for name in ops if name in PRIMITIVES and name not in reached]
        functions: dict[str, FrameworkFunction] = {}
        self.refusals: dict[str, str] = {}  # for each function that can only say why it fails
        for name in reached:  # grows
            op, spec = ops[name], ops[name].spec
            if spec.inplace_name:
                self.refusals[spec.inplace_name] = f"in_place({python_literal(spec.inplace_name)})"
            if spec.edits_in_place:
                continue
            if isinstance(spec.body, KernelBody) and not is_standard:
                arguments = python_literal((spec.label, spec.body.function))
                self.refusals[python_name(name)] = f"python_kernel{arguments}"
                continue
            functions[name] = FrameworkFunction(by_name[name], is_standard and _is_native(op, ops))
            if not functions[name].is_native:
                needed = [*op.callees, op.link.entry] if op.link else op.callees
                reached += dict.fromkeys(x.name for x in needed if x.name not in reached)
        self.functions = [functions[name] for name in ops if name in functions]
