"""Calls on DTensors: each rank makes the call on its own shards.

DTensor moves the data, and differentiates the moves. So every order and every device follows, which
a rule for each registered op would not give.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

from ..differentiation import Values
from ..rules import Compiled
from ..sharding import Splits, plan_call
from .internals import IS_BEFORE_2_13, is_recording


def mesh_of(tensors: Values) -> Any:
    """None unless there is a DTensor. Its module takes long to import."""
    kind = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
    return next((x.device_mesh for x in tensors if isinstance(x, kind)), None)


def on_shards(
    rule: Compiled, call: Callable[[Values, Any], Values], tensors: Values, attributes: Any
) -> Values:
    if (mesh := mesh_of(tensors)) is None:
        return call(tensors, attributes)
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    def distributed(name: str, x: Any) -> Any:
        if x is None or (isinstance(x, DTensor) and x.device_mesh == mesh):
            return x
        if isinstance(x, DTensor) or (x.ndim and name != rule.position):
            raise ValueError(f"{rule.op}: {name} must be a DTensor on the mesh of the others")
        return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim)

    def splits_of(x: Any) -> Splits:
        splits: dict[int, list[int]] = {}
        for mesh_axis, placement in enumerate(() if x is None else x.placements):
            if type(placement) is Shard:
                splits.setdefault(placement.dim, []).append(mesh_axis)
        return splits

    def placements(splits: Splits) -> list[Any]:
        axes = {mesh_axis: axis for axis, mesh_axes in splits.items() for mesh_axis in mesh_axes}
        return [Shard(axes[k]) if k in axes else Replicate() for k in range(mesh.ndim)]

    def local(x: Any, splits: Splits) -> Any:
        # Where the call is split and the tensor is not, each rank has a part of its gradient.
        pairs = zip(placements(splits), placements(plan.outputs[0]), strict=True)
        of_gradient = [Partial() if a.is_replicate() and b.is_shard() else a for a, b in pairs]
        if list(x.placements) != placements(splits):
            x = x.redistribute(mesh, placements(splits))
        part = x.to_local(grad_placements=of_gradient)
        if IS_BEFORE_2_13 and part.requires_grad and not is_recording():
            part.register_hook(refuse_higher_orders)
        return part

    def refuse_higher_orders(grad: Any) -> None:
        """There, the gradient of `to_local` silently loses its history."""
        if grad is not None and grad.requires_grad:
            raise NotImplementedError(f"{rule.op}: create_graph on DTensors needs PyTorch 2.13")

    tensors = [*map(distributed, rule.tensors, tensors)]
    plan = plan_call(rule, tensors, attributes, [*map(splits_of, tensors)])
    parts = [None if x is None else local(x, s) for x, s in zip(tensors, plan.tensors, strict=True)]
    outputs = zip(call(parts, attributes), plan.outputs, plan.output_shapes, strict=True)
    return [
        DTensor.from_local(
            part.contiguous(),
            mesh,
            placements(splits),
            shape=torch.Size(shape),
            stride=torch.empty(shape, device="meta").stride(),
        )
        for part, splits, shape in outputs
    ]
