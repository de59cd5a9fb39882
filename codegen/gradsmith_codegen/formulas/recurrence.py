"""Plans a formula with `carry`. Its backward is a recurrence too, from the last step to the first.

Forward keeps each state as it was before each step, if a gradient reads it. Those histories are
hidden outputs of the node, so higher orders differentiate through them and recompute nothing.
"""

from __future__ import annotations

from ..definitions.spec import OpSpec
from . import ir
from .derive import derive
from .ir import Expr, Level
from .model import Formula, State
from .plan import (
    BackwardPlan,
    FormulaPlan,
    Saved,
    as_recorded,
    differentiable_positions,
    gradient_slot,
    input_slots,
    leaf_slot,
)
from .saved import deciding_by_inputs
from .schedule import Role, Slot, schedule

# True at the first step. The driver starts every state at 0, and a choice does the rest.
IS_FIRST = ir.tensor("is@first", is_condition=True)


def history_cotangent(history: Expr) -> Expr:
    return ir.tensor(f"{history.value}@grad")


def start_names(formula: Formula) -> list[str]:
    """The tensor arguments that lack the step axis."""
    return [leaf.value for leaf in ir.tensors_in(state.start for state in formula.states)]


def _carried(state: State) -> Expr:
    return ir.tensor(f"{state.name}@carried")


def plan_recurrence(spec: OpSpec, formula: Formula) -> FormulaPlan:
    states = formula.states
    backward = _plan_backward(spec, formula) if differentiable_positions(spec, formula) else None
    kept = [item.leaf for item in backward.saved if item.role is Role.STATISTIC] if backward else []
    entering = {
        s.before: _carried(s) if s.start is ir.ZERO else ir.where(IS_FIRST, s.start, _carried(s))
        for s in states
    }
    written = [
        *(
            (Slot(o.value.name, Role.OUTPUT, Level.ELEMENT, o.dtype), o.expression)
            for o in formula.outputs
        ),
        *((leaf_slot(leaf, Role.STATISTIC), leaf) for leaf in kept),
        *((Slot(state.name, Role.STATE, Level.ELEMENT), state.after) for state in states),
    ]
    started = ir.rewrite((expression for _, expression in written), replacing=entering)
    inputs = input_slots(spec, formula)
    if any(state.start is not ir.ZERO for state in states):
        inputs[IS_FIRST] = Slot("is_first", Role.INPUT, Level.ELEMENT, "bool")
    names = {started[node]: name for node, name in formula.names.items() if node in started}
    names |= {entering[state.before]: f"{state.name}_before" for state in states}
    results = [(slot, started[expression]) for slot, expression in written]
    forward = schedule(inputs, results, names, False, carried=[_carried(s) for s in states])
    return FormulaPlan(formula, forward, {leaf: leaf for leaf in kept}, backward)


def _plan_backward(spec: OpSpec, formula: Formula) -> BackwardPlan:
    states, positions = formula.states, differentiable_positions(spec, formula)
    wanted = {*(spec.tensors[k].name for k in positions), *(s.before.value for s in states)}
    shares = deciding_by_inputs(formula, derive(formula))
    shares = {name: share for name, share in shares.items() if name in wanted}
    read = set(ir.tensors_in(shares.values()))
    histories = [state.before for state in states if state.before in read]
    earlier: dict[int, Expr] = {}
    for number, state in enumerate(states):
        share = shares.get(state.before.value, ir.ZERO)
        share = share + history_cotangent(state.before) if state.before in read else share
        earlier[-1 - number] = share
        if state.start.op == ir.TENSOR and state.start.value in wanted:
            at_start, own = ir.where(IS_FIRST, share, 0), shares.get(state.start.value)
            shares[state.start.value] = at_start if own is None else own + at_start
    # With a share of zero for an unused input, every gradient comes from the one kernel.
    gradients = {k: shares.get(spec.tensors[k].name, ir.ZERO) for k in positions}
    always = ir.tensors_in(earlier.values())
    reads = {k: {*always, *ir.tensors_in([gradient])} for k, gradient in gradients.items()}
    outputs = [output.leaf for output in formula.outputs]
    saved = tuple(
        Saved(leaf, role, first + position, needed_by)
        for role, leaves, first in (
            (Role.INPUT, formula.inputs, 0),
            (Role.OUTPUT, outputs, 0),
            (Role.STATISTIC, histories, len(outputs)),
        )
        for position, leaf in enumerate(leaves)
        if (needed_by := tuple(k for k in gradients if leaf in reads[k]))
    )
    carried = [state.cotangent for state in states]
    results = [
        *((gradient_slot(spec, k), gradient) for k, gradient in gradients.items()),
        *(
            (Slot(f"{s.name}_grad", Role.STATE, Level.ELEMENT), earlier[-1 - j])
            for j, s in enumerate(states)
        ),
    ]
    # Saved tensors come last, so that the gradients follow their memory order.
    wrapped = [item.leaf for item in saved]
    others = [
        x for x in ir.tensors_in(e for _, e in results) if x not in carried and x not in wrapped
    ]
    inputs = {leaf: leaf_slot(leaf, Role.INPUT) for leaf in (*others, *wrapped)}
    kernel = schedule(inputs, results, formula.names, False, carried=carried)
    recorded, names = as_recorded(gradients | earlier, formula.names)
    return BackwardPlan(gradients, recorded, names, saved, kernel)
