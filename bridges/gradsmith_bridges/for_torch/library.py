"""Registers kernels with PyTorch's dispatcher, for compile, export and vmap.

A call on plain tensors goes round the dispatcher, which costs more than a small kernel.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from types import ModuleType
from typing import Any, TypeVar, cast

import torch

from gradsmith_runtime.launch.native import DType, Kernel
from gradsmith_runtime.launch.shapes import Shapes, broadcast_shapes, reduced_axes, with_rank
from gradsmith_runtime.packages.package import package_of

from ..cuda.kernels import GpuKernel, GpuOp
from ..differentiation import Op, Values, present, scatter, shapes_of
from ..framework import Framework
from ..kernel_ops import without_kernel
from ..layouts import layout_of
from ..rules import Backward, Compiled, Formula, Rule
from . import arrays, autograd, devices, gpus, internals
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .registration import (
    TRACED_TYPES,
    Attributes,
    define,
    define_mapped,
    returned,
    with_floats_apart,
    with_floats_back,
)

# By namespace and name. An op stays for good, since a loaded program knows it only by those.
_registered: dict[tuple[str, str], Any] = {}
_dtype_of = attrgetter("dtype")
_Made = TypeVar("_Made")


def registered(register: Callable[..., _Made], rule: Rule, name: str, rules: ModuleType) -> _Made:
    """What `register(rule, name, library)` gave the first time.

    The namespace comes from the definitions alone, so that a program loads in any process. A
    package that is imported again has the same definitions, and so uses the same registered ops.
    """
    package = package_of(rules)
    namespace = re.sub(r"\W", "_", f"{package.name}_{package.digest}", flags=re.ASCII)
    name = re.sub(r"\W", lambda found: f"_u{ord(found[0]):04x}", name, flags=re.ASCII)
    if (namespace, name) not in _registered:
        library = torch.library.Library(namespace, "FRAGMENT")
        _registered[namespace, name] = register(rule, name, library)
    return cast(_Made, _registered[namespace, name])


class TorchLauncher:
    """Registers an op for each kernel.

    The forward one takes the tensors, the attributes, and how many leading axes vmap has added.
    It is differentiable on any device, which an exported program relies on.
    """

    _op: Op

    def __init__(self, fw: Framework[Any], rule: Compiled, name: str, library: Any) -> None:
        self._fw, self._rule, self._name, self._library = fw, rule, name, library
        self._attributes = Attributes(rule.attributes)
        self._types = [*["Tensor?"] * len(rule.tensors), *self._attributes.types, "int"]
        self._forward = define(
            library,
            f"{name}_forward",
            self._types,
            len(rule.results),
            self._forward_on_device,
            functools.partial(self._forward_with, functools.partial(_fake, rule.kernel)),
            self._forward_batched,
        )
        self._gpu_op: GpuOp | None = None
        self._backwards = [
            _BackwardOp(rule.op, x, name, library, self._gpu_kernel) for x in rule.backwards
        ]

    def use(self, gpu_op: GpuOp) -> None:
        """Packages of the same definitions share a launcher, though only some have CUDA."""
        self._gpu_op = self._gpu_op or gpu_op

    def _gpu_kernel(self, suffix: str, dtype: DType, tensors: Values) -> GpuKernel | None:
        if self._gpu_op and gpus.are_on_cuda(tensors) and not devices.is_writing_onnx():
            return self._gpu_op.kernel(suffix, dtype)
        return None

    def _forward_kernel(self, tensors: Values) -> GpuKernel | None:
        return self._gpu_kernel("forward", self._element_type(tensors), tensors)

    def _element_type(self, tensors: Values) -> DType:
        return self._rule.result_type(self._rule.element_type(tensors, self._fw.dtype_of))

    def _is_portable(self, tensors: Values) -> bool:
        has_kernel = devices.has_c_kernels(tensors) or self._forward_kernel(tensors)
        return not (has_kernel or self._is_kept_whole)

    def serve(self, op: Op) -> None:
        op.is_registered = True
        if not hasattr(self, "_op"):
            self._op, name = op, f"{self._name}_forward"
            self._library.impl(name, self._differentiable, "Autograd")
            self._library.impl(name, self._transformed, internals.BEFORE_TRANSFORMS)

    def _differentiable(self, *given: Any) -> Any:
        tensors = given[: len(self._rule.tensors)]
        if self._is_portable(tensors) or autograd.is_differentiated(tensors):
            return returned(self._per_example(autograd.apply_keeping, given))
        with internals.below_autograd():
            return returned(self._forward(*given))

    def _transformed(self, *given: Any) -> Any:
        with autograd.inside_registered_op():
            return returned(self._per_example(autograd.apply_keeping, given))

    def _per_example(self, apply: Callable[..., Values], given: Values) -> Values:
        """Calls the op as it was called, under as many vmaps."""
        tensors, attributes, batch = self._forward_parts(given)
        there, absent = present(tensors), [None] * len(tensors)
        sizes = broadcast_shapes(tensors[k].shape[:batch] for k in there) or ()

        def call(*arrays: Any) -> Any:
            return tuple(apply(self._op, scatter(arrays, there, absent), attributes))

        for _ in range(batch):
            call = torch.vmap(call)
        arrays = [tensors[k] for k in there]
        results: Values = call(
            *(x.expand(*sizes, *x.shape[batch:]) if batch else x for x in arrays)
        )
        return results

    @property
    def _is_kept_whole(self) -> bool:
        """A captured graph would have the portable form without our gradients."""
        return internals.is_capturing() and not devices.is_writing_onnx()

    @functools.cached_property
    def _mapped(self) -> Callable[..., Values]:
        name, count = f"{self._name}_mapped", len(self._rule.results)
        return define_mapped(
            self._library, name, self._types, count, self._forward, self._forward_batched
        )

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        rule, given = self._rule, arrays.plain_arrays(tensors)
        if given is not None:
            scalars, settings = rule.launch_arguments(given, attributes, keeps)
            dtype = rule.result_type(rule.element_type(given, _dtype_of))
            return arrays.launch(rule.kernel, dtype, given, scalars, settings)
        if (kernel := self._forward_kernel(tensors)) and gpus.are_plain(tensors):
            scalars, settings = rule.launch_arguments(tensors, attributes, keeps)
            return gpus.launch(kernel, self._element_type(tensors), tensors, scalars, settings)
        if self._is_portable(tensors):
            return without_kernel(self._fw, rule, tensors, attributes, keeps)
        op = self._mapped if autograd.is_under_own_transform() else self._forward
        return op(*tensors, *self._attributes.encoded(attributes), 0)

    def _forward_on_device(self, *given: Any) -> Values:
        tensors = given[: len(self._rule.tensors)]
        if devices.has_c_kernels(tensors):
            return self._forward_with(functools.partial(_run, self._rule.kernel), *given)
        if kernel := self._forward_kernel(tensors):
            return self._forward_with(functools.partial(gpus.launch, kernel), *given)
        return self._per_example(
            lambda _, xs, attributes: without_kernel(self._fw, self._rule, xs, attributes, True),
            given,
        )

    def _forward_parts(self, given: Values) -> tuple[Values, Any, int]:
        count = len(self._rule.tensors)
        return given[:count], self._attributes.decoded(given[count:-1]), given[-1]

    def _forward_with(self, launch: Callable[..., Values], *given: Any) -> Values:
        rule, (tensors, attributes, batch) = self._rule, self._forward_parts(given)
        scalars, settings = rule.launch_arguments(tensors, attributes, True)
        if batch and isinstance(rule, Formula) and rule.draws:
            scalars = [*scalars[:-1], scalars[-1] - batch]
        if batch and "axis" in settings:
            rank = max(x.ndim for x in tensors if x is not None) - batch
            axes = reduced_axes(rule.op, settings["axis"], rank)
            settings["axis"] = tuple(axis + batch for axis in axes)
        return launch(self._element_type(tensors), tensors, scalars, settings)

    def _forward_batched(self, size: int, in_dims: Any, *given: Any) -> Values:
        rule, (tensors, attributes, batch) = self._rule, self._forward_parts(given)
        scalars, _ = rule.launch_arguments(tensors, attributes, True)
        # One example is checked, or the batch axis could pass for one that the layout asks for.
        shapes = _example_shapes(tensors, in_dims)
        example = layout_of(rule.kernel).solve(rule.dtypes[0], shapes, scalars, axis=())
        aligned = _batch_first(tensors, in_dims, example.aligned)
        return self._mapped(*aligned, *given[len(tensors) : -1], batch + 1)

    def backward(
        self, number: int, dtype: DType, operands: Values, scalars: Values, settings: Any
    ) -> Values | None:
        return self._backwards[number](dtype, operands, scalars, settings)


class _BackwardOp:
    """It takes what its kernel does, and gives an empty tensor for an unwanted gradient."""

    def __init__(
        self,
        op: str,
        backward: Backward,
        name: str,
        library: Any,
        gpu_kernel: Callable[[str, DType, Values], GpuKernel | None],
    ) -> None:
        self._gpu_kernel = functools.partial(gpu_kernel, backward.suffix)
        self._op, self._kernel, self._axis_counts = op, backward.kernel, backward.axis_counts
        layout = self._layout = layout_of(backward.kernel)
        types = [
            *["Tensor?"] * len(layout.inputs),
            *["SymInt[]?"] * len(backward.axis_counts),
            *("ScalarType", "int[]", "bool[]"),
            *["Scalar?"] * layout.attribute_count,
            *TRACED_TYPES,
        ]
        self._registered = define(
            library,
            f"{name}_{backward.suffix}",
            types,
            len(layout.results),
            functools.partial(self._launch_with, self._on_device),
            functools.partial(self._launch_with, functools.partial(_fake, backward.kernel)),
            self._batched,
        )

    def __call__(
        self, dtype: DType, operands: Values, scalars: Values, settings: Any
    ) -> Values | None:
        given = arrays.plain_arrays(operands)
        if given is not None:
            return arrays.launch(self._kernel, dtype, given, scalars, settings)
        kernel = self._gpu_kernel(dtype, operands)
        if kernel and gpus.are_plain(operands):
            return gpus.launch(kernel, dtype, operands, scalars, settings)
        if not (kernel or devices.has_c_kernels(operands)):
            return None
        shapes, wanted, scalars = settings["shapes"], settings["wanted"], with_floats_apart(scalars)
        rank = max(len(shape) for shape in shapes if shape is not None)
        axes = reduced_axes(self._op, settings["axis"], rank)
        found = self._registered(*operands, *shapes, TORCH_DTYPES[dtype], axes, wanted, *scalars)
        pairs = zip(self._layout.results, found, strict=True)
        return [grad if wanted[slot.argument] else None for slot, grad in pairs]

    def _on_device(self, dtype: DType, operands: Values, scalars: Values, settings: Any) -> Values:
        if kernel := self._gpu_kernel(dtype, operands):
            return gpus.launch(kernel, dtype, operands, scalars, settings)
        if not devices.has_c_kernels(operands):
            raise ValueError(
                f"{self._op}: this program calls a backward kernel, and there is none for "
                f"{devices.device_of(operands)}. Trace the program on that device."
            )
        return _run(self._kernel, dtype, operands, scalars, settings)

    def _parts(self, given: Values) -> tuple[Any, Values, Values, dict[str, Any]]:
        first = len(self._layout.inputs)
        last = first + len(self._axis_counts)
        shapes = [None if shape is None else tuple(shape) for shape in given[first:last]]
        dtype, axes, wanted, *scalars = given[last:]
        settings = {"axis": tuple(axes), "shapes": shapes, "wanted": wanted}
        return dtype, given[:first], scalars, settings

    def _launch_with(self, launch: Callable[..., Values], *given: Any) -> Values:
        dtype, operands, scalars, settings = self._parts(given)
        scalars = with_floats_back(scalars)
        found = launch(NUMPY_DTYPES[dtype], operands, scalars, settings)
        device = devices.device_of(operands) or "cpu"
        return [torch.empty(0, dtype=dtype, device=device) if x is None else x for x in found]

    def _batched(self, size: int, in_dims: Any, *given: Any) -> Values:
        dtype, operands, scalars, settings = self._parts(given)
        shapes = _example_shapes(operands, in_dims)
        example = self._layout.solve(NUMPY_DTYPES[dtype], shapes, scalars, **settings)
        rank, later = len(example.shape), [axis + 1 for axis in example.axes]
        pairs = zip(settings["shapes"], self._axis_counts, strict=True)
        found = self._registered(
            *_batch_first(operands, in_dims, example.aligned),
            *(None if s is None else (size, *with_rank(s, rank + count)) for s, count in pairs),
            *(dtype, later, settings["wanted"], *scalars),
        )
        return [
            grad.reshape((size, *result.shape) if result else (size, 0))
            for result, grad in zip(example.results, found, strict=True)
        ]


def _run(kernel: Kernel, dtype: DType, tensors: Values, scalars: Values, settings: Any) -> Values:
    given = [None if tensor is None else arrays.as_array(tensor) for tensor in tensors]
    return arrays.launch(kernel, dtype, given, scalars, settings)


def _fake(kernel: Kernel, dtype: DType, tensors: Values, scalars: Values, settings: Any) -> Values:
    """Results with the shapes and strides that the kernel would give them."""
    strides = [None if tensor is None else tensor.stride() for tensor in tensors]
    solution = layout_of(kernel).solve(dtype, shapes_of(tensors), scalars, strides, **settings)
    device = devices.device_of(tensors) or "cpu"
    return [
        x and torch.empty_permuted(x.shape, x.order, dtype=TORCH_DTYPES[x.dtype], device=device)
        for x in solution.results
    ]


def _example_shapes(tensors: Values, in_dims: Sequence[Any]) -> Shapes:
    """The shapes as the function under vmap sees them."""
    return [
        None if x is None else tuple(n for axis, n in enumerate(x.shape) if axis != dim)
        for x, dim in zip(tensors, in_dims, strict=False)
    ]


def _batch_first(tensors: Values, in_dims: Sequence[Any], aligned: Shapes) -> list[Any]:
    """Views with the `aligned` shapes of one example, behind one more axis for the batch."""
    views = []
    for tensor, dim, shape in zip(tensors, in_dims, aligned, strict=False):
        if shape is not None:
            tensor = tensor.unsqueeze(0) if dim is None else tensor.movedim(dim, 0)
            tensor = tensor.reshape((tensor.shape[0], *shape))
        views.append(tensor)
    return views
