"""Print: shows a tensor on its way forward, and its gradient on the way back."""

from __future__ import annotations

import itertools
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from types import FrameType
from typing import Any

from gradsmith_ops.ops import _print
from gradsmith_runtime.engine.backward import is_recomputing
from gradsmith_runtime.launch.native import Array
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


@dataclass(frozen=True)
class _Printer:
    name: str | None  # None leaves the heading out
    message: str | None
    lod: list[list[int]] | None
    summarize: int
    shows_shape: bool
    shows_dtype: bool
    first_n: int
    place: object

    def show(self, value: Tensor | SelectedRows, is_gradient: bool = True) -> None:
        with _lock:
            if self.first_n > 0:
                if _times_printed[self.place, is_gradient] >= self.first_n:
                    return
                _times_printed[self.place, is_gradient] += 1
            print(self._block(value, is_gradient), end="", flush=True)

    def _block(self, value: Tensor | SelectedRows, is_gradient: bool) -> str:
        dense = value.value if isinstance(value, SelectedRows) else value
        fields = {
            "message": self.message,
            "lod": self.lod,
            "shape": list(value.shape) if self.shows_shape else None,
            "dtype": value.dtype if self.shows_dtype else None,
            "rows": self._values(value.rows._data) if isinstance(value, SelectedRows) else None,
            "data": self._values(dense._data),
        }
        lines = (
            [] if self.name is None else [f"Variable: {self.name}{'@GRAD' if is_gradient else ''}"]
        )
        lines += [f"  - {key}: {text}" for key, text in fields.items() if text is not None]
        return "".join(f"{on_one_line(line)}\n" for line in lines)

    def _values(self, data: Array) -> str:
        shown = data.flat[: None if self.summarize == -1 else self.summarize].tolist()
        words = [f"{item:g}" if isinstance(item, float) else str(item) for item in shown]
        return f"[{' '.join(words + (['...'] if len(shown) < data.size else []))}]"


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
    first_n, summarize = (
        as_int("Print", "first_n", first_n),
        as_int("Print", "summarize", summarize),
    )
    if summarize < -1:
        raise ValueError(f"Print: summarize must be a count, or -1 for all, not {summarize}")
    if print_phase not in _PHASES:
        raise ValueError(
            f"Print: print_phase must be forward, backward or both, not {print_phase!r}"
        )
    inner = x.data if isinstance(x, LoDTensor) else x.value if isinstance(x, SelectedRows) else x
    (source,) = as_tensors("Print", ("x",), inner)
    printer = _Printer(
        name=str(source.name or "unnamed") if print_tensor_name else None,
        message=message,
        lod=x.lod if isinstance(x, LoDTensor) and print_tensor_lod else None,
        summarize=summarize,
        shows_shape=print_tensor_shape,
        shows_dtype=print_tensor_type,
        first_n=first_n,
        place=_place_of(sys._getframe(1)) if first_n > 0 else None,
    )
    out = _print(source)
    out.name = source.name
    if print_phase != "backward" and not is_recomputing.get():
        printer.show(x if isinstance(x, SelectedRows) else out, is_gradient=False)
    if print_phase != "forward" and (node := out.grad_fn):
        node.hooks_of(0).viewer = printer.show
    if isinstance(x, LoDTensor):
        return LoDTensor(out, x.lod)
    return x.with_value(out) if isinstance(x, SelectedRows) else out
