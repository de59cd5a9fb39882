"""The ops of the gallery as steps, and the memory that a step takes."""

import ctypes
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from .. import steps
from ..measure import Builder
from ..settings import ROOT
from ..timing import Array, Step, to_arrays
from .operands import Operands, operands

GALLERY = ROOT / "examples" / "indexed"


def step_of(make: Builder, function: steps.Function, given: Operands) -> Step:
    return make(function, list(given.inputs.values()), given.cotangent, given.constants)


def gradsmith_step(op: str, given: Operands) -> Step:
    """Compiles this op alone."""
    import gradsmith as gs

    texts = ((GALLERY / name).read_text() for name in ("ops.yaml", "recurrences.yaml"))
    [entry] = (entry for text in texts for entry in yaml.safe_load(text) if entry["op"] == op)
    function = getattr(gs.define_ops(yaml.safe_dump([entry])), op)
    return step_of(steps.gradsmith_step, first_output(function), given)


def first_output(function: steps.Function) -> steps.Function:
    def call(*inputs: Any) -> Any:
        out = function(*inputs)
        return out[0] if isinstance(out, tuple) else out

    return call


def peak(build: Builder, op: str, sizes: Mapping[str, int]) -> tuple[float, list[Array]]:
    build(op, operands(op, n=16))()  # loads the code
    step = build(op, operands(op, **sizes))
    # Freed memory that stayed resident would be reused, and hide a part of the peak.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to what is resident now
    before = _peak_so_far()
    tensors = step()
    growth = _peak_so_far() - before
    results = to_arrays(tensors)
    return max(0, growth - sum(array.nbytes for array in results)), results


def _peak_so_far() -> int:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)
