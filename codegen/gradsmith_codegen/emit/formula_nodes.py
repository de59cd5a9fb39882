"""What the templates show of the node of a formula."""

from __future__ import annotations

from ..definitions.spec import OpSpec
from ..formulas import ir
from ..formulas.ir import PER_ELEMENT, Expr, Role
from ..formulas.model import identifier
from ..formulas.plan import BackwardPlan, FormulaPlan
from . import signatures
from .nodes import NodeView, Wrapped
from .portable import PortableForm
from .text import python_literal


class FormulaNodeView(NodeView):
    kind = "formula"

    def __init__(
        self, spec: OpSpec, plan: FormulaPlan, backward: BackwardPlan, portable: PortableForm
    ) -> None:
        super().__init__(spec)
        self._plan, self._backward = plan, backward
        formula, tensors = plan.formula, spec.tensors
        self.differentiable = [tensors[k] for k in backward.gradients]
        for leaf in plan.statistics.values():
            self._names[signatures.key_of(leaf)] = self._namer.claim(identifier(leaf))
            self._types[signatures.key_of(leaf)] = "Tensor"
        self.edges = self._edges()
        self.fields["shapes"] = f"_rt.shapes_of({', '.join(self._take(t.name) for t in tensors)})"
        generic = [tensor for tensor in tensors if tensor.dtype is None and not tensor.optional]
        self.fields["dtype"] = (
            f"{self._take(generic[0].name)}._data.dtype"
            if generic
            else signatures.dtype_constant(formula.dtypes[0])
        )
        self.wrapped = [self._wrapped(index) for index in range(len(backward.saved))]
        self.axis = self._keep_axis() if formula.reduces and backward.recorded else []
        self._adjoints = {seed: f"grads[{k}]" for k, seed in enumerate(self._seeds())}
        self.output_count = len(self._adjoints)
        self.kernel = f"{spec.name}_backward" if backward.kernel else ""
        self.makes_fresh_gradients = (
            bool(backward.kernel) and None not in backward.gradients.values()
        )
        self._grads = {k: self._namer.claim(f"{tensors[k].name}_grad") for k in backward.gradients}
        self.kernel_arguments = self._kernel_arguments() if backward.kernel else []
        self.kernel_results = [self._grads[k] for k in backward.recorded]
        assert portable.gradients
        self.portable_gradients = portable.gradients.name
        self.portable_arguments = ["xp", "wanted", *map(self._operand, portable.takes)]

    def _seeds(self) -> list[Expr]:
        return [output.adjoint for output in self._plan.formula.outputs]

    def _keep_axis(self) -> list[str]:
        axis = self._plan.formula.axis
        return [self._keep(axis) if axis else "-1"]

    @property
    def domain_arguments(self) -> list[str]:
        widened = [] if self._plan.formula.outputs_are_exact else ["widened=_rt.FLOAT64"]
        return ["self.dtype", "self.shapes", *self.axis[:1], *widened]

    def _wrapped(self, index: int) -> Wrapped:
        saved = self._backward.saved[index]
        name = self._take(signatures.key_of(saved.leaf))
        # A recurrence's histories are outputs too, though the caller never sees them.
        is_output = saved.leaf.role in (Role.OUTPUT, Role.STATE_BEFORE)
        number = f", {saved.position}" if is_output else ""
        label = identifier(saved.leaf)
        tests = []
        if len(saved.needed_by) < len(self.differentiable):
            tests.append(" or ".join(f"self.edges[{k}]" for k in saved.needed_by))
        if saved.leaf.role is Role.ARGUMENT and self.spec.tensors[saved.position].optional:
            tests = [
                f"{name} is not None",
                *(f"({test})" if " or " in test else test for test in tests),
            ]
        maker = f"_rt.wrap({python_literal(label)}, {name}{number})"
        return Wrapped(label, maker, " and ".join(tests))

    def _attribute(self, leaf: Expr) -> str:
        arg = self.spec.argument(leaf.value)
        if leaf.op == ir.ATTRIBUTE:
            return self._keep(leaf.value)
        if arg is None or leaf.role is Role.OUTPUT_ADJOINT:
            slot = next(text for node, text in self._adjoints.items() if ir.given(node) is leaf)
        elif arg.is_tensor:
            slot = f"self.shapes[{self.spec.tensors.index(arg)}]"
        else:
            slot = self._keep(arg.name)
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

    def _kernel_arguments(self) -> list[str]:
        assert self._backward.kernel
        arrays = map(self._array, self._backward.kernel.inputs)
        attributes = map(self._attribute, self._backward.kernel.attributes)
        axis = [f"{key}={text}" for key, text in zip(("axis", "reverse"), self.axis, strict=False)]
        return ["self.dtype", *arrays, *attributes, *axis, "shapes=self.shapes", "wanted=wanted"]

    def _dtype_of(self, position: int) -> str:
        fixed = self.spec.tensors[position].dtype
        return signatures.dtype_constant(fixed) if fixed else "self.dtype"

    def _returned(self, computed: str) -> list[str]:
        """One expression for each edge. `computed` is that of a gradient that is not zero."""
        items = []
        for k in range(len(self.spec.tensors)):
            if k in self._backward.recorded:
                items.append(computed.format(k=k, grad=self._grads[k]))
            elif k in self._backward.gradients:
                zeros = f"_rt.zero_gradient(self.shapes[{k}], {self._dtype_of(k)})"
                items.append(f"{zeros} if wanted[{k}] else None")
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
        """Whether each gradient is the output's own, summed where its input was broadcast."""
        outputs, values = self._plan.formula.outputs, (*self.differentiable, *self.spec.outputs)
        is_plain = len(outputs) == 1 and not any(value.dtype or value.optional for value in values)
        return is_plain and not self.kernel and outputs[0].indices == PER_ELEMENT

    @property
    def passed_on(self) -> list[str]:
        return self._returned("_rt.pass_on(grads[0], self.shapes[{k}]) if wanted[{k}] else None")
