"""Forward plus backward of the ops in ops.yaml and more_ops.yaml."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import yaml

from .. import steps
from ..measure import Builder, Case, measure
from ..report import Table
from ..settings import COMPILE, EAGER, GRADSMITH, JAX, ROOT, Settings, Shape
from ..timing import Array, Step

DEFINITIONS = ROOT / "benchmarks" / "ops.yaml"
MORE_DEFINITIONS = DEFINITIONS.with_name("more_ops.yaml")
SHAPES = ((32, 128), (256, 1024), (4096, 1024))
# Only this suite runs the second file, and these shapes.
_ODD_SHAPES = ((24, 200), (2100, 1536))

_ONE_PER_COLUMN = {"alpha", "weight", "bias"}
_ONE_RESULT_PER_ROW = {"cosine_similarity", "huber_loss", "soft_cross_entropy"}


def run(settings: Settings) -> list[Table]:
    shapes = sorted(SHAPES + _ODD_SHAPES) if settings.shapes == SHAPES else settings.shapes
    names = (*settings.ops, *settings.more_ops)
    cases = (case(op, *operands(op, shape)) for op in names for shape in shapes)
    rows = measure(cases, settings.frameworks(EAGER, COMPILE, JAX), settings)
    caption = "Forward plus backward in float32. The peers run the same formula in their plain ops."
    return [Table(caption, "µs", rows, summarised=True, panel="Without subscripts")]


def tensor_names(*files: Path) -> dict[str, list[str]]:
    """The tensor arguments of each op in the files, or else in both."""
    files = files or (DEFINITIONS, MORE_DEFINITIONS)
    entries = [entry for file in files for entry in yaml.safe_load(file.read_text())]
    return {entry["op"]: re.findall(r"Tensor (\w+)", entry["args"]) for entry in entries}


def operands(op: str, shape: Shape, axis: int = 1) -> tuple[list[Array], Array]:
    """Seeded inputs, and a cotangent."""
    random = np.random.default_rng(0)
    inputs = [
        random.uniform(0.5, 1.5, shape[1]).astype(np.float32)
        if name in _ONE_PER_COLUMN
        else random.standard_normal(shape, np.float32)
        for name in tensor_names()[op]
    ]
    out_shape = (shape[1 - axis],) if op in _ONE_RESULT_PER_ROW else shape
    return inputs, random.standard_normal(out_shape, np.float32)


def case(
    op: str,
    inputs: Sequence[Array],
    cotangent: Array,
    builders: Mapping[str, Builder] | None = None,
    like: str | None = None,
) -> Case:
    """An op of either file, or with other `builders`, an op that has the arguments of `like`."""
    definitions = MORE_DEFINITIONS if op in tensor_names(MORE_DEFINITIONS) else DEFINITIONS
    builders = builders or {
        GRADSMITH: partial(_gradsmith, definitions),
        EAGER: _eager,
        COMPILE: _compile,
        JAX: _jax,
    }
    names = ["out", *(f"{name}_grad" for name in tensor_names()[like or op])]
    rows, columns = inputs[0].shape
    return Case(f"{op} {rows}x{columns}", builders, (op, inputs, cotangent), names)


@cache
def load_ops(definitions: Path) -> ModuleType:
    import gradsmith as gs

    return gs.load_ops(definitions)


def _gradsmith(definitions: Path, op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    return steps.gradsmith_step(getattr(load_ops(definitions), op), inputs, cotangent)


def _eager(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    from .. import torch_formulas

    return steps.eager_step(getattr(torch_formulas, op), inputs, cotangent)


def _compile(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    from .. import torch_formulas

    # Forgets earlier cases, whose guards would cost time and count towards the recompile limit.
    steps.import_torch().compiler.reset()
    return steps.compile_step(getattr(torch_formulas, op), inputs, cotangent)


def _jax(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    from .. import jax_formulas

    return steps.jax_step(getattr(jax_formulas, op), inputs, cotangent)
