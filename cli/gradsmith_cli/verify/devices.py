"""Runs each CUDA kernel beside the C kernel of the same name, and compares all that they give."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

import gradsmith as gs
from gradsmith_bridges.cuda.kernels import Driver, GpuKernel, Layout, Prepared, gpu_kernels
from gradsmith_bridges.cuda.program import View
from gradsmith_bridges.halves import HALVES, is_float_dtype
from gradsmith_bridges.layouts import layout_of
from gradsmith_runtime.errors import MissingDerivativeError
from gradsmith_runtime.launch.native import Array, DType
from gradsmith_runtime.packages.package import Package
from gradsmith_runtime.tensors.operands import FLOAT32

from .checks import MismatchError
from .trials import Trial

# Sums are taken in another order.
_UNITS_IN_LAST_PLACE = {2: 2, 4: 512, 8: 2**16}  # by the size of an item


class Device(Protocol):
    @property
    def driver(self) -> Driver: ...

    def run_on_copies(self, prepared: Prepared, buffers: Sequence[Array]) -> None: ...


def _unwritten(size: int) -> Array:
    return np.full(size, 0xFF, np.uint8)  # NaN, or -1


def _array(view: View, buffer: Array) -> Array:
    strides = [stride * view.dtype.itemsize for stride in view.strides]
    return as_strided(buffer.view(view.dtype), view.shape, strides)


def run_on_device(
    device: Device, kernel: GpuKernel, dtype: DType, *arguments: Any, **settings: Any
) -> list[Array | None]:
    """Takes what the C kernel takes, and gives its results as a list."""
    layout = layout_of(kernel.of_cpu)
    given, scalars = arguments[: len(layout.inputs)], arguments[len(layout.inputs) :]
    # A formula takes any strides, but no framework has negative ones.
    order: Any = "C" if kernel.has_stages else "K"
    inputs = [None if x is None else x.copy(order) for x in given]
    layouts = [
        None if x is None else Layout(x.dtype, x.shape, tuple(n // x.itemsize for n in x.strides))
        for x in inputs
    ]
    results, call = kernel.solve(dtype, layouts, scalars, settings)
    prepared, views = kernel.prepare(device.driver, call), call.views[len(inputs) :]
    made = {k: _unwritten(x.span * x.dtype.itemsize) for k, x in enumerate(views) if x}
    buffers = [x.ravel("K") for x in inputs if x is not None]
    device.run_on_copies(prepared, [*buffers, *made.values(), _unwritten(prepared.scratch_bytes)])
    return [
        _array(view, made[k]).reshape(result.shape) if view and result else None
        for k, (view, result) in enumerate(zip(views, results, strict=True))
    ]


def _difference(ours: Array, theirs: Array) -> str | None:
    is_close = ours == theirs
    if is_float_dtype(ours.dtype):
        units, epsilon = _UNITS_IN_LAST_PLACE[ours.itemsize], float(np.spacing(ours.dtype.type(1)))
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        size = abs(theirs).max(initial=1, where=np.isfinite(theirs))
        is_close = np.isclose(ours, theirs, 0, units * epsilon * size, equal_nan=True)
    if is_close.all():
        return None
    place = tuple(np.argwhere(~is_close)[0].tolist())
    return f"{ours[place]} at {place}, where C gives {theirs[place]}"


class Comparison:
    """Takes the place of a C kernel, whose results it returns."""

    def __init__(self, device: Device, name: str, kernel: GpuKernel, with_halves: bool) -> None:
        self._device, self._name, self._kernel = device, name, kernel
        self._with_halves = with_halves
        self.into = kernel.of_cpu.into
        self.count = 0

    def __call__(self, dtype: DType, *arguments: Any, **settings: Any) -> Any:
        made = self._kernel.of_cpu(dtype, *arguments, **settings)
        if self._kernel.fits(dtype):
            self.compare(made, dtype, *arguments, **settings)
            for half in HALVES if dtype == FLOAT32 and self._with_halves else ():
                # Our own tensors have no halves, so the same call stands in for a framework's.
                rounded = self._rounded(half, arguments)
                expected = self._kernel.of_cpu(half, *rounded, **settings)
                self.compare(expected, half, *rounded, **settings)
        return made

    def _rounded(self, half: DType, arguments: Sequence[Any]) -> list[Any]:
        slots = layout_of(self._kernel.of_cpu).inputs
        pairs = zip(arguments, slots, strict=False)
        arrays = [
            x if x is None or slot.dtype or x.dtype != FLOAT32 else x.astype(half)
            for x, slot in pairs
        ]
        return [*arrays, *arguments[len(slots) :]]

    def compare(self, made: Any, dtype: DType, *arguments: Any, **settings: Any) -> None:
        try:
            found = run_on_device(self._device, self._kernel, dtype, *arguments, **settings)
        except RuntimeError as error:
            raise MismatchError(f"{self._name}: {error}") from None
        expected = made if isinstance(made, tuple) else (made,)
        slots = layout_of(self._kernel.of_cpu).results
        for slot, ours, theirs in zip(slots, found, expected, strict=True):
            if (
                theirs is not None
                and ours is not None
                and (difference := _difference(ours, theirs))
            ):
                raise MismatchError(f"{slot.name} of {self._name} in {dtype} is {difference}")
        self.count += 1


@contextlib.contextmanager
def compared_with(
    device: Device, package: Package, with_halves: bool = True
) -> Iterator[dict[str, Comparison]]:
    """Meanwhile, each kernel of the package also runs on the device."""
    kernels = gpu_kernels(package)
    comparisons = {
        name: Comparison(device, name, kernel, with_halves) for name, kernel in kernels.items()
    }
    vars(package.kernels).update(comparisons)
    try:
        yield comparisons
    finally:
        vars(package.kernels).update({name: kernel.of_cpu for name, kernel in kernels.items()})


def run_to_second_order(trial: Trial, dtypes: Sequence[str]) -> None:
    """Calls each kernel of the op, in each of its float dtypes."""
    for dtype in [name for name in dtypes if name.startswith("float")] or ["float64"]:
        inputs = [gs.tensor(x.astype(dtype), requires_grad=True) for x in trial.points]
        with contextlib.suppress(MissingDerivativeError):
            # A recorded gradient need not come from a kernel.
            _gradients(trial(*inputs), inputs, create_graph=False)
            _gradients(_gradients(trial(*inputs), inputs, create_graph=True), inputs, False)


def _gradients(outputs: Sequence[Any], inputs: Sequence[Any], create_graph: bool) -> Sequence[Any]:
    random = np.random.default_rng(0)
    varied = [x for x in outputs if x is not None and x.requires_grad]
    seeds = [gs.tensor(random.standard_normal(x.shape).astype(x.dtype)) for x in varied]
    if not varied:
        return []
    return gs.grad(varied, inputs, seeds, create_graph=create_graph, allow_unused=True)
