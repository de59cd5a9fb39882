"""Everything that an emitter needs of a formula op, in no target language."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..definitions.spec import FLOAT_DTYPES, OpSpec
from ..naming import Namer
from . import ir
from .derive import derive
from .gates import insert_gates
from .ir import Expr, Level
from .model import Formula
from .overflow import finite_branches
from .primitives import lower
from .saved import express_by_saved, reusable_reductions
from .schedule import KernelPlan, Role, Slot, schedule


@dataclass(frozen=True)
class Saved:
    """A tensor that the node may wrap."""

    leaf: Expr
    role: Role  # an input, an output or a statistic
    position: int  # among those of its role
    needed_by: tuple[int, ...]  # positions among the tensor arguments

    @property
    def name(self) -> str:
        return str(self.leaf.value)


@dataclass(frozen=True)
class BackwardPlan:
    # By position among the tensor arguments. None where the gradient is exactly zero.
    gradients: Mapping[int, Expr | None]
    # The same with gates, as standard ops compute them when they are to be differentiated again.
    # A recurrence adds the gradient of its state j under the key -1 - j.
    recorded: Mapping[int, Expr]
    names: Mapping[Expr, str]
    saved: tuple[Saved, ...]
    kernel: KernelPlan | None  # None where there is nothing to compute


@dataclass(frozen=True)
class FormulaPlan:
    formula: Formula
    forward: KernelPlan
    statistics: Mapping[Expr, Expr]  # each value kept for backward, and the leaf that stands for it
    backward: BackwardPlan | None


def differentiable_positions(spec: OpSpec, formula: Formula) -> list[int]:
    """The tensor arguments that get a derived or authored gradient."""
    has_floats = bool(set(formula.dtypes) & set(FLOAT_DTYPES))
    if not has_floats or spec.backward or not any(o.has_gradient for o in formula.outputs):
        return []
    return [k for k, tensor in enumerate(spec.tensors) if tensor.may_be_float]


def input_slots(spec: OpSpec, formula: Formula) -> dict[Expr, Slot]:
    return {
        leaf: Slot(tensor.name, Role.INPUT, Level.ELEMENT, tensor.dtype)
        for leaf, tensor in zip(formula.inputs, spec.tensors, strict=True)
    }


def gradient_slot(spec: OpSpec, position: int) -> Slot:
    tensor = spec.tensors[position]
    return Slot(f"{tensor.name}_grad", Role.GRADIENT, Level.ELEMENT, tensor.dtype, "sum", position)


def leaf_slot(leaf: Expr, role: Role) -> Slot:
    return Slot(str(leaf.value).replace("@", "_"), role, leaf.level)


def as_recorded(
    gradients: Mapping[int, Expr], names: Mapping[Expr, str]
) -> tuple[dict[int, Expr], dict[Expr, str]]:
    """The gradients as standard ops compute them, and the author's names for their parts."""
    products = ir.rewrite(gradients.values(), lambda n: lower(n) if n.op == "pow" else n)
    recorded: dict[int, Expr] = {}
    new_names: dict[Expr, str] = {}
    # Each has its own gates: another gradient's conditions may read tensors that were not saved.
    for k, gradient in gradients.items():
        root = products[gradient]
        gated = insert_gates([root], finite_branches(ir.walk([root])))
        recorded[k] = gated[root]
        new_names |= {gated[products[n]]: s for n, s in names.items() if products.get(n) in gated}
    return recorded, new_names


def plan_formula(spec: OpSpec, formula: Formula) -> FormulaPlan:
    may_reread_outputs = formula.outputs_are_exact and "bool" not in formula.dtypes
    gradients: dict[int, Expr | None] = {}
    if positions := differentiable_positions(spec, formula):
        by_name = express_by_saved(formula, derive(formula))
        gradients = {k: by_name.get(spec.tensors[k].name) for k in positions}
    statistics = _name_statistics(spec, formula, [g for g in gradients.values() if g is not None])
    results = [
        *(
            (Slot(o.value.name, Role.OUTPUT, o.level, o.dtype), o.expression)
            for o in formula.outputs
        ),
        *(
            (Slot(leaf.value, Role.STATISTIC, Level.SLICE), node)
            for node, leaf in statistics.items()
        ),
    ]
    forward = schedule(input_slots(spec, formula), results, formula.names, may_reread_outputs)
    backward = _plan_backward(spec, formula, gradients, statistics) if gradients else None
    return FormulaPlan(formula, forward, statistics, backward)


def _name_statistics(spec: OpSpec, formula: Formula, gradients: list[Expr]) -> dict[Expr, Expr]:
    namer = Namer(value.name for value in (*spec.args, *spec.outputs))
    return {
        node: ir.tensor(
            namer.claim(formula.names[node]) if node in formula.names else namer.numbered(node.op),
            Level.SLICE,
        )
        for node in reusable_reductions(formula, gradients)
    }


def _plan_backward(
    spec: OpSpec,
    formula: Formula,
    gradients: Mapping[int, Expr | None],
    statistics: Mapping[Expr, Expr],
) -> BackwardPlan:
    present = {k: gradient for k, gradient in gradients.items() if gradient is not None}
    cached = ir.rewrite(present.values(), replacing=statistics)
    # A statistic has no history, so higher orders need the tensors that it came from as well.
    reads = {k: set(ir.tensors_in([gradient, cached[gradient]])) for k, gradient in present.items()}
    candidates = (
        (Role.INPUT, formula.inputs),
        (Role.OUTPUT, [output.leaf for output in formula.outputs]),
        (Role.STATISTIC, statistics.values()),
    )
    saved = tuple(
        Saved(leaf, role, position, needed_by)
        for role, leaves in candidates
        for position, leaf in enumerate(leaves)
        if (needed_by := tuple(k for k in present if leaf in reads[k]))
    )
    cotangents = [output.cotangent for output in formula.outputs if output.has_gradient]
    read_by_kernel = set(ir.tensors_in(cached[gradient] for gradient in present.values()))
    inputs = {
        leaf: leaf_slot(leaf, Role.INPUT)
        for leaf in (*cotangents, *(item.leaf for item in saved))
        if leaf in read_by_kernel
    }
    kernel = None
    if not all(gradient in cotangents for gradient in present.values()):
        results = [(gradient_slot(spec, k), cached[gradient]) for k, gradient in present.items()]
        names = {cached[node]: name for node, name in formula.names.items() if node in cached}
        kernel = schedule(inputs, results, names, may_reread_outputs=False)
    recorded, names = as_recorded(present, formula.names)
    return BackwardPlan(gradients, recorded, names, saved, kernel)
