"""The ops of ops.yaml away from their home ground: float64, transposed, and along axis 0."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from types import ModuleType

import numpy as np
import yaml

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, Settings, Shape
from ..timing import Array, Step
from . import ops

_REDUCING = ("rms_norm", "layer_norm", "softmax", "cosine_similarity")


def run(settings: Settings) -> list[Table]:
    kinds = {
        "In float64.": _in_float64,
        "With transposed inputs, and a cotangent that is not.": _transposed,
        "The ops that reduce, along axis 0.": _along_axis_0,
    }
    tables = []
    for caption, cases_of in kinds.items():
        cases = (c for op in settings.ops for s in settings.shapes for c in cases_of(op, s))
        if rows := measure(cases, settings.frameworks(EAGER), settings):
            tables.append(Table(caption, "µs", rows, summarised=True))
    return tables


def _in_float64(op: str, shape: Shape) -> Iterator[Case]:
    inputs, cotangent = ops.operands(op, shape)
    yield ops.case(op, [x.astype(np.float64) for x in inputs], cotangent.astype(np.float64))


def _transposed(op: str, shape: Shape) -> Iterator[Case]:
    inputs, cotangent = ops.operands(op, shape)
    yield ops.case(op, [np.asfortranarray(x) for x in inputs], cotangent)


def _along_axis_0(op: str, shape: Shape) -> Iterator[Case]:
    if op in _REDUCING:
        inputs, cotangent = ops.operands(op, shape, axis=0)
        yield ops.case(op, inputs, cotangent, {GRADSMITH: _gradsmith, EAGER: _eager})


@cache
def _ops_along_axis_0() -> ModuleType:
    import gradsmith as gs

    entries = [e for e in yaml.safe_load(ops.DEFINITIONS.read_bytes()) if e["op"] in _REDUCING]
    for entry in entries:
        entry["args"] = entry["args"].replace(")", ", int axis = 0)")
    return gs.define_ops(yaml.safe_dump(entries))


def _gradsmith(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    return steps.gradsmith_step(getattr(_ops_along_axis_0(), op), inputs, cotangent)


def _eager(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    from .. import torch_formulas

    return steps.eager_step(partial(getattr(torch_formulas, op), axis=0), inputs, cotangent)
