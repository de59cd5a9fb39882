"""The standard layer_norm, softmax and gelu, beside PyTorch's hand-written kernels."""

from collections.abc import Sequence

from .. import steps
from ..measure import Builder, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, Settings
from ..timing import Array, Step
from . import ops

# Each with the op of ops.yaml whose operands it takes.
_LIKE = {"layer_norm": "layer_norm", "softmax": "softmax", "gelu": "mish"}


def run(settings: Settings) -> list[Table]:
    builders: dict[str, Builder] = {GRADSMITH: _gradsmith, EAGER: _eager}
    cases = (
        ops.case(op, *ops.operands(like, shape), builders, like)
        for op, like in _LIKE.items()
        for shape in settings.shapes
    )
    rows = measure(cases, settings.frameworks(EAGER), settings)
    caption = "The standard ops beside `torch.nn.functional`, forward plus backward in float32."
    return [Table(caption, "µs", rows, summarised=True)]


def _gradsmith(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    import gradsmith as gs

    return steps.gradsmith_step(getattr(gs, op), inputs, cotangent)


def _eager(op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    functional = steps.import_torch().nn.functional
    columns = inputs[0].shape[-1:]
    functions: dict[str, steps.Function] = {
        "layer_norm": lambda x, weight, bias: functional.layer_norm(x, columns, weight, bias),
        "softmax": lambda x: x.softmax(-1),
        "gelu": functional.gelu,
    }
    return steps.eager_step(functions[op], inputs, cotangent)
