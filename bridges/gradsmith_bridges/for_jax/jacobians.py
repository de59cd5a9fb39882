"""A linear primitive that stands for an op's Jacobian times the tangents.

Reverse mode transposes it, and so finds the op's gradient rule. Only forward mode evaluates it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import Primitive, unmapped_aval
from jax.interpreters import ad, batching, mlir

from ..differentiation import Values, present, scatter
from .meshes import may_partition


@dataclass(frozen=True, eq=False)
class Jacobian:
    """The primitive takes `saved_count` saved values, and then the tangents."""

    saved_count: int
    outputs: tuple[Any, ...]  # the abstract values of the outputs' tangents
    push: Callable[[Values, Values], Values]  # from the saved values and the tangents
    pull: Callable[[Values, Values], Values]  # from the saved values and the seeds, or None

    def __call__(self, *operands: Any) -> list[Any]:
        return list(self.push(operands[: self.saved_count], operands[self.saved_count :]))


def _evaluate(*operands: Any, of: Jacobian) -> list[Any]:
    return of(*operands)


def _transpose(seeds: Values, *operands: Any, of: Jacobian) -> list[Any]:
    given = [None if type(seed) is ad.Zero else seed for seed in seeds]
    if not present(given):
        return [None] * len(operands)
    saved, tangents = operands[: of.saved_count], operands[of.saved_count :]
    pulled = zip(of.pull(saved, given), tangents, strict=True)
    return [None] * len(saved) + [g if ad.is_undefined_primal(t) else None for g, t in pulled]


def _differentiate(operands: Values, tangents: Values, *, of: Jacobian) -> Any:
    # What does not vary stays out, since its derivative may be missing.
    varied = [k for k, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    return jax.jvp(
        lambda *primals: of(*scatter(primals, varied, operands)),
        [operands[k] for k in varied],
        [tangents[k] for k in varied],
    )


def _batch(batch: Any, operands: Values, axes: Sequence[int | None], *, of: Jacobian) -> Any:
    if not present(axes):
        return jacobian_p.bind(*operands, of=of), [None] * len(of.outputs)
    size, count, saved_axes = batch.size, of.saved_count, list(axes[: of.saved_count])
    tangents = [
        batching.bdim_at_front(x, axis, size, mesh_axis=batch.explicit_mesh_axis)
        for x, axis in zip(operands[count:], axes[count:], strict=True)
    ]

    def mapped(function: Callable[..., Values]) -> Callable[[Values, Values], Values]:
        return lambda saved, items: jax.vmap(function, (saved_axes, 0))(list(saved), list(items))

    outputs = tuple(unmapped_aval(size, 0, x, batch.explicit_mesh_axis) for x in of.outputs)
    batched = Jacobian(count, outputs, mapped(of.push), mapped(of.pull))
    return jacobian_p.bind(*operands[:count], *tangents, of=batched), [0] * len(outputs)


jacobian_p = Primitive("gradsmith_jacobian")
jacobian_p.multiple_results = True
jacobian_p.def_impl(_evaluate)
jacobian_p.def_abstract_eval(lambda *_, of: list(of.outputs))
ad.primitive_jvps[jacobian_p] = _differentiate
ad.primitive_transposes[jacobian_p] = _transpose
batching.fancy_primitive_batchers[jacobian_p] = _batch
mlir.register_lowering(jacobian_p, mlir.lower_fun(_evaluate, multiple_results=True))
may_partition(jacobian_p)
