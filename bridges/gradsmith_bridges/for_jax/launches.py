"""A launch as a primitive, which vmap widens and a mesh of devices splits."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from gradsmith_runtime.launch.native import Shape

from ..differentiation import Values, present
from .meshes import Partition, may_partition
from .varying import as_varying, varying_axes
from .xla import HAS_HANDLER, Launch, overflow_message


def run(launch: Launch, operands: Values, aligned: Sequence[Shape]) -> Values:
    call = functools.partial(_call, launch, tuple(aligned), *operands)
    made: Values = _awaited(launch.op, call) if launch.may_fail else call()
    return made


def _awaited(op: str, call: Callable[[], Any]) -> Any:
    """Outside jit, an overflow or a failed check is raised here, and as itself."""
    try:
        return jax.block_until_ready(call())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if overflow_message(op) in str(error):
            raise OverflowError(overflow_message(op)) from None
        if fault := re.search(rf"(Index|Value)Error: ({re.escape(op)}: .*)", str(error)):
            raise (IndexError if fault[1] == "Index" else ValueError)(fault[2]) from None
        raise


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _call(launch: Launch, shapes: Sequence[Shape], *tensors: Any) -> list[Any]:
    operands = [tensor.reshape(shape) for tensor, shape in zip(tensors, shapes, strict=True)]
    with jax.named_scope(launch.op):
        made = _launch_p.bind(*as_varying(operands, varying_axes(operands)), launch=launch)
    return [array.reshape(x.shape) for array, x in zip(made, launch.results, strict=True)]


def _result_types(*operands: Any, launch: Launch) -> list[Any]:
    if not operands:
        return [jax.core.ShapedArray(x.aligned, x.dtype) for x in launch.results]
    # Any that is on a mesh says which one, and along which axes of shard_map they all vary.
    model = next((x for x in operands if not x.sharding.mesh.empty), operands[0])
    shardings = Partition(launch, operands).of_results(model.sharding.mesh, operands)
    return [
        model.update(shape=x.aligned, dtype=x.dtype, weak_type=False, sharding=sharding)
        for x, sharding in zip(launch.results, shardings, strict=True)
    ]


def _batch(batch: Any, operands: Values, axes: Sequence[int | None], *, launch: Launch) -> Any:
    if not present(axes):
        return _launch_p.bind(*operands, launch=launch), [None] * len(launch.results)
    pairs = zip(operands, axes, strict=True)
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return _launch_p.bind(*moved, launch=launch.with_batch(batch.size)), [0] * len(launch.results)


def _lower(context: Any, *operands: Any, launch: Launch) -> Any:
    devices = getattr(context.module_context.axis_context, "num_devices", 1)
    is_split = devices > 1 and operands and HAS_HANDLER
    function = Partition(launch, context.avals_in).run if is_split else launch.run
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


_launch_p = Primitive("gradsmith_launch")
_launch_p.multiple_results = True
_launch_p.def_impl(lambda *operands, launch: launch.run(*operands))
_launch_p.def_abstract_eval(_result_types)
batching.fancy_primitive_batchers[_launch_p] = _batch
mlir.register_lowering(_launch_p, _lower)
may_partition(_launch_p)
