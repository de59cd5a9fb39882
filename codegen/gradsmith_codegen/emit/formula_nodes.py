"""What the templates show of the node of a formula."""

from __future__ import annotations

from ..formulas import ir
from ..formulas.ir import PER_ELEMENT, Expr, Role
from ..formulas.model import identifier
from ..formulas.plan import Saved
from ..plan import OpPlan
from . import signatures
from .nodes import NodeView, Wrapped, position_axes
from .portable import PortableForm
from .text import python_literal


class FormulaNodeView(NodeView):
    kind = "formula"

    def __init__(self, op: OpPlan, portable: PortableForm) -> None:
        super().__init__(op)
        assert op.formula and op.formula.backward and portable.gradients
        self._plan, self._backward = op.formula, op.formula.backward
        formula, backward, tensors = op.formula.formula, op.formula.backward, op.spec.tensors
        kernel = backward.kernel
        self.differentiable = [tensors[k] for k in backward.gradients]
        seeds = [output.adjoint for output in formula.outputs]
        self._adjoints = {seed: f"grads[{k}]" for k, seed in enumerate(seeds)}
        self.output_count = len(seeds)
        self._grads = {k: self.claim(f"{tensors[k].name}_grad") for k in backward.gradients}

        shapes = f"_rt.shapes_of({', '.join(self.variables(tensors))})"
        self.fields = {"shapes": shapes, "dtype": self.dtype}
        self._axis: list[str] = []
        kept = []
        if formula.reduces and backward.recorded:
            self._axis = [f"self.attr_{formula.axis}" if formula.axis else "-1"]
            kept = [formula.axis] if formula.axis else []
        read = (*(kernel.attributes if kernel else ()), *portable.takes)
        attributes = {arg.name for arg in op.spec.attributes}
        kept += [x.value for x in read if x.role is Role.ARGUMENT and x.value in attributes]
        self.fields |= self._attribute_fields(kept)
        self.wrapped = list(map(self._wrapped, backward.saved))
        self.taken = {*(t.name for t in tensors), *(x.leaf.value for x in backward.saved)}
        self.taken |= set(kept)

        self.kernel = f"{op.spec.name}_backward" if kernel else ""
        self.makes_fresh_gradients = bool(kernel) and None not in backward.gradients.values()
        self.kernel_results = [self._grads[k] for k in backward.recorded]
        self.portable_gradients = portable.gradients.name
        self.portable_arguments = ["xp", "wanted", *map(self._operand, portable.takes)]

    @property
    def domain_arguments(self) -> list[str]:
        formula = self._plan.formula
        widened = [] if formula.outputs_are_exact else ["widened=_rt.FLOAT64"]
        return ["self.dtype", "self.shapes", *self._axis, *widened]

    def _wrapped(self, saved: Saved) -> Wrapped:
        name, label = self.names[saved.leaf.value], identifier(saved.leaf)
        number = f", {saved.position}" if saved.leaf.role is Role.OUTPUT else ""
        tests = []
        if len(saved.needed_by) < len(self.differentiable):
            tests.append(" or ".join(f"self.edges[{k}]" for k in saved.needed_by))
        if saved.leaf.role is Role.ARGUMENT and self.spec.tensors[saved.position].optional:
            tests = [f"{name} is not None", *(f"({t})" if " or " in t else t for t in tests)]
        maker = f"_rt.wrap({python_literal(label)}, {name}{number})"
        return Wrapped(label, maker, " and ".join(tests))

    def _attribute(self, leaf: Expr) -> str:
        arg = self.spec.argument(leaf.value)
        if leaf.op == ir.ATTRIBUTE:
            return f"self.attr_{leaf.value}"
        if arg is None or leaf.role is Role.OUTPUT_ADJOINT:
            slot = next(text for node, text in self._adjoints.items() if ir.given(node) is leaf)
        elif arg.is_tensor:
            slot = f"self.shapes[{self.spec.tensors.index(arg)}]"
        else:
            slot = f"self.attr_{arg.name}"
        return f"{slot} is not None"

    def _array(self, leaf: Expr) -> str:
        if grad := self._adjoints.get(leaf):
            return f"{grad}._data" if self.output_count == 1 else f"_rt.array_of({grad})"
        return f"self.saved_{identifier(leaf)}.array(self)"

    def _operand(self, leaf: Expr) -> str:
        """What the portable form takes for a leaf."""
        if leaf.op != ir.TENSOR:
            return self._attribute(leaf)
        return self._adjoints.get(leaf) or f"self.saved_{identifier(leaf)}.recover(self)"

    @property
    def kernel_arguments(self) -> list[str]:
        assert self._backward.kernel
        arrays = map(self._array, self._backward.kernel.inputs)
        attributes = list(map(self._attribute, self._backward.kernel.attributes))
        attributes += position_axes(self._backward.kernel)
        axis = [f"axis={text}" for text in self._axis]
        return ["self.dtype", *arrays, *attributes, *axis, "shapes=self.shapes", "wanted=wanted"]

    def _returned(self, computed: str) -> list[str]:
        """One expression for each edge. `computed` is that of a gradient that is not zero."""
        items = []
        for k, tensor in enumerate(self.spec.tensors):
            if k in self._backward.recorded:
                items.append(computed.format(k=k, grad=self._grads[k]))
            elif k in self._backward.gradients:
                dtype = signatures.dtype_constant(tensor.dtype) if tensor.dtype else "self.dtype"
                items.append(
                    f"_rt.zero_gradient(self.shapes[{k}], {dtype}) if wanted[{k}] else None"
                )
            else:
                items.append("None")
        return items

    @property
    def kernel_returned(self) -> list[str]:
        if len(self.differentiable) == 1:
            return self._returned("_rt.adopt({grad})")
        return self._returned("None if {grad} is None else _rt.adopt({grad})")

    @property
    def passes_gradient_on(self) -> bool:
        """Whether each gradient is that of the output, summed where its input was broadcast."""
        outputs, values = self._plan.formula.outputs, (*self.differentiable, *self.spec.outputs)
        is_plain = len(outputs) == 1 and not any(value.dtype or value.optional for value in values)
        return is_plain and not self.kernel and outputs[0].indices == PER_ELEMENT

    @property
    def passed_on(self) -> list[str]:
        return self._returned("_rt.pass_on(grads[0], self.shapes[{k}]) if wanted[{k}] else None")
