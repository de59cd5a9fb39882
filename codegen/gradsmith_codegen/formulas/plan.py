"""Everything that an emitter needs of a formula op, in no target language."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..definitions.spec import FLOAT_DTYPES, OpSpec
from ..naming import Namer
from . import ir
from .derive import derive
from .gates import insert_gates
from .ir import PER_ELEMENT, Expr, Role
from .model import Formula, Output, identifier
from .overflow import finite_branches
from .primitives import expand_power
from .saved import express_by_saved, reusable_reductions
from .schedule import KernelPlan, Slot, SlotRole, schedule
from .target import Target


@dataclass(frozen=True)
class Saved:
    """A tensor that the node may wrap."""

    leaf: Expr  # an argument, an output or a statistic
    position: int  # among the tensor arguments, or among what the forward kernel returns
    needed_by: tuple[int, ...]  # positions among the tensor arguments


@dataclass(frozen=True)
class BackwardPlan:
    # By position among the tensor arguments. None where the gradient is exactly zero.
    gradients: Mapping[int, Expr | None]
    # The same with gates, as standard ops compute them when they are to be differentiated again.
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


def input_slots(formula: Formula) -> dict[Expr, Slot]:
    return {x: Slot(x.value, SlotRole.INPUT, x.indices, x.type.dtype) for x in formula.inputs}


def output_slot(output: Output) -> Slot:
    return Slot(output.value.name, SlotRole.OUTPUT, output.indices, output.dtype)


def gradient_slot(spec: OpSpec, position: int) -> Slot:
    tensor = spec.tensors[position]
    name = f"{tensor.name}_grad"
    return Slot(name, SlotRole.GRADIENT, PER_ELEMENT, tensor.dtype, "sum", position)


def leaf_slot(leaf: Expr, role: SlotRole) -> Slot:
    return Slot(identifier(leaf), role, leaf.indices)


def saved_tensors(
    formula: Formula, kept: Iterable[Expr], reads: Mapping[int, set[Expr]]
) -> tuple[Saved, ...]:
    """`kept` is what forward returns after the outputs, and `reads` what each gradient reads."""
    returned = [*(output.leaf for output in formula.outputs), *kept]
    return tuple(
        Saved(leaf, position, needed_by)
        for position, leaf in (*enumerate(formula.inputs), *enumerate(returned))
        if (needed_by := tuple(k for k in reads if leaf in reads[k]))
    )


def as_recorded(
    gradients: Sequence[Expr], names: Mapping[Expr, str]
) -> tuple[dict[Expr, Expr], dict[Expr, str]]:
    """Each gradient as standard ops compute it, and the author's names for their parts."""
    products = ir.rewrite(gradients, expand_power)
    recorded: dict[Expr, Expr] = {}
    new_names: dict[Expr, str] = {}
    # Each has its own gates: another gradient's conditions may read tensors that were not saved.
    for gradient in gradients:
        root = products[gradient]
        gated = insert_gates([root], finite_branches(ir.walk([root])))
        recorded[gradient] = gated[root]
        new_names |= ir.moved(ir.moved(names, products), gated)
    return recorded, new_names


def plan_formula(spec: OpSpec, formula: Formula, target: Target) -> FormulaPlan:
    may_reread_outputs = formula.outputs_are_exact and "bool" not in formula.dtypes
    gradients: dict[int, Expr | None] = {}
    if positions := differentiable_positions(spec, formula):
        by_leaf = express_by_saved(formula, derive(formula), target)
        gradients = {k: by_leaf.get(formula.inputs[k]) for k in positions}
    statistics = _name_statistics(spec, formula, [g for g in gradients.values() if g is not None])
    forward = forward_kernel(formula, statistics, target, may_reread_outputs)
    backward = _plan_backward(spec, formula, gradients, statistics, target) if gradients else None
    return FormulaPlan(formula, forward, statistics, backward)


def forward_kernel(
    formula: Formula, statistics: Mapping[Expr, Expr], target: Target, may_reread_outputs: bool
) -> KernelPlan:
    results = [(output_slot(output), output.expression) for output in formula.outputs]
    results += [(leaf_slot(leaf, SlotRole.STATISTIC), node) for node, leaf in statistics.items()]
    return schedule(input_slots(formula), results, formula.names, target, may_reread_outputs)


def _name_statistics(spec: OpSpec, formula: Formula, gradients: list[Expr]) -> dict[Expr, Expr]:
    namer = Namer(value.name for value in (*spec.args, *spec.outputs))
    return {
        node: ir.tensor(
            namer.claim(formula.names[node]) if node in formula.names else namer.numbered(node.op),
            Role.STATISTIC,
            node.indices,
        )
        for node in reusable_reductions(formula, gradients)
    }


def _plan_backward(
    spec: OpSpec,
    formula: Formula,
    gradients: Mapping[int, Expr | None],
    statistics: Mapping[Expr, Expr],
    target: Target,
) -> BackwardPlan:
    present = {k: gradient for k, gradient in gradients.items() if gradient is not None}
    cached = ir.rewrite(present.values(), replacing=statistics)
    # A statistic has no history, so higher orders need the tensors that it came from as well.
    reads = {k: set(ir.tensors_in([gradient, cached[gradient]])) for k, gradient in present.items()}
    saved = saved_tensors(formula, statistics.values(), reads)
    adjoints = [output.adjoint for output in formula.outputs if output.has_gradient]
    read_by_kernel = set(ir.tensors_in(cached[gradient] for gradient in present.values()))
    inputs = {
        leaf: leaf_slot(leaf, SlotRole.INPUT)
        for leaf in (*adjoints, *(item.leaf for item in saved))
        if leaf in read_by_kernel
    }
    kernel = None
    if not all(gradient in adjoints for gradient in present.values()):
        results = [(gradient_slot(spec, k), cached[gradient]) for k, gradient in present.items()]
        names = ir.moved(formula.names, cached)
        kernel = schedule(inputs, results, names, target, may_reread_outputs=False)
    gated, names = as_recorded(list(present.values()), formula.names)
    recorded = {k: gated[gradient] for k, gradient in present.items()}
    return BackwardPlan(gradients, recorded, names, saved, kernel)
