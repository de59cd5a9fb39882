"""Keeps the `backward` of a composition in a graph from torch.export, make_fx or torch.jit.trace.

Such a graph holds the calls inside the composition, and nothing of an `autograd.Function` around
them. So they are recorded without derivatives, followed by an op that copies their results. That op
also takes the inputs, and its derivative is the backward entry.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import torch

from gradsmith_runtime.tensors.routing import flatten, regroup

from ..differentiation import Values, present, scatter
from ..rules import Rule
from . import autograd, internals
from .devices import is_writing_onnx
from .registration import Attributes, define, define_mapped


class Composition:
    """Its op takes the inputs, the results, their nesting, the attributes, and vmap's depth."""

    def __init__(self, rule: Rule, name: str, library: Any, call: Callable[..., Values]) -> None:
        self._call, self._attributes = call, Attributes(rule.attributes)
        self._library = library  # its ops last as long as it does
        # The op never reads its attributes, so a dynamic length can stay one.
        kinds = [kind.replace("int[]", "SymInt[]") for kind in self._attributes.types]
        types = ["Tensor[]", "Tensor[]", "str", *kinds, "int"]
        self._op = define(library, f"{name}_forward", types, None, _copies, _copies, self._batched)
        self._mapped = define_mapped(
            library, f"{name}_mapped", types, None, self._op, self._batched
        )
        library.impl(f"{name}_forward", self._differentiable, "Autograd")
        library.impl(f"{name}_forward", self._transformed, internals.BEFORE_TRANSFORMS)

    def __call__(self, body: Callable[..., Any], tensors: Values, attributes: Any = ()) -> Values:
        if not internals.is_capturing() or is_writing_onnx():
            return self._call(body, tensors, attributes)
        inputs, input_nesting = _packed(tensors)
        results, nesting = _packed(body(*_unpacked([x.detach() for x in inputs], input_nesting)))
        settings = json.dumps([input_nesting, nesting]), *self._attributes.encoded(attributes)
        return _unpacked(self._op(inputs, results, *settings, 0), nesting)

    def _differentiable(self, inputs: Values, results: Values, *settings: Any) -> Values:
        if is_writing_onnx():
            return _copies(inputs, results)
        if autograd.is_differentiated(inputs):
            return self._transformed(inputs, results, *settings)
        with internals.below_autograd():
            return self._op(inputs, results, *settings)

    def _transformed(self, inputs: Values, results: Values, *settings: Any) -> Values:
        nestings, *attributes, batch = settings
        input_nesting, nesting = json.loads(nestings)

        def copies(*given: Any) -> Values:
            count = len(given) - len(results)
            arguments = _packed(given[:count])[0], given[count:], nestings, *attributes, 0
            return _unpacked(self._mapped(*arguments), nesting)

        def call(inputs: Values, results: Values) -> Values:
            tensors, constants = _unpacked(inputs, input_nesting), [x.detach() for x in results]
            outputs = self._call(copies, tensors, self._attributes.decoded(attributes), constants)
            return _packed(outputs)[0]

        for _ in range(batch):
            call = torch.vmap(call)
        return call(inputs, results)

    def _batched(self, size: int, in_dims: Any, inputs: Values, results: Values, *rest: Any) -> Any:
        def moved(tensors: Values, dims: Any) -> Values:
            pairs = zip(tensors, dims, strict=True)
            return [x.expand(size, *x.shape) if k is None else x.movedim(k, 0) for x, k in pairs]

        return self._mapped(*map(moved, (inputs, results), in_dims), *rest[:-1], rest[-1] + 1)


def _copies(inputs: Values, results: Values, *_: Any) -> Values:
    return [torch.clone(result) for result in results]


def _packed(values: Values) -> tuple[Values, Any]:
    """The tensors in lists and beside them, and what `_unpacked` needs to put them back."""
    values = [list(value) if isinstance(value, tuple) else value for value in values]
    nesting = [[0] * len(value) if isinstance(value, list) else 0 for value in values]
    flat = flatten(*values)
    return [x for x in flat if x is not None], (nesting, present(flat), len(flat))


def _unpacked(tensors: Values, nesting: Any) -> Values:
    groups, places, length = nesting
    return regroup(groups, scatter(tensors, places, [None] * length))
