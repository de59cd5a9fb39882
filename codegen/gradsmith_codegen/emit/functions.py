"""What the templates show of each op's function."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from ..definitions.spec import REQUIRES_GRAD, CBody, KernelBody, Kind, Value, python_name
from ..formulas import ir
from ..formulas.ir import Expr
from ..formulas.model import identifier
from ..formulas.recurrence import IS_FIRST, start_names
from ..naming import MODULE_ALIASES, Namer
from ..plan import OpPlan
from . import signatures
from .c_units import c_attributes, definition_comment, given_lengths
from .nodes import STEPS, NodeView
from .text import python_literal, targets

_LIST_DTYPES = {Kind.BOOL: "bool", Kind.INT: "int64"}


class FunctionView:
    def __init__(self, op: OpPlan, node: NodeView | None) -> None:
        self.op, self.spec = op, op.spec
        spec = op.spec
        self.label = python_literal(spec.label)
        # An op that edits in place still needs an out-of-place form to do the work.
        self.name = f"_{spec.name}out_of_place" if spec.edits_in_place else python_name(spec.name)
        self.kernel = f"{spec.name}_forward"
        self._namer = Namer(MODULE_ALIASES)
        values = (*spec.args, *spec.outputs)
        self.names = {value.name: self._namer.claim(value.python_name) for value in values}
        self._locals = {value.python_name: self.names[value.name] for value in values}
        statistics = op.formula.statistics.values() if op.formula else ()
        self.names |= {signatures.key_of(x): self._namer.claim(identifier(x)) for x in statistics}
        for step in op.composition.steps if op.composition else ():
            fresh = [target for target in step.targets if target not in self._locals]
            self._locals |= {target: self._namer.claim(target) for target in fresh}
        self.results = self._namer.claim("results")
        self.recurs = bool(op.formula and op.formula.formula.states)
        self.names[STEPS] = self.steps = self._namer.claim("steps")
        self.recorded = self._namer.claim("recorded")
        self.edited = self._namer.claim("edited")
        self.started = self._namer.claim("started")
        self.node = node
        self.parameters = signatures.parameters(spec, self.names)
        self.returns = signatures.return_annotation(self.outputs(spec.visible_outputs))
        self.conversions = signatures.conversions(
            spec.label, spec.args, op.dtypes, self.names, op.compares
        )
        self.comment = definition_comment(spec)

    def variables(self, values: Iterable[Value]) -> list[str]:
        return [self.names[value.name] for value in values]

    def outputs(self, outputs: Sequence[Value]) -> list[Value]:
        return [replace(output, optional=self._may_be_none(output)) for output in outputs]

    def _may_be_none(self, output: Value) -> bool:
        if isinstance(self.spec.body, KernelBody):
            return output.optional or (self.spec.is_backward and len(self.spec.outputs) > 1)
        return output.optional and self.op.composition is not None

    @property
    def dtype(self) -> str:
        for tensor in self.spec.tensors:
            if tensor.dtype is None and not tensor.optional:
                return f"{self.names[tensor.name]}._data.dtype"
        assert self.op.dtypes
        return signatures.dtype_constant(self.op.dtypes[0])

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
        if not self.op.formula:
            return [self.dtype, *arrays, *self.body_attributes]
        formula, forward = self.op.formula.formula, self.op.formula.forward
        if IS_FIRST in forward.inputs:
            arrays.append(f"{self.steps}.is_first()")
        settings = {"axis": formula.axis, "keepdims": formula.keepdims} if formula.reduces else {}
        keywords = [f"{key}={self.names[name]}" for key, name in settings.items() if name]
        if self.recurs:
            keywords = [f"axis={self.steps}.axis", f"reverse={self.steps}.reverse"]
            if self.histories:
                keywords.append(f"keeps={self.recorded}")
        return [self.dtype, *arrays, *map(self._formula_attribute, forward.attributes), *keywords]

    @property
    def _axis(self) -> str:
        assert self.op.formula
        axis = self.op.formula.formula.axis
        return self.names[axis] if axis else "-1"

    @property
    def starts(self) -> dict[str, str]:
        """The tensors of a recurrence that lack its axis, each with its variable."""
        assert self.op.formula
        return {name: self.names[name] for name in start_names(self.op.formula.formula)}

    @property
    def steps_arguments(self) -> list[str]:
        reverse = self.names["reverse"] if self.spec.argument("reverse") else "False"
        stepped = [tensor for tensor in self.spec.tensors if tensor.name not in self.starts]
        return [self.label, self._axis, reverse, *self.variables(stepped)]

    @property
    def histories(self) -> list[str]:
        return self.made[len(self.spec.outputs) :]

    def _formula_attribute(self, leaf: Expr) -> str:
        name = self.names[leaf.value]
        return f"{name} is not None" if leaf.op == ir.GIVEN else name

    @property
    def made(self) -> list[str]:
        """What a compiled kernel returns, in order."""
        statistics = self.op.formula.statistics.values() if self.op.formula else ()
        return [
            *self.variables(self.spec.outputs),
            *(self.names[signatures.key_of(leaf)] for leaf in statistics),
        ]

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
        return {
            message: signatures.invoke_text(
                ast.UnaryOp(ast.Not(), condition), self._locals.__getitem__, str
            )
            for message, condition in self.op.requirements.items()
        }

    @property
    def output_conversions(self) -> list[str]:
        """Holds a Python body to the fixed dtypes that its outputs declare."""
        if self.op.formula or isinstance(self.spec.body, CBody):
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
    def default_doc(self) -> str:
        forward = self.spec.forward
        return f"The backward of `{forward.op}`." if forward else f"The op `{self.spec.name}`."

    @property
    def invoke_steps(self) -> list[str]:
        assert self.op.composition
        in_scope = set(self._locals.values())

        def package_op(name: str) -> str:
            return f"_ops.{name}" if name in in_scope else name

        steps = self.op.composition.steps_for(output.python_name for output in self.spec.outputs)
        return [
            f"{targets(map(self._locals.__getitem__, step.targets))} = "
            + signatures.invoke_text(step.value, self._locals.__getitem__, package_op)
            for step in steps
        ]

    def adoptions(self, sources: Sequence[str]) -> list[str]:
        """Statements that make each output a tensor of its own, unless it is declared a view."""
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
        is_primitive = not self.op.formula and not self.op.composition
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
        arguments = ", ".join(self.names[name] for name in self.node.parameter_sources)
        return f"_nodes.{self.spec.node_name}({arguments})"

    @property
    def output_is_surely_float(self) -> bool:
        """Whether the one output is a float tensor in every call that is recorded."""
        if not self.op.formula and not isinstance(self.spec.body, CBody):
            return False
        fixed = (
            self.op.formula.formula.outputs[0].dtype
            if self.op.formula
            else self.spec.outputs[0].dtype
        )
        is_generic = fixed is None and all(value.dtype is None for value in self.differentiable)
        return len(self.spec.outputs) == 1 and is_generic
