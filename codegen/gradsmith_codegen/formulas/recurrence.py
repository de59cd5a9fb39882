"""Plans a formula with `carry`. Its backward is a recurrence too, which runs back in time.

Forward keeps each state as it was before each time step, if a gradient reads it. Those histories
are hidden outputs of the node, so higher orders differentiate through them and recompute nothing.
"""

from __future__ import annotations

from ..definitions.spec import OpSpec
from . import ir
from .derive import derive
from .ir import PER_ELEMENT, Expr, Role
from .model import Formula, State
from .plan import (
    BackwardPlan,
    FormulaPlan,
    as_recorded,
    differentiable_positions,
    gradient_slot,
    input_slots,
    leaf_slot,
    output_slot,
    saved_tensors,
)
from .saved import deciding_by_inputs
from .schedule import Slot, SlotRole, schedule
from .target import Target

# True at the first time step. The driver starts every state at 0, and a choice does the rest.
IS_FIRST = ir.tensor("is_first", Role.IS_FIRST, PER_ELEMENT, ir.CONDITION)


def history_adjoint(history: Expr) -> Expr:
    return ir.tensor(history.value, Role.HISTORY_ADJOINT, history.indices)


def start_names(formula: Formula) -> list[str]:
    """The tensor arguments that lack the time axis."""
    return [leaf.value for leaf in ir.tensors_in(state.start for state in formula.states)]


def _carried(state: State) -> Expr:
    return ir.tensor(state.name, Role.CARRIED, PER_ELEMENT)


def plan_recurrence(spec: OpSpec, formula: Formula, target: Target) -> FormulaPlan:
    states = formula.states
    has_gradients = differentiable_positions(spec, formula)
    backward = _plan_backward(spec, formula, target) if has_gradients else None
    saved = backward.saved if backward else ()
    kept = [item.leaf for item in saved if item.leaf.role is Role.STATE_BEFORE]
    entering = {
        s.before: _carried(s) if s.start is ir.ZERO else ir.where(IS_FIRST, s.start, _carried(s))
        for s in states
    }
    written = [
        *((output_slot(output), output.expression) for output in formula.outputs),
        *((leaf_slot(leaf, SlotRole.STATISTIC), leaf) for leaf in kept),
        *((Slot(state.name, SlotRole.STATE, PER_ELEMENT), state.after) for state in states),
    ]
    started = ir.rewrite((expression for _, expression in written), replacing=entering)
    inputs = input_slots(formula)
    if any(state.start is not ir.ZERO for state in states):
        inputs[IS_FIRST] = Slot("is_first", SlotRole.INPUT, PER_ELEMENT, "bool")
    names = ir.moved(formula.names, started)
    names |= {entering[state.before]: f"{state.name}_before" for state in states}
    results = [(slot, started[expression]) for slot, expression in written]
    forward = schedule(inputs, results, names, target, False, carried=[_carried(s) for s in states])
    return FormulaPlan(formula, forward, {leaf: leaf for leaf in kept}, backward)


def _plan_backward(spec: OpSpec, formula: Formula, target: Target) -> BackwardPlan:
    states, positions = formula.states, differentiable_positions(spec, formula)
    wanted = {*(formula.inputs[k] for k in positions), *(state.before for state in states)}
    adjoints = deciding_by_inputs(formula, derive(formula))
    adjoints = {leaf: adjoint for leaf, adjoint in adjoints.items() if leaf in wanted}
    read = set(ir.tensors_in(adjoints.values()))
    histories = [state.before for state in states if state.before in read]
    earlier = []  # for each state, the adjoint that goes to the time step before
    for state in states:
        adjoint = adjoints.get(state.before, ir.ZERO)
        earlier.append(adjoint + history_adjoint(state.before) if state.before in read else adjoint)
        if state.start in wanted:
            at_start, direct = ir.where(IS_FIRST, earlier[-1], 0), adjoints.get(state.start)
            adjoints[state.start] = at_start if direct is None else direct + at_start
    # With an adjoint of zero for an unused input, every gradient comes from the one kernel.
    gradients = {k: adjoints.get(formula.inputs[k], ir.ZERO) for k in positions}
    always = ir.tensors_in(earlier)
    reads = {k: {*always, *ir.tensors_in([gradient])} for k, gradient in gradients.items()}
    saved = saved_tensors(formula, histories, reads)
    carried = [state.adjoint for state in states]
    results = [(gradient_slot(spec, k), gradient) for k, gradient in gradients.items()]
    for state, adjoint in zip(states, earlier, strict=True):
        results.append((Slot(f"{state.name}_grad", SlotRole.STATE, PER_ELEMENT), adjoint))
    # Saved tensors come last, so that the gradients follow their memory order.
    wrapped = [item.leaf for item in saved]
    others = [x for x in ir.tensors_in(e for _, e in results) if x not in (*carried, *wrapped)]
    inputs = {leaf: leaf_slot(leaf, SlotRole.INPUT) for leaf in (*others, *wrapped)}
    kernel = schedule(inputs, results, formula.names, target, False, carried=carried)
    gated, names = as_recorded([*gradients.values(), *earlier], formula.names)
    recorded = {k: gated[gradient] for k, gradient in gradients.items()}
    return BackwardPlan(gradients, recorded, names, saved, kernel, tuple(gated[x] for x in earlier))
