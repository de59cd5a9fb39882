"""What the templates show of a node that calls a backward entry."""

from __future__ import annotations

import ast

from ..definitions.invoke import OpName
from ..definitions.link import BackwardLink, Origin
from ..definitions.spec import InvokeBody, OpSpec, Value, python_name
from ..naming import Namer
from ..plan import OpPlan
from . import signatures
from .nodes import METHOD_NAMES, Block, NodeView, Wrapped, in_blocks
from .text import python_literal, python_tuple, targets


class EntryNodeView(NodeView):
    def __init__(self, spec: OpSpec, link: BackwardLink, entry: OpPlan) -> None:
        super().__init__(spec)
        self._link, self._entry = link, entry
        self.entry = link.entry.name
        self.differentiable = [
            arg
            for position, arg in enumerate(spec.args)
            if arg.may_be_float
            and (position in link.gradients or arg.name not in spec.no_need_buffer)
        ]
        for output in spec.outputs:
            self._types[output.name] = "Any" if len(spec.outputs) > 1 else self._types[output.name]
        self.edges = self._edges()
        self.input_names = tuple(tensor.name for tensor in spec.tensors)
        self.fields["inputs"] = python_tuple(
            name if name == "None" else f"_rt.meta_of({name})" for name in self._inputs()
        )
        self.has_one_output = len(spec.outputs) == 1 and not spec.outputs[0].is_list
        if not self.has_one_output:
            outputs = [self._take(output.name) for output in spec.outputs]
            self.fields["outputs"] = python_tuple(f"_rt.meta_of({name})" for name in outputs)
            if any(output.is_list for output in spec.outputs):
                self.fields["output_count"] = f"_rt.count_of({', '.join(outputs)})"
        if link.entry.picked_by:
            (picked,) = link.gradients
            self.fields["shape"] = f"{self._take(spec.args[picked].name)}._data.shape"
        # backward() has the entry's names, not the op's.
        self._scope = Namer(METHOD_NAMES)
        values = (*link.entry.args, *link.entry.outputs)
        self._locals = {value.python_name: self._scope.claim(value.python_name) for value in values}
        self.recoveries = self._recoveries()
        has_flag = link.entry.selected_rows and spec.argument("sparse")
        self._sparse_flag = [self._keep("sparse")] if has_flag else []
        self.refused = [
            (position, output.name)
            for position, output in enumerate(spec.outputs)
            if not any(
                b.origin is Origin.GRADIENT and b.position == position for b in link.bindings
            )
        ]
        self.has_lists = any(value.is_list for value in self.differentiable)
        self.blocks = self._inlined() if entry.is_inlined else [Block("", [self._call()])]
        self.makes_fresh_gradients = self._is_fresh()

    @property
    def takes_sparse_gradients(self) -> bool:
        """A view of the only argument, whose gradient is handed on as it is, computes nothing."""
        composition = self._entry.composition
        if not (
            self.spec.view and len(self.spec.args) == 1 and self.has_one_output and composition
        ):
            return False
        gradients = [b.arg.python_name for b in self._link.bindings if b.origin is Origin.GRADIENT]
        return [ast.unparse(step.value) for step in composition.steps] == gradients

    @property
    def results(self) -> list[str]:
        return [self._locals[output.python_name] for output in self._link.entry.visible_outputs]

    @property
    def returned(self) -> list[str]:
        visible = self._link.entry.visible_outputs
        gradients = (self._link.gradients.get(self.spec.args.index(t)) for t in self.spec.tensors)
        return [self._gradient(g) if g in visible and g else "None" for g in gradients]

    def _rows_of(self, gradient: Value) -> list[str]:
        """The entry's name for the rows of a sparse gradient; empty for a dense one."""
        pairs = self._link.entry.selected_rows
        return [python_name(rows) for rows, output in pairs if output == gradient.name]

    def _picking_arguments(self) -> list[str]:
        """The entry's names for the indices and the key or axis, if it has `picked_by`."""
        bindings = self._link.bindings if self._link.entry.picked_by else ()
        return [b.arg.python_name for b in bindings if b.origin is not Origin.GRADIENT]

    def _gradient(self, output: Value) -> str:
        if pick := self._link.entry.picked_by:
            parts = [self._locals[n] for n in (output.python_name, *self._picking_arguments())]
            return f"_rt.RegionGradient.of_{pick}(self.shape, {', '.join(parts)})"
        parts = [self._locals[name] for name in (*self._rows_of(output), output.python_name)]
        if len(parts) == 1:
            return parts[0]
        return f"_rt.RowGradient({', '.join([*parts, *self._sparse_flag])})"

    def _recoveries(self) -> list[str]:
        composition, entry = self._entry.composition, self._link.entry
        read = {arg.python_name for arg in entry.args}
        if composition and self._entry.is_inlined:
            steps = composition.steps_for(output.python_name for output in entry.visible_outputs)
            read = {name for step in steps for name in step.reads}
            read |= {python_name(rows) for rows, _ in entry.selected_rows}
            read.update(self._picking_arguments())
        statements = []
        for binding in self._link.bindings:
            arg, position = binding.arg, binding.position
            if binding.origin is Origin.DEFAULT:
                text = python_literal(arg.default)
            elif binding.origin is Origin.GRADIENT:
                text = f"grads[{position}]"
                if not self.has_one_output and (arg.is_list or not arg.optional):
                    text = f"_rt.or_zeros({text}, self.outputs[{position}])"
            elif arg.is_tensor:
                self.wrapped.append(self._wrapped(arg, binding.origin, position))
                text = f"self.saved_{arg.name}.recover(self)"
            else:
                text = self._keep(self.spec.args[position].name)
            if arg.python_name in read:
                statements.append(f"{self._locals[arg.python_name]} = {text}")
        return statements

    def _wrapped(self, arg: Value, origin: Origin, position: int) -> Wrapped:
        source = (self.spec.args if origin is Origin.ARGUMENT else self.spec.outputs)[position]
        name = self._take(source.name)
        arguments = [python_literal(arg.name), name]
        if origin is Origin.OUTPUT:
            before = self.spec.outputs[:position]
            counted = ", ".join(self._take(output.name) for output in before)
            is_fixed = not any(output.is_list for output in before)
            arguments.append(str(position) if is_fixed else f"_rt.count_of({counted})")
        holds_data = arg.name not in self._link.entry.no_need_buffer
        kind = "wrap" if holds_data else "ShapeWrapper"
        if arg.is_list:
            arguments += [] if holds_data else [f"kind=_rt.{kind}"]
        maker = f"_rt.{'ListWrapper' if arg.is_list else kind}({', '.join(arguments)})"
        may_be_absent = source.optional or (origin is Origin.OUTPUT and self.spec.is_backward)
        return Wrapped(arg.name, maker, f"{name} is not None" if may_be_absent else "", holds_data)

    def _call(self) -> str:
        arguments = ", ".join(self._locals[arg.python_name] for arg in self._link.entry.args)
        return f"{targets(self.results)} = _ops.{python_name(self.entry)}({arguments})"

    def _inlined(self) -> list[Block]:
        composition = self._entry.composition
        assert composition
        tests, serves = {}, {step: frozenset[int]() for step in composition.steps}
        for position, output in self._link.gradients.items():
            k = self.spec.tensors.index(self.spec.args[position])
            tests[k] = f"_rt.has_any(wants[{k}])" if self.has_lists else f"wanted[{k}]"
            for step in composition.steps_for([*self._rows_of(output), output.python_name]):
                serves[step] |= {k}
        lines = []
        for step in filter(serves.__getitem__, composition.steps):
            for target in step.targets:
                self._locals[target] = self._locals.get(target) or self._scope.claim(target)
            value = signatures.invoke_text(step.value, self._locals.__getitem__, "_ops.{}".format)
            lines.append(
                (serves[step], f"{targets(map(self._locals.__getitem__, step.targets))} = {value}")
            )
        return in_blocks(lines, tests)

    def _is_fresh(self) -> bool:
        if self._link.entry.selected_rows or self._link.entry.picked_by:
            return False
        if self._entry.composition is None:
            return _makes_new_memory(self._link.entry)
        steps = self._entry.composition.steps
        outputs = {output.python_name for output in self._link.entry.outputs}
        return all(
            isinstance(step.value, ast.Call)
            and isinstance(step.value.func, OpName)
            and step.value.func.id == step.value.func.callee.spec.name
            and _makes_new_memory(step.value.func.callee.spec)
            for step in steps
            if outputs.intersection(step.targets)
        )


def _makes_new_memory(spec: OpSpec) -> bool:
    return not (isinstance(spec.body, InvokeBody) or spec.view or spec.edits_in_place)
