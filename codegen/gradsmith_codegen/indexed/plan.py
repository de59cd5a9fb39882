"""Everything that an emitter needs of an indexed formula, in no target language."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..formulas.ir import Expr
from .model import Array, IndexedFormula, Program


@dataclass(frozen=True)
class Order:
    """The op (order 0), its gradient (1), or that gradient's gradient (2), each seen as an op.

    The tensors of an order above 0 are some tensors and outputs of the order below, and the
    adjoints of those outputs. Its outputs are the gradients of the tensors of the order below.
    """

    # Every derivative of this program is right. Its inputs are the order's tensors.
    portable: Program
    # The same values, as its kernel computes them. Its inputs are the same tensors, and then the
    # statistics of the order below. Its outputs are the same, and then its own statistics.
    kernel: Program
    # What the kernel takes after its arrays: attributes, tests of `given`, and every length that it
    # needs, the length of each axis of its arrays included. Such a length may be an expression.
    attributes: tuple[Expr, ...]
    # These three are empty at order 0.
    adjoint_of: Mapping[Array, Array]  # for each adjoint among the tensors, its output below
    gradient_of: Mapping[Array, Array]  # for each output, its tensor below
    needed_by: Mapping[Array, frozenset[Array]]  # for each input of the kernel, which outputs

    @property
    def statistics(self) -> tuple[Array, ...]:
        return self.kernel.outputs[len(self.portable.outputs) :]


@dataclass(frozen=True)
class IndexedPlan:
    formula: IndexedFormula
    # Only order 0 if the op derives no gradient.
    orders: tuple[Order, ...]
