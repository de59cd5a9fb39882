"""Inside `shard_map`, an array's type says along which axes of the mesh it differs."""

from __future__ import annotations

from typing import Any

import jax


def varying_axes(tree: Any) -> frozenset[Any]:
    return frozenset().union(*map(_axes_of, jax.tree.leaves(tree)))


def as_varying(tree: Any, axes: frozenset[Any]) -> Any:
    """Marks each array as differing along `axes`. The gradient of that is a sum over them."""

    def marked(array: Any) -> Any:
        missing = tuple(axes - _axes_of(array))
        return jax.lax.pcast(array, missing, to="varying") if missing else array

    return jax.tree.map(marked, tree) if axes else tree


def _axes_of(array: Any) -> Any:
    return jax.typeof(array).manual_axis_type.varying
