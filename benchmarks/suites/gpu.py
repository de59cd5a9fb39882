"""The ops of ops.yaml and of the gallery on a GPU, called from PyTorch."""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

from .. import steps
from ..agreement import require_agreement
from ..indexed.operands import Operands, operands
from ..indexed.ours import GALLERY, first_output
from ..report import Row, Table, announce
from ..settings import COMPILE, COPY, EAGER, GRADSMITH, BenchmarkError, Settings, Shape
from ..timing import Step, to_arrays
from . import ops

DEVICE = "cuda"
_SHAPES = ((16_384, 4096),)  # far more than a GPU's cache holds
_ABOUT_COPY = (
    " `copy` reads and writes as many bytes as the inputs, the output and their gradients have, so "
    "`vs copy` is the share of its bandwidth that gradsmith reaches."
)


def run(settings: Settings) -> list[Table]:
    import gradsmith as gs

    from .. import torch_formulas
    from ..indexed import torch_formulas as indexed_formulas

    plain = gs.load_ops(ops.DEFINITIONS, cuda=True).torch
    gallery = gs.load_ops(GALLERY / "ops.yaml", cuda=True).torch
    row, name = partial(_row, settings), _name_of_gpu()
    shapes = _SHAPES if settings.shapes == ops.SHAPES else settings.shapes
    rows = [
        row(f"{op} {m}x{n}", getattr(plain, op), getattr(torch_formulas, op), _operands(op, (m, n)))
        for op in settings.ops
        for m, n in shapes
    ]
    indexed = [
        row(op, first_output(getattr(gallery, op)), getattr(indexed_formulas, op), operands(op))
        for op in settings.indexed_ops
    ]
    caption = f"Forward plus backward in float32 on {name}.{_ABOUT_COPY}"
    tables = (
        Table(caption, "µs", rows, True, COPY),
        Table("The gallery.", "µs", indexed, True, COPY),
    )
    return [table for table in tables if table.rows]


def _name_of_gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        raise BenchmarkError("the suite gpu needs a GPU, and a build of PyTorch for CUDA")
    return torch.cuda.get_device_name()


def _operands(op: str, shape: Shape) -> Operands:
    inputs, cotangent = ops.operands(op, shape)
    return Operands(dict(zip(ops.tensor_names()[op], inputs, strict=True)), cotangent)


def _row(
    settings: Settings, label: str, ours: steps.Function, theirs: steps.Function, given: Operands
) -> Row:
    import torch

    announce(label)
    torch.compiler.reset()
    compiled = torch.compile(theirs, fullgraph=True, dynamic=False)
    functions = {GRADSMITH: ours, EAGER: theirs, COMPILE: compiled}
    arrays = (list(given.inputs.values()), given.cotangent, given.constants)
    tensor = partial(torch.tensor, device=DEVICE)
    made = {
        name: steps.backward_step(tensor, functions[name], *arrays)
        for name in settings.frameworks(EAGER, COMPILE)
    }
    results = {name: to_arrays([x.cpu() for x in step()]) for name, step in made.items()}
    require_agreement(label, given.result_names, results)
    size = sum(array.nbytes for array in (*given.inputs.values(), given.cotangent))
    source, target = torch.ones((2, size), dtype=torch.uint8, device=DEVICE)
    made[COPY] = lambda: [target.copy_(source)]
    wait = torch.get_device_module(DEVICE).synchronize
    return Row(label, {name: _time(step, wait, settings.seconds) for name, step in made.items()})


def _time(step: Step, wait: Callable[[], Any], seconds: float) -> float:
    """The median of five batches. The host runs ahead within a batch, as it does in training."""

    def batch(calls: int) -> float:
        wait()
        start = perf_counter()
        for _ in range(calls):
            step()
        wait()
        return (perf_counter() - start) / calls

    calls = max(1, int(seconds / 5 / batch(2)))
    return median(batch(calls) for _ in range(5))
