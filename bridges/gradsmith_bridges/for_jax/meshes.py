"""Calls on arrays that are split among devices: each makes the call on its own shards.

On an explicit mesh the types say how they are split, and the whole op goes into `shard_map`. On an
automatic one only XLA knows, and it asks each launch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.dispatch import prim_requires_devices_during_lowering
from jax.experimental.custom_partitioning import SdyShardingRule, custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from ..differentiation import Values, present, scatter
from ..rules import Compiled
from ..sharding import Splits, choose_splits, plan_call
from .xla import Launch

# JAX names the devices only when it lowers a program that has such a primitive.
may_partition = prim_requires_devices_during_lowering.add


def _splits(spec: PartitionSpec) -> Splits:
    return {k: x if isinstance(x, tuple) else (x,) for k, x in enumerate(spec) if x is not None}


def _spec(splits: Splits, rank: int) -> PartitionSpec:
    return PartitionSpec(*(splits.get(axis) for axis in range(rank)))


def on_shards(
    rule: Compiled, call: Callable[[Values, Any], Values], tensors: Values, attributes: Any
) -> Values:
    shardings = [None if x is None else jax.typeof(x).sharding for x in tensors]
    splits = [_splits(x.spec) if x else {} for x in shardings]
    names = {name for own in splits for axes in own.values() for name in axes}
    if not names:
        return call(tensors, attributes)
    mesh = next(x.mesh for x, own in zip(shardings, splits, strict=True) if x and own)
    plan = plan_call(rule, tensors, attributes, splits)
    given, absent = present(tensors), [None] * len(tensors)
    specs = tuple(_spec(plan.tensors[k], tensors[k].ndim) for k in given)
    mapped = jax.shard_map(
        lambda *parts: list(call(scatter(parts, given, absent), attributes)),
        mesh=mesh,
        in_specs=specs,
        out_specs=[*map(_spec, plan.outputs, map(len, plan.output_shapes))],
        axis_names=names,
    )

    @jax.jit
    def run(*arrays: Any) -> Any:
        return mapped(*jax.reshard(arrays, tuple(NamedSharding(mesh, spec) for spec in specs)))

    outputs: Values = run(*(tensors[k] for k in given))
    return outputs


def typed_as(array: Any, kind: Any) -> Any:
    """The array with the dtype and the sharding of an abstract value."""
    array = array.astype(kind.dtype)
    is_moved = kind.sharding.mesh.explicit_axes and jax.typeof(array).sharding != kind.sharding
    return jax.reshard(array, kind.sharding) if is_moved else array


class Partition:
    """How a launch is split. Its operands have all of its outer axes."""

    def __init__(self, launch: Launch, operands: Values) -> None:
        self._launch, self._count = launch, len(operands)
        free = [k for k, n in enumerate(launch.shape) if n > 1 and k not in launch.whole_axes]
        self._shapes = [*(x.shape for x in operands), *(x.aligned for x in launch.results)]
        self._places = [{k: k for k in free if shape[k] != 1} for shape in self._shapes]

    def _chosen(self, operands: Values) -> Splits:
        given = [_splits(x.sharding.spec) for x in operands]
        return choose_splits(self._places[: self._count], given)

    def _shardings(self, mesh: Any, splits: Splits) -> tuple[NamedSharding, ...]:
        return tuple(
            NamedSharding(mesh, _spec({k: splits[k] for k in own if k in splits}, len(shape)))
            for own, shape in zip(self._places, self._shapes, strict=True)
        )

    def of_results(self, mesh: Any, operands: Values, *_: Any) -> tuple[NamedSharding, ...]:
        return self._shardings(mesh, self._chosen(operands))[self._count :]

    def _divided(self, mesh: Any, operands: Values, _: Any) -> Any:
        launch, count, splits = self._launch, self._count, self._chosen(operands)
        whole = NamedSharding(mesh, _spec(splits, len(launch.shape)))
        local = launch.with_shape(whole.shard_shape(launch.shape))
        # The gradient of a broadcast tensor has a part on each device.
        lacks = [
            tuple(name for k in splits if k not in own for name in splits[k])
            for own in self._places[count:]
        ]
        found = self._shardings(mesh, splits)
        return (
            mesh,
            lambda *xs: tuple(map(_summed, local.run(*xs), lacks)),
            found[count:],
            found[:count],
        )

    def run(self, *operands: Any) -> Values:
        factors: Any = tuple(
            tuple(f"outer{k}" if k in own else f"own{position}_{k}" for k in range(len(shape)))
            for position, (own, shape) in enumerate(zip(self._places, self._shapes, strict=True))
        )
        rule = SdyShardingRule(factors[: self._count], factors[self._count :])
        split: Any = custom_partitioning(lambda *arrays: tuple(self._launch.run(*arrays)))
        split.def_partition(self._divided, self.of_results, sharding_rule=rule)
        made: Values = split(*operands)
        return made


def _summed(array: Any, names: tuple[Any, ...]) -> Any:
    wide = array.astype(jnp.promote_types(array.dtype, jnp.float32))
    return jax.lax.psum(wide, names).astype(array.dtype) if names else array
