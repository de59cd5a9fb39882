"""Ops under JAX's transforms, as one primitive.

`custom_vjp` would forbid forward mode, and `custom_jvp` loses its rule when a `scan` around it is
differentiated twice.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..differentiation import Op, Values, present, push_forward, scatter
from .jacobians import Jacobian, jacobian_p
from .varying import as_varying, varying_axes


@dataclass(frozen=True, eq=False)
class _Function:
    run: Callable[..., list[Any]]
    # From the operands and their tangents to the results and theirs. A tangent of zero is None.
    jvp: Callable[[Values, Values], tuple[Values, Values]]
    results: Sequence[Any]  # their abstract values


def apply(op: Op, tensors: Values, attributes: Any, keeps: bool = False) -> Values:
    count = None if keeps else op.output_count
    if not any(isinstance(tensor, jax.core.Tracer) for tensor in tensors):
        return op.run(tensors, attributes, keeps)[:count]
    # The functions here outlive the trace, so they must hold none of its arrays.
    given, absent = present(tensors), [None] * len(tensors)

    def run(*operands: Any) -> list[Any]:
        results = op.run(scatter(_arrays(operands), given, absent), attributes, keeps)
        return list(as_varying(results[:count], varying_axes(operands)))

    def jvp(operands: Values, tangents: Values) -> tuple[Values, Values]:
        primals = scatter(_arrays(operands), given, absent)
        results = apply(op, primals, attributes, keeps=True)
        seeded, pushed = op.seeded(results[:count]), [None] * len(results)
        wanted = [tangent is not None for tangent in scatter(tangents, given, absent)]
        if seeded and any(wanted):
            jacobian, saved = _jacobian_of(op, primals, attributes, results, wanted, seeded)
            varied = [tangent for tangent in tangents if tangent is not None]
            pushed = scatter(jacobian_p.bind(*saved, *varied, of=jacobian), seeded, pushed)
        return [results[k] for k in made], [pushed[k] for k in made]

    operands = as_varying([tensors[k] for k in given], varying_axes(tensors))
    traced, types = jax.make_jaxpr(run, return_shape=True)(*operands)
    made = present(types)
    function = _Function(lambda *xs: jax.tree.leaves(run(*xs)), jvp, traced.out_avals)
    return scatter(_op_p.bind(*operands, function=function), made, types)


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
        return as_varying(list(itertools.compress(found, wanted)), mesh_axes)

    def push(saved: Values, tangents: Values) -> Any:
        seeds = as_varying([jnp.ones(x.shape, x.dtype) for x in outputs], mesh_axes)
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
        return _op_p.bind(*operands, function=function), [None] * len(function.results)

    def jvp(primals: Values, tangents: Values) -> Any:
        return jax.vmap(function.jvp, (list(axes), list(axes)))(list(primals), list(tangents))

    run = jax.vmap(function.run, tuple(axes))
    batched = _Function(run, jvp, jax.make_jaxpr(run)(*operands).out_avals)
    return _op_p.bind(*operands, function=batched), [0] * len(batched.results)


_op_p = Primitive("gradsmith_op")
_op_p.multiple_results = True
_op_p.def_impl(_evaluate)
_op_p.def_abstract_eval(lambda *_, function: list(function.results))
ad.primitive_jvps[_op_p] = _differentiate
batching.fancy_primitive_batchers[_op_p] = _batch
mlir.register_lowering(_op_p, mlir.lower_fun(_evaluate, multiple_results=True))
