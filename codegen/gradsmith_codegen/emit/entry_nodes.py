"""What the templates show of a node that calls a backward entry."""

from __future__ import annotations

import ast

from ..definitions.invoke import OpName
from ..definitions.link import BackwardLink, Binding, Origin
from ..definitions.spec import InvokeBody, OpSpec, Value, python_name
from ..plan import OpPlan
from .nodes import METHOD_NAMES, Block, NodeView, Wrapped, in_blocks
from .scope import Scope
from .text import python_literal, python_tuple, targets


class _MethodScope(Scope):
    """A backward entry that is written out inside a node calls ops through their module."""

    def _hides(self, op: str) -> bool:
        return True


class EntryNodeView(NodeView):
    kind = "entry"

    def __init__(self, op: OpPlan, link: BackwardLink, entry: OpPlan, is_standard: bool) -> None:
        super().__init__(op)
        spec = op.spec
        self._link, self._entry, self._is_standard = link, entry, is_standard
        # backward() has the entry's names, not the op's.
        self._method = _MethodScope(entry, METHOD_NAMES)
        self._locals = self._method.locals
        self.entry = link.entry.name
        self.differentiable = [
            arg
            for position, arg in enumerate(spec.args)
            if arg.may_be_float
            and (position in link.gradients or arg.name not in spec.no_need_buffer)
        ]
        self.input_names = tuple(tensor.name for tensor in spec.tensors)
        self.has_one_output = len(spec.outputs) == 1 and not spec.outputs[0].is_list
        self.has_lists = any(value.is_list for value in self.differentiable)
        self._keeps_sparse_flag = bool(link.entry.selected_rows and spec.argument("sparse"))
        self._picked = [spec.args[k] for k in link.gradients if link.entry.picked_by]

        saved = [b for b in link.bindings if b.origin in (Origin.ARGUMENT, Origin.OUTPUT)]
        kept = [binding.source.name for binding in saved if not binding.arg.is_tensor]
        if self._keeps_sparse_flag:
            kept.append("sparse")
        self.wrapped = [self._wrapped(binding) for binding in saved if binding.arg.is_tensor]
        self.fields = self._shape_fields() | self._attribute_fields(kept)
        measured = [*self.differentiable, *self._picked]
        measured += () if self.has_one_output else spec.outputs
        self.taken = {*kept, *(value.name for value in (*measured, *(b.source for b in saved)))}

        seeded = {b.position for b in link.bindings if b.origin is Origin.GRADIENT}
        self.refused = [(k, out.name) for k, out in enumerate(spec.outputs) if k not in seeded]
        self.blocks = self._inlined() if entry.is_inlined else [Block("", [self._call()])]
        self.makes_fresh_gradients = self._is_fresh()
        # A view of the only argument, whose gradient is handed on as it is, computes nothing.
        gradients = [b.arg.python_name for b in link.bindings if b.origin is Origin.GRADIENT]
        is_view = bool(spec.view) and len(spec.args) == 1 and self.has_one_output
        passes_on = [ast.unparse(line.value) for line in entry.assignments] == gradients
        self.takes_sparse_gradients = is_view and passes_on

    def _annotation(self, key: str) -> str:
        is_one_of_several = self.output_count > 1 and not self.spec.argument(key)
        return "Any" if is_one_of_several else super()._annotation(key)

    def _shape_fields(self) -> dict[str, str]:
        inputs = (name if name == "None" else f"_rt.meta_of({name})" for name in self._inputs())
        fields = {"inputs": python_tuple(inputs)}
        if not self.has_one_output:
            outputs = self.variables(self.spec.outputs)
            fields["outputs"] = python_tuple(f"_rt.meta_of({name})" for name in outputs)
            if any(output.is_list for output in self.spec.outputs):
                fields["output_count"] = f"_rt.count_of({', '.join(outputs)})"
        if self._picked:
            fields["shape"] = f"{self.names[self._picked[0].name]}._data.shape"
        return fields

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
            region = f"_rt.RegionGradient.of_{pick}(self.shape, {', '.join(parts)})"
            if self._is_standard:  # these always fit, and a check would pick everything again
                return region
            (picked,) = self._picked
            names = f"{python_literal(self.entry)}, {python_literal(picked.name)}"
            meta = f"self.inputs[{self.spec.tensors.index(picked)}]"
            return f"_rt.fit_picked({names}, {meta}, {region})"
        parts = [self._locals[name] for name in (*self._rows_of(output), output.python_name)]
        if len(parts) == 1:
            return parts[0]
        flag = ", self.attr_sparse" if self._keeps_sparse_flag else ""
        return f"_rt.RowGradient({', '.join(parts)}{flag})"

    @property
    def recoveries(self) -> list[str]:
        composition, entry = self._entry.composition, self._link.entry
        read = {arg.python_name for arg in entry.args}
        if composition and self._entry.is_inlined:
            needed = composition.needed_for(output.python_name for output in entry.visible_outputs)
            read = {name for assignment in needed for name in assignment.reads}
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
                text = f"self.saved_{arg.name}.recover(self)"
            else:
                text = f"self.attr_{binding.source.name}"
            if arg.python_name in read:
                statements.append(f"{self._locals[arg.python_name]} = {text}")
        return statements

    def _wrapped(self, binding: Binding) -> Wrapped:
        arg, origin, position = binding.arg, binding.origin, binding.position
        name = self.names[binding.source.name]
        arguments = [python_literal(arg.name), name]
        if origin is Origin.OUTPUT:
            before = self.spec.outputs[:position]
            counted = ", ".join(self.variables(before))
            is_fixed = not any(output.is_list for output in before)
            arguments.append(str(position) if is_fixed else f"_rt.count_of({counted})")
        holds_data = arg.name not in self._link.entry.no_need_buffer
        kind = "wrap" if holds_data else "ShapeWrapper"
        if arg.is_list:
            arguments += [] if holds_data else [f"kind=_rt.{kind}"]
        maker = f"_rt.{'ListWrapper' if arg.is_list else kind}({', '.join(arguments)})"
        may_be_absent = binding.source.optional or (
            origin is Origin.OUTPUT and self.spec.is_backward
        )
        return Wrapped(arg.name, maker, f"{name} is not None" if may_be_absent else "", holds_data)

    def _call(self) -> str:
        arguments = ", ".join(self._locals[arg.python_name] for arg in self._link.entry.args)
        return f"{targets(self.results)} = _ops.{python_name(self.entry)}({arguments})"

    def _inlined(self) -> list[Block]:
        composition = self._entry.composition
        assert composition
        tests, serves = {}, dict.fromkeys(composition.assignments, frozenset[int]())
        for position, output in self._link.gradients.items():
            k = self.spec.tensors.index(self.spec.args[position])
            tests[k] = f"_rt.has_any(wants[{k}])" if self.has_lists else f"wanted[{k}]"
            for assignment in composition.needed_for([*self._rows_of(output), output.python_name]):
                serves[assignment] |= {k}
        lines = [(keys, self._method.statement(line)) for line, keys in serves.items() if keys]
        return in_blocks(lines, tests)

    def _is_fresh(self) -> bool:
        if self._link.entry.selected_rows or self._link.entry.picked_by:
            return False
        if self._entry.composition is None:
            return _makes_new_memory(self._link.entry)
        outputs = {output.python_name for output in self._link.entry.outputs}
        values = [x.value for x in self._entry.assignments if outputs.intersection(x.targets)]
        return all(
            isinstance(value, ast.Call)
            and isinstance(value.func, OpName)
            and value.func.id == value.func.callee.spec.name
            and _makes_new_memory(value.func.callee.spec)
            for value in values
        )


def _makes_new_memory(spec: OpSpec) -> bool:
    return not (isinstance(spec.body, InvokeBody) or spec.view or spec.edits_in_place)
