"""What the templates show of each op's function."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ..definitions.spec import REQUIRES_GRAD, CBody, KernelBody, Kind, Value, python_name
from ..formulas import ir
from ..formulas.ir import Expr
from ..indexed.model import Array
from ..naming import MODULE_ALIASES
from ..plan import OpPlan
from . import signatures
from .c_units import c_attributes, definition_comment, given_lengths
from .indexed_nodes import IndexedNodeView
from .lengths import lengths_view
from .nodes import NodeView, position_axes
from .portable import Function, PortableForm
from .scope import Scope
from .text import python_literal

_LIST_DTYPES = {Kind.BOOL: "bool", Kind.INT: "int64"}


class FunctionView(Scope):
    def __init__(
        self, op: OpPlan, node: NodeView | None, portable: PortableForm | Sequence[Function]
    ) -> None:
        """An indexed formula has a portable function for each order, and other bodies none."""
        super().__init__(op, MODULE_ALIASES)
        spec = op.spec
        self.node, self.portable = node, portable
        self.label = python_literal(spec.label)
        # An op that edits in place still needs an out-of-place form to do the work.
        self.name = f"_{spec.name}out_of_place" if spec.edits_in_place else python_name(spec.name)
        self.kernel = f"{spec.name}_forward"
        self.results = self.claim("results")
        self.recorded = self.claim("recorded")
        self.edited = self.claim("edited")
        self.started = self.claim("started")
        self.parameters = signatures.parameters(spec, self.names)
        self.returns = signatures.return_annotation(self.outputs(spec.visible_outputs))
        self.comment = definition_comment(spec)
        self.lengths = lengths_view(op.indexed, self) if op.indexed else None
        # The variable of each array of an indexed formula's forward kernel.
        self._arrays: dict[Array, str] = {}
        if op.indexed and self.lengths:
            (order, *_), made = op.indexed.orders, self.variables(spec.outputs)
            made += [self.claim(python_name(array.name)) for array in order.statistics]
            variables = [*self.variables(spec.tensors), *self.lengths.position, *made]
            arrays = (*order.kernel.inputs, *order.kernel.outputs)
            self._arrays = dict(zip(arrays, variables, strict=True))

    @property
    def portable_functions(self) -> Sequence[Function]:
        if isinstance(self.portable, PortableForm):
            return list(filter(None, (self.portable.values, self.portable.gradients)))
        return self.portable

    @property
    def nodes(self) -> list[NodeView]:
        return list(filter(None, (self.node, self.node and self.node.next)))

    def conversions(self, args: Sequence[Value]) -> list[str]:
        op = self.op
        return signatures.conversions(op.spec.label, args, op.dtypes, self.names, op.compares)

    def outputs(self, outputs: Sequence[Value]) -> list[Value]:
        return [replace(output, optional=self._may_be_none(output)) for output in outputs]

    def _may_be_none(self, output: Value) -> bool:
        if isinstance(self.spec.body, KernelBody):
            return output.optional or (self.spec.is_backward and len(self.spec.outputs) > 1)
        return output.optional and self.op.composition is not None

    def _array(self, value: Value) -> str:
        name = self.names[value.name]
        if not value.is_tensor:
            return name
        if value.is_list:
            return f"_rt.arrays_of({name})"
        return f"_rt.array_of({name})" if value.optional else f"{name}._data"

    @property
    def launch_arguments(self) -> list[str]:
        """Those of a compiled kernel: the dtype, the inputs, the attributes and the keywords."""
        arrays = [self._array(tensor) for tensor in self.spec.tensors]
        if self.op.indexed and self.lengths:
            arrays += [f"{name}._data" for name in self.lengths.position]
            numbers = self.op.indexed.orders[0].attributes
            keeps = [f"keeps={self.recorded}"] if self.skips_statistics else []
            return [self.dtype, *arrays, *map(self.lengths.value, numbers), *keeps]
        if not self.op.formula:
            return [self.dtype, *arrays, *self.body_attributes]
        formula, forward = self.op.formula.formula, self.op.formula.forward
        settings = {"axis": formula.axis, "keepdims": formula.keepdims} if formula.reduces else {}
        keywords = [f"{key}={self.names[name]}" for key, name in settings.items() if name]
        attributes = [*map(self._formula_attribute, forward.attributes), *position_axes(forward)]
        return [self.dtype, *arrays, *attributes, *keywords]

    @property
    def skips_statistics(self) -> bool:
        """Whether its kernel makes them only for a call that is recorded."""
        return bool(self.op.time and self.statistics)

    @property
    def statistics(self) -> list[str]:
        if self.op.indexed:
            return [self._arrays[array] for array in self.op.indexed.orders[0].statistics]
        return [self.names[leaf.value] for leaf in self.op.statistics]

    def _formula_attribute(self, leaf: Expr) -> str:
        name = self.names[leaf.value]
        return f"{name} is not None" if leaf.op == ir.GIVEN else name

    @property
    def made(self) -> list[str]:
        """What a compiled kernel returns, in order."""
        return [*self.variables(self.spec.outputs), *self.statistics]

    @property
    def body_attributes(self) -> list[str]:
        body = self.spec.body
        assert isinstance(body, CBody)
        attributes = []
        for arg in c_attributes(self.spec, body):
            name = self.names[arg.name]
            if arg.is_list:
                element = signatures.dtype_constant(_LIST_DTYPES.get(arg.kind, "float64"))
                attributes.append(f"*_rt.c_list({name}, {element})")
            elif arg.kind is Kind.STR:
                text = f"{name}.encode()"
                attributes.append(f"None if {name} is None else {text}" if arg.optional else text)
            else:
                attributes += [name, f"{name} is not None"] if arg.optional else [name]
        return [*attributes, *(self.names[letter] for letter in given_lengths(self.spec, body))]

    @property
    def kernel_arguments(self) -> list[str]:
        assert isinstance(self.spec.body, KernelBody)
        args = {arg.name: arg for arg in self.spec.args}
        return [self._array(args[name]) for name in self.spec.body.parameters]

    @property
    def requirements(self) -> dict[str, str]:
        """For each message, the test that calls for it."""
        conditions = self.op.requirements.items()
        tests = {text: self.expression(ast.UnaryOp(ast.Not(), test)) for text, test in conditions}
        return {**tests, **self.lengths.requirements} if self.lengths else tests

    @property
    def output_conversions(self) -> list[str]:
        """Holds a Python body to the fixed dtypes that its outputs declare."""
        if self.op.is_compiled:
            return []
        fixed = {self.names[o.name]: o.dtype for o in self.spec.outputs if o.dtype}
        return [
            f"{name} = _rt.cast({self.label}, {name}, {signatures.dtype_constant(dtype)})"
            for name, dtype in fixed.items()
        ]

    @property
    def requires_grad(self) -> str | None:
        return self.names[REQUIRES_GRAD] if self.spec.argument(REQUIRES_GRAD) else None

    @property
    def kernel_results(self) -> list[str]:
        count = len(self.spec.outputs)
        return [self.results] if count == 1 else [f"{self.results}[{k}]" for k in range(count)]

    @property
    def doc(self) -> str:
        forward = self.spec.forward
        default = f"The backward of `{forward.op}`." if forward else f"The op `{self.spec.name}`."
        return self.spec.doc or default

    @property
    def invoke_statements(self) -> list[str]:
        assert self.op.composition
        needed = self.op.composition.needed_for(output.python_name for output in self.spec.outputs)
        return list(map(self.statement, needed))

    def adoptions(self, sources: Sequence[str]) -> list[str]:
        """Statements that make each output a separate tensor, unless it is declared a view."""
        # An edit gives a view the history of plain indexing, which would lose a surrogate gradient.
        views = [pair for pair in self.spec.view if pair[0] not in self.spec.surrogate]
        viewed = {output: self.names[source] for source, output in views}
        others = self.variables(self.spec.tensors)
        statements = []
        for output, source in zip(self.spec.outputs, sources, strict=True):
            name, base = self.names[output.name], viewed.get(output.name)
            if output.is_list:
                rest = [f"view={base}"] if base else others
                call = f"list_result({', '.join([self.label, source, *rest])})"
            elif base:
                call = f"view_result({self.label}, {source}, {base})"
            else:
                call = f"result({', '.join([self.label, source, *others])})"
            guard = f"None if {source} is None else " if self._may_be_none(output) else ""
            statements.append(f"{name} = {guard}_rt.{call}")
            others = [*others, name]
        return statements

    @cached_property
    def differentiable(self) -> list[Value]:
        """The inputs that make a call worth recording."""
        if self.node:
            return self.node.differentiable
        is_primitive = not (self.op.formula or self.op.indexed or self.op.composition)
        if not is_primitive or not any(output.may_be_float for output in self.spec.outputs):
            return []
        constant = self.spec.no_need_buffer
        return [t for t in self.spec.tensors if t.may_be_float and t.name not in constant]

    @property
    def needs_node(self) -> str:
        names = self.variables(self.differentiable)
        if any(value.is_list or value.optional for value in self.differentiable):
            return f"_rt.needs_node({', '.join(names)})"
        tests = " or ".join(f"{name}._edge" for name in names)
        return f"({tests})" if len(names) > 1 else tests

    @property
    def node_call(self) -> str:
        assert self.node
        if isinstance(self.node, IndexedNodeView) and self.lengths:
            return self.node.call(self.dtype, self._arrays.__getitem__, self.lengths.value)
        arguments = ", ".join(self.names[name] for name in self.node.parameter_sources)
        return f"_nodes.{self.spec.node_name}({arguments})"

    @property
    def output_is_surely_float(self) -> bool:
        """Whether the one output is a float tensor in every call that is recorded."""
        formula, outputs = self.op.formula, self.spec.outputs
        if not self.op.is_compiled or len(outputs) != 1:
            return False
        if self.op.indexed and not self.op.indexed.formula.program.outputs[0].has_gradient:
            return False
        fixed = formula.formula.outputs[0].dtype if formula else outputs[0].dtype
        return fixed is None and all(value.dtype is None for value in self.differentiable)
