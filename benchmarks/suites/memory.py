"""What the ops of ops.yaml keep for backward, and how near they come to the speed of memory."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import steps
from ..measure import Builder, Case, measure
from ..processes import Worker
from ..report import Row, Table
from ..settings import COPY, EAGER, GRADSMITH, Settings, Shape
from ..timing import Array, Step
from . import ops


def run(settings: Settings) -> list[Table]:
    shape = max(settings.shapes, key=math.prod)
    frameworks = settings.frameworks(EAGER)
    kept: dict[str, dict[str, float]] = {op: {} for op in settings.ops}
    for framework in frameworks:
        with Worker(framework, settings.threads) as worker:
            for op in settings.ops:
                count = _wrapped_bytes if framework == GRADSMITH else _saved_bytes
                kept[op][framework] = worker.call(partial(count, op, shape))
    cases = (beside_a_copy(op, shape, int(kept[op][GRADSMITH])) for op in settings.ops)
    size = f"{shape[0]}x{shape[1]}"
    return [
        Table(
            f"Bytes kept for backward at {size}, inputs and outputs included.",
            "MiB",
            [Row(op, figures) for op, figures in kept.items()],
            summarised=True,
        ),
        Table(
            f"Forward plus backward at {size}, beside a copy that reads and writes as many bytes "
            "as the op must. `vs copy` is the share of the copy's bandwidth that the op reaches.",
            "µs",
            measure(cases, (*frameworks, COPY), settings),
        ),
    ]


def _wrapped_bytes(op: str, shape: Shape) -> int:
    import gradsmith as gs

    leaves = [gs.tensor(array, requires_grad=True) for array in ops.operands(op, shape)[0]]
    node = getattr(ops.load_ops(ops.DEFINITIONS), op)(*leaves).grad_fn
    return sum(wrapper.nbytes for wrapper in node.tensor_wrappers.values())


def _saved_bytes(op: str, shape: Shape) -> int:
    from .. import torch_formulas

    torch = steps.import_torch()
    storages = {}

    def note(tensor: Any) -> Any:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    leaves = [torch.tensor(array, requires_grad=True) for array in ops.operands(op, shape)[0]]
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        getattr(torch_formulas, op)(*leaves)
    return sum(storage.nbytes() for storage in storages.values())


def beside_a_copy(op: str, shape: Shape, kept: int) -> Case:
    inputs, cotangent = ops.operands(op, shape)
    # Each input is read and its gradient written; the output is written and its cotangent read.
    moved = 2 * sum(array.nbytes for array in (*inputs, cotangent)) + kept
    case = ops.case(op, inputs, cotangent)
    builders: dict[str, Builder] = {**case.builders, COPY: partial(_copy, moved // 2)}
    return replace(case, label=op, builders=builders, yardsticks=(COPY,))


def _copy(size: int, *_: object) -> Step:
    threads = int(os.environ["OMP_NUM_THREADS"])
    sources, targets = np.ones((2, threads, size // threads), np.uint8)
    pool = ThreadPoolExecutor(threads)

    def step() -> Sequence[Array]:
        list(pool.map(np.copyto, targets, sources))
        return ()

    return step
