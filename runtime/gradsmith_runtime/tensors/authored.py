"""The node of a call that a formula makes of an op with a `grad`, for higher orders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .grad_mode import is_grad_enabled
from .node import Edges, Gradients, GradNode
from .tensor import Tensor, adopt
from .wrappers import ListWrapper, wrap

# From what is wanted, the adjoint, the result and the inputs, to the gradient of each input.
PullBack = Callable[..., Any]


class GradNodeInlined(GradNode):
    __slots__ = ("op", "pull_back", "saved_inputs", "saved_out")
    tensor_wrapper_names = ("inputs", "out")
    has_authored_gradient = True

    def __init__(self, op: str, pull_back: PullBack, out: Tensor, inputs: Sequence[Tensor]) -> None:
        self.connect(tuple([tensor._edge for tensor in inputs]))
        self.op, self.pull_back = op, pull_back
        self.saved_inputs, self.saved_out = ListWrapper("inputs", inputs), wrap("out", out, 0)

    def name(self) -> str:
        return f"GradNodeInlined({self.op})"

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        out, inputs = self.saved_out.recover(self), self.saved_inputs.recover(self)
        gradients: Gradients = self.pull_back(wanted, grads[0], out, *inputs)
        return gradients


class GradNodeMaskedProduct(GradNodeInlined):
    """Its rule is ours, and so known to be linear."""

    __slots__ = ()
    has_authored_gradient = False

    def name(self) -> str:
        return type(self).__name__


def with_gradient(
    op: str | None, pull_back: PullBack, value: Tensor, inputs: Sequence[Tensor]
) -> Tensor:
    out = adopt(value._data.copy())
    if is_grad_enabled() and any(tensor._edge for tensor in inputs):
        kind = GradNodeInlined if op else GradNodeMaskedProduct
        out._edge = (kind(op or "", pull_back, out, inputs), 0)
    return out
