"""What the templates show of the nodes of an indexed formula: one for each compiled gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..definitions.spec import python_name
from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..indexed.model import Array
from ..indexed.plan import IndexedPlan, Order
from ..naming import Namer
from ..plan import OpPlan
from .lengths import lengths_view
from .nodes import METHOD_NAMES, NodeView, Wrapped
from .portable import Function
from .scope import Scope
from .text import python_literal, python_tuple

KERNEL_SUFFIXES = ("forward", "backward", "double_backward")
_NUMBER_TYPES = {"condition": "bool", "integer": "int", "real": "float"}


def axis_counts(plan: IndexedPlan, tensors: Sequence[Array]) -> tuple[int, ...]:
    """How many last axes of each the layout names."""
    return tuple(0 if plan.formula.time else len(array.shape) for array in tensors)


def saved_inputs(order: Order) -> list[Array]:
    """What a gradient reads of the call that it differentiates. The position is made again."""
    read = (x for x in order.kernel.inputs if order.needed_by.get(x))
    return [x for x in read if x not in order.adjoint_of and x.role is not Role.POSITION]


class IndexedNodeView(NodeView):
    """The node of one order, whose backward is the order above."""

    kind = "indexed"
    makes_fresh_gradients = True
    next: IndexedNodeView | None

    def __init__(
        self, op: OpPlan, portable: Sequence[Function], module: Namer, below: int = 0
    ) -> None:
        super().__init__(op)
        assert op.indexed
        orders, spec = op.indexed.orders, op.spec
        order = self._order = orders[below + 1]
        self._tensors, self._outputs = orders[below].portable.inputs, orders[below].portable.outputs
        self._is_first = below == 0
        self.output_count = len(self._outputs)
        self.kernel = f"{spec.name}_{KERNEL_SUFFIXES[below + 1]}"
        self.portable_gradients = portable[below + 1].name
        if below:
            self.name = module.claim(f"{self.name.removesuffix('Mid')}BackwardMid")
            self.subject, self.has_authored_gradient = f"the gradient of {self.subject}", False
        # The gradient is itself an op where its own gradient is compiled.
        has_next = any(later.gradient_of for later in orders[below + 2 :])
        self.next = IndexedNodeView(op, portable, module, below + 1) if has_next else None
        owed = [x.name for x in order.gradient_of.values()]
        self.differentiable = [tensor for tensor in spec.tensors if tensor.name in owed]

        claim = Namer((*METHOD_NAMES, "dtype", "gradients", "node")).claim
        arrays = (*self._tensors, *order.kernel.inputs, *order.kernel.outputs)
        self._variables = {x: claim(python_name(x.name)) for x in dict.fromkeys(arrays)}
        self._saved = saved_inputs(order)
        self._arrays = list(dict.fromkeys([*self._tensors, *self._saved]))
        # Whether an adjoint is there is known only in backward.
        adjoints = {x.given for later in orders[below + 1 :] for x in later.adjoint_of}
        self._seeds = {x.given: x for x in order.adjoint_of}
        lengths = lengths_view(op.indexed, Scope(op, ())).variables
        self._numbers = {
            x: claim(
                f"has_{x.value}" if x.op == ir.GIVEN else lengths.get(x) or python_name(x.value)
            )
            for x in dict.fromkeys(x for later in orders[below + 1 :] for x in later.attributes)
            if x.op != ir.CONSTANT and x not in adjoints
        }
        shapes = f"_rt.shapes_of({', '.join(self._variables[x] for x in self._tensors)})"
        self.fields = {"shapes": shapes, "dtype": "dtype"}
        self.fields |= {f"attr_{name}": name for name in self._numbers.values()}
        self.wrapped = list(map(self._wrapped, self._saved))
        self.kernel_results = [self._variables[x] for x in order.kernel.outputs]

    def _may_be_none(self, array: Array) -> bool:
        """Above order 0, a tensor may also be unsaved, and an output unwanted."""
        return array.optional or not (self._is_first or array.role is Role.OUTPUT_ADJOINT)

    def _wrapped(self, array: Array) -> Wrapped:
        name, order = self._variables[array], self._order
        readers = sorted(self._tensors.index(order.gradient_of[x]) for x in order.needed_by[array])
        tests = [f"{name} is not None"] if self._may_be_none(array) else []
        if len(readers) < len(order.gradient_of):
            either = " or ".join(f"self.edges[{k}]" for k in readers)
            tests.append(f"({either})" if tests and len(readers) > 1 else either)
        number = f", {self._outputs.index(array)}" if array in self._outputs else ""
        return Wrapped(
            name, f"_rt.wrap({python_literal(name)}, {name}{number})", " and ".join(tests)
        )

    @property
    def parameters(self) -> list[str]:
        declared = ["dtype: Any"]
        for array in self._arrays:
            kind = "Tensor | None" if self._may_be_none(array) else "Tensor"
            declared.append(f"{self._variables[array]}: {kind}")
        for number, name in self._numbers.items():
            arg = self.spec.argument(number.value) if number.op == ir.ATTRIBUTE else None
            absent = " | None" if arg and arg.optional else ""
            declared.append(f"{name}: {_NUMBER_TYPES[number.type.kind]}{absent}")
        return declared

    def call(self, dtype: str, array: Callable[[Array], str], number: Callable[[Expr], str]) -> str:
        """Makes the node, given how the caller writes each value."""
        arguments = [dtype, *map(array, self._arrays), *map(number, self._numbers)]
        return f"_nodes.{self.name}({', '.join(arguments)})"

    @property
    def edges(self) -> str:
        owed = self._order.gradient_of.values()
        names = [self._variables[x] if x in owed else "None" for x in self._tensors]
        if any(map(self._may_be_none, owed)):
            return f"_rt.edges_of({', '.join(names)})"
        return python_tuple(name if name == "None" else f"{name}._edge" for name in names)

    def _number(self, number: Expr) -> str:
        if number.op == ir.CONSTANT:
            return python_literal(number.value)
        if number in self._seeds:
            return f"{self._tensor(self._seeds[number])} is not None"
        return f"self.attr_{self._numbers[number]}"

    def _tensor(self, array: Array) -> str:
        if array in self._order.adjoint_of:
            return f"grads[{self._outputs.index(self._order.adjoint_of[array])}]"
        if array.role is Role.POSITION:
            return f"_rt.positions(self.shapes[{self._tensors.index(array)}])"
        return (
            f"self.saved_{self._variables[array]}.recover(self)" if array in self._saved else "None"
        )

    def _array(self, array: Array) -> str:
        if array in self._saved:
            return f"self.saved_{self._variables[array]}.array(self)"
        tensor = self._tensor(array)
        return (
            f"_rt.array_of({tensor})" if array.optional or tensor == "None" else f"{tensor}._data"
        )

    @property
    def kernel_arguments(self) -> list[str]:
        arrays = map(self._array, self._order.kernel.inputs)
        numbers = map(self._number, self._order.attributes)
        return ["self.dtype", *arrays, *numbers, "shapes=self.shapes", "wanted=wanted"]

    @property
    def kernel_returned(self) -> list[str]:
        adopted = "_rt.adopt({0})"
        if len(self.kernel_results) > 1:
            adopted = f"None if {{0}} is None else {adopted}"
        names = {x: self._variables[grad] for grad, x in self._order.gradient_of.items()}
        return [adopted.format(names[x]) if x in names else "None" for x in self._tensors]

    @property
    def axis_counts(self) -> tuple[int, ...]:
        assert self.op.indexed
        return axis_counts(self.op.indexed, self._tensors)

    @property
    def portable_arguments(self) -> list[str]:
        tensors = map(self._tensor, self._order.portable.inputs)
        return ["xp", "wanted", *tensors, *map(self._number, self._order.attributes)]

    @property
    def recording(self) -> list[str]:
        """Statements that run the kernel, and give its results the next node as their history."""
        assert self.next
        order, variable = self._order, self._variables.__getitem__
        taken = [x for x in self.next._arrays if x not in order.gradient_of]
        varied = ", ".join(variable(x) for x in order.portable.inputs if x.has_gradient)
        return [
            *(f"{variable(x)} = {self._tensor(x)}" for x in taken),
            "gradients: Sequence[Any] = self.backward(grads, wanted)",
            *(
                f"{variable(grad)} = gradients[{self._tensors.index(x)}]"
                for grad, x in order.gradient_of.items()
            ),
            f"if _rt.needs_node({varied}):",
            f"    node = {self.next.call('self.dtype', variable, self._number)}",
            f"    _rt.attach(node, {', '.join(self.kernel_results)})",
        ]
