"""Ops under JAX's transforms, as one primitive.

`custom_vjp` would forbid forward mode, and `custom_jvp` loses its rule when a `scan` around it is
differentiated twice.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from ..differentiation import Op, Values, chosen, present, push_forward, scatter
from .jacobians import Jacobian, jacobian_p
from .meshes import may_partition, typed_as
from .targets import implement
from .varying import as_varying, varying_axes


@dataclass(frozen=True, eq=False)
class _Function:
    run: Callable[..., list[Any]]
    # From the operands and their tangents to the results and theirs. A tangent of zero is None.
    jvp: Callable[[Values, Values], tuple[Values, Values]]
    results: list[Any] = field(default_factory=list)  # their abstract values, once they are known


def at_lowering(function: Callable[[Any], Any], flags: Any) -> Any:
    """`function(flags)`, traced again for each target."""

    def jvp(operands: Values, _: Values) -> tuple[Values, Values]:
        return [at_lowering(function, *operands)], [None]

    return _op_p.bind(flags, function=_Function(lambda x: [function(x)], jvp))[0]


def apply(op: Op, tensors: Values, attributes: Any, keeps: bool = False) -> Values:
    # The functions here outlive the trace, so they must hold none of its arrays.
    count = None if keeps else op.output_count
    given, absent = present(tensors), [None] * len(tensors)
    are_made: list[bool] = []

    def run(*operands: Any) -> list[Any]:
        results = op.run(scatter(_arrays(operands), given, absent), attributes, keeps)[:count]
        are_made[:] = [result is not None for result in results]
        return list(as_varying([x for x in results if x is not None], varying_axes(operands)))

    def jvp(operands: Values, tangents: Values) -> tuple[Values, Values]:
        primals = scatter(_arrays(operands), given, absent)
        results = apply(op, primals, attributes, keeps=True)
        seeded, pushed = op.seeded(results[:count]), [None] * len(results)
        wanted = [tangent is not None for tangent in scatter(tangents, given, absent)]
        if seeded and any(wanted):
            jacobian, saved = _jacobian_of(op, primals, attributes, results, wanted, seeded)
            varied = [tangent for tangent in tangents if tangent is not None]
            pushed = scatter(jacobian_p.bind(*saved, *varied, of=jacobian), seeded, pushed)
        made = present(results[:count]) if not are_made else chosen(are_made)
        are_made[:] = [k in made for k in range(len(results[:count]))]
        return [results[k] for k in made], [pushed[k] for k in made]

    operands = as_varying([tensors[k] for k in given], varying_axes(tensors))
    found = _op_p.bind(*operands, function=_Function(run, jvp))
    return scatter(found, chosen(are_made), [None] * len(are_made))


def _arrays(values: Values) -> list[Any]:
    """JAX hands a primitive's rules Python numbers as the user gave them."""
    return [x if x is None or isinstance(x, jax.Array) else jnp.asarray(x) for x in values]


def _jacobian_of(
    op: Op,
    primals: Values,
    attributes: Any,
    results: Values,
    wanted: Sequence[bool],
    seeded: Sequence[int],
) -> tuple[Jacobian, Values]:
    call = op.remember(primals, attributes, results)
    values = op.saved((*primals, *results), wanted)
    places, unsaved, no_grads = present(values), [None] * len(values), [None] * len(results)
    outputs = tuple(jax.typeof(results[k]).to_tangent_aval() for k in seeded)
    inputs = [jax.typeof(x) for x in itertools.compress(primals, wanted)]
    mesh_axes = varying_axes(primals)

    # A gradient may need no result. Then only this element of one keeps the op from being dropped.
    witness = [jax.lax.stop_gradient(results[0]).ravel()[:1]] if op.requires else []

    def through(rule: Callable[..., Values], saved: Values, seeds: Values) -> Any:
        saved, seeds = _arrays(saved), _arrays(seeds)
        if op.requires:
            *saved, element = saved
            never = jnp.any(element < jax.lax.optimization_barrier(element))
            seeds = [None if seed is None else jnp.where(never, 0, seed) for seed in seeds]
        grads = scatter(seeds, seeded, no_grads)
        found = rule(call, scatter(saved, places, unsaved), grads, wanted)
        gradients = map(typed_as, itertools.compress(found, wanted), inputs)
        return as_varying(list(gradients), mesh_axes)

    def push(saved: Values, tangents: Values) -> Any:
        seeds = as_varying([typed_as(jnp.ones(x.shape, x.dtype), x) for x in outputs], mesh_axes)
        return push_forward(op, through, saved, seeds, _arrays(tangents))

    def pull(saved: Values, seeds: Values) -> Any:
        return through(op.gradients, saved, seeds)

    kept = [*(values[k] for k in places), *witness]
    return Jacobian(len(kept), outputs, push, pull), kept


def _evaluate(*operands: Any, function: _Function) -> list[Any]:
    return function.run(*operands)


def _differentiate(operands: Values, tangents: Values, *, function: _Function) -> Any:
    varied = [
        None if type(tangent) is ad.Zero or not jnp.issubdtype(x.dtype, jnp.floating) else tangent
        for x, tangent in zip(_arrays(operands), tangents, strict=True)
    ]
    results, pushed = function.jvp(operands, varied)
    return results, [
        ad.Zero(jax.typeof(result).to_tangent_aval()) if tangent is None else tangent
        for result, tangent in zip(results, pushed, strict=True)
    ]


def _batch(_: Any, operands: Values, axes: Sequence[int | None], *, function: _Function) -> Any:
    if not present(axes):
        results = _op_p.bind(*operands, function=function)
        return results, [None] * len(results)

    def jvp(primals: Values, tangents: Values) -> Any:
        return jax.vmap(function.jvp, (list(axes), list(axes)))(list(primals), list(tangents))

    results = _op_p.bind(*operands, function=_Function(jax.vmap(function.run, tuple(axes)), jvp))
    return results, [0] * len(results)


def _result_types(*types: Any, function: _Function) -> list[Any]:
    if not function.results:
        function.results.extend(jax.make_jaxpr(function.run)(*types).out_avals)
    return list(function.results)


_op_p = Primitive("gradsmith_op")
_op_p.multiple_results = True
_op_p.def_abstract_eval(_result_types)
ad.primitive_jvps[_op_p] = _differentiate
batching.fancy_primitive_batchers[_op_p] = _batch
implement(_op_p, _evaluate)
may_partition(_op_p)
