"""Print: shows a tensor on its way forward, and its gradient on the way back."""

from __future__ import annotations

import itertools
import sys
import threading
from collections import Counter
from types import FrameType
from typing import Any

from gradsmith_ops.ops import _print
from gradsmith_runtime.engine.backward import is_recomputing
from gradsmith_runtime.tensors.attributes import as_int
from gradsmith_runtime.tensors.operands import as_tensors
from gradsmith_runtime.tensors.selected_rows import SelectedRows
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from .loops.lod import LoDTensor
from .text import on_one_line

_PHASES = ("forward", "backward", "both")

# Reentrant, since a stream's `write` may print too.
_lock = threading.RLock()
_times_printed: Counter[tuple[object, bool]] = Counter()


def _values(tensor: Tensor, summarize: int) -> str:
    shown = tensor._data.flat[: None if summarize == -1 else summarize].tolist()
    words = [f"{item:g}" if isinstance(item, float) else str(item) for item in shown]
    return f"[{' '.join(words + (['...'] if len(shown) < tensor.size else []))}]"


def _place_of(frame: FrameType) -> object:
    """The file, lines and columns of the call that `frame` is making."""
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    return frame.f_code.co_filename, next(positions)


def Print(  # noqa: N802
    x: TensorLike | LoDTensor | SelectedRows,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Any:
    """Writes `x` and later its gradient to `sys.stdout`, and returns `x` without copying it.

    Only a gradient that passes through the result is seen. `summarize` is how many values appear,
    -1 for all. A positive `first_n` limits how often this place in the source prints each phase.
    """
    first_n = as_int("Print", "first_n", first_n)
    summarize = as_int("Print", "summarize", summarize)
    if summarize < -1:
        raise ValueError(f"Print: summarize must be a count, or -1 for all, not {summarize}")
    if print_phase not in _PHASES:
        raise ValueError(
            f"Print: print_phase must be forward, backward or both, not {print_phase!r}"
        )
    inner = x.data if isinstance(x, LoDTensor) else x.value if isinstance(x, SelectedRows) else x
    (source,) = as_tensors("Print", ("x",), inner)
    name = source.name or "unnamed"
    lod = x.lod if isinstance(x, LoDTensor) and print_tensor_lod else None
    place = _place_of(sys._getframe(1)) if first_n > 0 else None

    # The graph keeps this function, so it must capture no tensor.
    def show(value: Tensor | SelectedRows, is_gradient: bool = True) -> None:
        with _lock:
            if first_n > 0:
                _times_printed[place, is_gradient] += 1
                if _times_printed[place, is_gradient] > first_n:
                    return
            dense = value.value if isinstance(value, SelectedRows) else value
            fields = {
                "message": message,
                "lod": lod,
                "shape": list(value.shape) if print_tensor_shape else None,
                "dtype": value.dtype if print_tensor_type else None,
                "rows": _values(value.rows, summarize) if isinstance(value, SelectedRows) else None,
                "data": _values(dense, summarize),
            }
            heading = f"Variable: {name}@GRAD" if is_gradient else f"Variable: {name}"
            lines = [heading] if print_tensor_name else []
            lines += [f"  - {key}: {text}" for key, text in fields.items() if text is not None]
            print("".join(f"{on_one_line(line)}\n" for line in lines), end="", flush=True)

    out = _print(source)
    out.name = source.name
    if print_phase != "backward" and not is_recomputing.get():
        show(x if isinstance(x, SelectedRows) else out, is_gradient=False)
    if print_phase != "forward" and (node := out.grad_fn):
        node.hooks_of(0).viewer = show
    if isinstance(x, LoDTensor):
        return LoDTensor(out, x.lod)
    return x.with_value(out) if isinstance(x, SelectedRows) else out
