"""Loads a package's CUDA kernels into a driver, and keeps the program for each kind of call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from gradsmith_runtime.launch.layouts import DTYPES
from gradsmith_runtime.launch.native import DType, Kernel, Shape, core
from gradsmith_runtime.packages.package import CUDA_PLANS, Package
from gradsmith_runtime.toolchain.cuda import Unit, units_of

from ..differentiation import Values
from ..layouts import Result, layout_of
from .plans import Call, Passes, Stages
from .program import Address, Program, View, dense_strides

_CALLS_KEPT = 256


class Driver(Hashable, Protocol):
    """Loads the kernels for one kind of device."""

    architecture: str
    launcher: int  # the address of a function like cuLaunchKernel

    def load(self, unit: Unit, package: Package) -> Callable[[str], int]:
        """A function from a kernel's name to its handle."""


class Prepared(NamedTuple):
    words: bytes
    scratch_bytes: int

    def run(self, addresses: list[int], stream: int) -> None:
        """Takes the address of each input and result that is there, and then of the scratch."""
        core.run_gpu(self.words, addresses, stream)


class Layout(NamedTuple):
    """How an array lies in memory."""

    dtype: DType
    shape: Shape
    strides: Shape
    is_narrowed: bool = False


class GpuKernel:
    def __init__(self, package: Package, name: str, plan: Passes | Stages) -> None:
        self._package, self._plan = package, plan
        self.of_cpu: Kernel = getattr(package.kernels, name)
        self.has_stages = isinstance(plan, Stages)
        self.prepare = functools.lru_cache(_CALLS_KEPT)(self._prepare)
        self._solved: dict[Any, tuple[Sequence[Result | None], Call]] = {}

    def fits(self, dtype: DType) -> bool:
        """Whether its tiles do, for that element type."""
        return self._plan.fits(layout_of(self.of_cpu).arithmetic(dtype))

    def solve(
        self, dtype: DType, inputs: Sequence[Layout | None], scalars: Values, settings: Any
    ) -> tuple[Sequence[Result | None], Call]:
        """What to allocate, and the call. `settings` are the C kernel's keywords."""
        variant, packed = self.of_cpu.pack(dtype, *scalars)
        key = (dtype, *inputs, packed, repr(settings))
        if known := self._solved.get(key):
            return known
        shapes, strides = [x and x.shape for x in inputs], [x and x.strides for x in inputs]
        solution = layout_of(self.of_cpu).solve(dtype, shapes, scalars, strides, **settings)
        pairs = zip(inputs, solution.aligned, strict=True)
        arrays = [x and _aligned(x, shape) for x, shape in pairs]
        arrays += [result and _of_result(result) for result in solution.results]
        made = solution.results, call_with(variant, solution.shape, solution.axes, arrays, packed)
        if len(self._solved) >= _CALLS_KEPT:
            self._solved.clear()
        self._solved[key] = made
        return made

    def _prepare(self, driver: Driver, call: Call) -> Prepared:
        key_of = _functions(driver, self._package, self._plan.source, call.dtype.name)
        program = Program(sum(view is not None for view in call.views), key_of)
        self._plan.add_to(program, layout_of(self.of_cpu), call)
        return Prepared(program.words, program.scratch_bytes)


def call_with(
    variant: int, shape: Shape, axes: Shape, arrays: Sequence[Layout | None], attributes: bytes
) -> Call:
    numbers = iter(range(len(arrays)))
    views = tuple([x and View(Address(next(numbers)), *x) for x in arrays])
    return Call(DTYPES[variant], shape, axes, views, attributes)


def _aligned(given: Layout, shape: Shape | None) -> Layout:
    """The same, with more axes of length 1."""
    assert shape is not None
    strides = (x for x, length in zip(given.strides, given.shape, strict=True) if length != 1)
    # An empty array may have strides of 0, which would pass for broadcasting.
    own = dense_strides(shape) if 0 in shape else [0 if n == 1 else next(strides) for n in shape]
    return Layout(given.dtype, shape, tuple(own))


def _of_result(result: Result) -> Layout:
    own = Layout(result.dtype, result.shape, dense_strides(result.shape, result.order))
    return _aligned(own, result.aligned)


@functools.cache
def _functions(driver: Driver, package: Package, source: str, dtype: str) -> Callable[[str], int]:
    """From a kernel's name to its key. Unlike a handle, that holds in any process."""
    units = units_of(package.manifest, lambda path: (package.folder / path).read_bytes())
    unit = next(x for x in units if (x.name, x.dtype) == (source, dtype))
    handle_of = driver.load(unit, package)

    @functools.cache
    def key_of(name: str) -> int:
        key = int(unit.digest(name, driver.architecture)[:15], 16)
        core.publish_gpu(key, handle_of(name), driver.launcher)
        return key

    return key_of


@functools.cache
def gpu_kernels(package: Package) -> dict[str, GpuKernel]:
    """By the names of the CPU's. There are none unless it was generated with `--cuda`."""
    if CUDA_PLANS not in package.files:
        return {}
    plans = import_module(f"{package.root}.{CUDA_PLANS.removesuffix('.py').replace('/', '.')}")
    return {name: GpuKernel(package, name, plan) for name, plan in plans.KERNELS.items()}


class GpuOp:
    """The CUDA kernels of one op."""

    def __init__(self, package: Package, name: str) -> None:
        self._kernels, self._name = gpu_kernels(package), name

    def __bool__(self) -> bool:
        return f"{self._name}_forward" in self._kernels

    def kernel(self, suffix: str, dtype: DType) -> GpuKernel | None:
        """A backward kernel reads statistics, which only the forward kernel leaves."""
        both = [self._kernels.get(f"{self._name}_{x}") for x in ("forward", suffix)]
        return both[1] if all(kernel and kernel.fits(dtype) for kernel in both) else None
