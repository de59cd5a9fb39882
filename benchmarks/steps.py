"""Forward plus backward of a function, as each framework is best used.

The function takes the inputs and then the constants, which get no gradient.
"""

import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .timing import Array, Step

Function = Callable[..., Any]
Arrays = Sequence[Array]


def import_torch() -> ModuleType:
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    return torch


def gradsmith_step(
    function: Function, inputs: Arrays, cotangent: Array, constants: Arrays = ()
) -> Step:
    import gradsmith as gs

    return backward_step(gs.tensor, function, inputs, cotangent, constants)


def eager_step(
    function: Function, inputs: Arrays, cotangent: Array, constants: Arrays = ()
) -> Step:
    return backward_step(import_torch().tensor, function, inputs, cotangent, constants)


def compile_step(
    function: Function, inputs: Arrays, cotangent: Array, constants: Arrays = ()
) -> Step:
    torch = import_torch()
    # As an option the count is part of the cache key, so no kernel for another count is reused.
    options = {"cpp.threads": torch.get_num_threads()}
    compiled = torch.compile(function, fullgraph=True, dynamic=False, options=options)
    return eager_step(compiled, inputs, cotangent, constants)


def jax_step(function: Function, inputs: Arrays, cotangent: Array, constants: Arrays = ()) -> Step:
    import jax

    def value_and_vjp(out_grad: Any, *arguments: Any) -> tuple[Any, ...]:
        primals, rest = arguments[: len(inputs)], arguments[len(inputs) :]
        out, pull_back = jax.vjp(lambda *leaves: function(*leaves, *rest), *primals)
        return out, *pull_back(out_grad)

    jitted = jax.jit(value_and_vjp)
    arrays = jax.device_put([cotangent, *inputs, *constants])

    def step() -> Sequence[Any]:
        results: Sequence[Any] = jitted(*arrays)
        # They come from one computation, and this is cheaper than jax.block_until_ready.
        results[-1].block_until_ready()
        return results

    return step


def backward_step(
    tensor: Function, function: Function, inputs: Arrays, cotangent: Array, constants: Arrays
) -> Step:
    leaves = [tensor(array, requires_grad=True) for array in inputs]
    arguments = [*leaves, *map(tensor, constants)]
    out_grad = tensor(cotangent)

    def step() -> Sequence[Any]:
        for leaf in leaves:
            leaf.grad = None
        out = function(*arguments)
        out.backward(out_grad)
        return out, *[leaf.grad for leaf in leaves]

    return step
