"""A kernel's stages, and which of its outputs need each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..formulas.ir import Expr
from ..indexed.model import Array, Program
from ..indexed.traits import arrays_in
from .statements import Stage, Statement, Step, flattened, values_of


@dataclass(frozen=True)
class Kernel:
    program: Program  # with the axis of the lanes, if it has them
    stages: Sequence[Stage]
    stored: Sequence[Array]  # what the stages write besides the outputs
    serves: Mapping[Array, frozenset[Array]]  # for each of those, the outputs that need it
    lane_attributes: Sequence[Expr]


def finished_kernel(program: Program, stages: Sequence[Stage], of_lanes: Sequence[Expr]) -> Kernel:
    serves = _mark_serves(stages, program.outputs)
    stages = [stage for stage in stages if stage.serves]
    written = dict.fromkeys(array for stage in stages for array in stage.writes)
    stored = [array for array in written if array not in program.outputs]
    return Kernel(program, stages, stored, serves, of_lanes)


def reads_of(stage: Stage) -> list[Array]:
    return [array for array in _arrays_in(stage.body) if array not in stage.writes]


def _arrays_in(statements: Sequence[Statement]) -> list[Array]:
    return arrays_in(value for statement in flattened(statements) for value in values_of(statement))


def _mark_serves(
    stages: Sequence[Stage], outputs: Sequence[Array]
) -> dict[Array, frozenset[Array]]:
    """Tells each stage and step which outputs need it. Gives the same for each array."""
    needs, checked = dict[Array, set[Array]](), set[Array]()
    steps = {id(x): [y for y in flattened(x.body) if isinstance(y, Step)] for x in stages}
    for stage in stages:
        in_steps = {array for step in steps[id(stage)] for array in _arrays_in([step])}
        shared = [x for x in _arrays_in(stage.body) if x not in in_steps]
        for step in steps[id(stage)]:
            for array in step.arrays:
                needs.setdefault(array, set()).update(_arrays_in([step]))
        for array in stage.writes:
            needs.setdefault(array, set()).update(shared)
        checked.update(() if stage.writes else shared)
    serves: dict[Array, frozenset[Array]] = {}
    for output in outputs:
        waiting = [output, *checked]
        while waiting:
            if output not in serves.get(array := waiting.pop(), ()):
                serves[array] = serves.get(array, frozenset()) | {output}
                waiting += needs.get(array, ())
    for stage in stages:
        own = [serves.get(x, frozenset()) for x in stage.writes if x not in stage.windows]
        stage.serves = frozenset[Array]().union(*own) if own else frozenset(outputs)
        for step in steps[id(stage)]:
            step.is_optional = not stage.serves <= serves.get(step.arrays[0], frozenset())
    return serves
