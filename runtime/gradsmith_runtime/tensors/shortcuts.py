"""Where the gradient of a pick can skip a node, which would make it dense.

Without these, `xs.T[i]` in a loop, or a backward pass for each `xs[i]`, would pay for all of `xs`.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from ..launch.native import Shape
from .grad_mode import is_grad_enabled
from .node import GradNode, GradNodeAccumulation
from .region_nodes import add_values
from .regions import RegionGradient, Total
from .strides import Window, is_nested
from .tensor import Tensor, adopt

# A smaller gradient is made dense sooner than its window is worked out.
_WORTH_A_WINDOW = 1024


class Placement(NamedTuple):
    """Where a view lies in its base, and that base's history."""

    window: Window
    shape: Shape
    edge: tuple[GradNode, int]


def note_placement(view: Tensor, base: Tensor) -> None:
    if view._data.size < _WORTH_A_WINDOW or not (is_grad_enabled() and view._edge and base._edge):
        return
    node, is_inside = view._edge[0], view._storage is base._storage
    if is_inside and not hasattr(node, "placement") and is_nested(base._data):
        node.placement = Placement(Window.of(view._data, base._data), base.shape, base._edge)


def skip_node(
    node: GradNode, grad: RegionGradient | Total, goals: Container[Any] | None
) -> list[Any] | None:
    """The edges and gradients to go on with in place of `node`, or None if it must run."""
    if isinstance(grad, Total):
        return None
    if isinstance(node, GradNodeAccumulation):
        return [(), ()] if goals is None and _add_to_leaf(node, grad) else None
    placement = getattr(node, "placement", None)
    if placement is None or grad.region.window or not _are_unseen(node, placement, goals or ()):
        return None
    region = copy.copy(grad.region)
    region.window = placement.window
    return [(placement.edge,), (RegionGradient(grad.value, region, placement.shape),)]


def _are_unseen(node: GradNode, placement: Placement, goals: Container[Any]) -> bool:
    """Whether only plain views, whose gradients nobody asks for, lead from `node` to the base."""
    while node.order < placement.edge[0].order:
        if node.hooks or node.has_authored_gradient or (node, 0) in goals:
            return False
        if node.output_count != 1 or len(node.edges) != 1 or (edge := node.edges[0]) is None:
            return False
        if edge == placement.edge:
            return True
        node = edge[0]
    return False


def _references(leaf: GradNodeAccumulation) -> tuple[int, ...]:
    return tuple(map(sys.getrefcount, (leaf.grad, leaf.grad._data, leaf.grad._storage)))


def _lone_references() -> tuple[int, ...]:
    leaf = GradNodeAccumulation()
    leaf.grad = adopt(np.empty(0))
    return _references(leaf)


_LONE = _lone_references()


def _add_to_leaf(leaf: GradNodeAccumulation, grad: RegionGradient) -> bool:
    """Adds to the leaf's `grad` in place, if nobody holds that and so could see it change."""
    with leaf._lock():
        if is_grad_enabled() or type(leaf.grad) is not Tensor or _references(leaf) != _LONE:
            return False
        total = leaf.grad
        flags = total._data.flags
        is_private = flags.owndata and flags.writeable and not total._storage.borrowed
        if not is_private or total._edge or not grad.region.fits(total._data):
            return False
        add_values(total._data, grad)
        return True
