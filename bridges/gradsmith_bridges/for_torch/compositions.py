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
from .registration import Attributes, define


class Composition:
    """Its op takes the inputs, the results, their nesting, the attributes, and vmap's depth."""

    def __init__(self, rule: Rule, name: str, library: Any, call: Callable[..., Values]) -> None:
        self._name, self._call, self._attributes = name, call, Attributes(rule.attributes)
        self._library = library  # its ops last as long as it does
        # The op never reads its attributes, so a dynamic length can stay one.
        symbolic = [kind.replace("int", "SymInt") for kind in self._attributes.types]
        types = ["Tensor[]", "Tensor[]", "str", *symbolic, "int"]
        self._op = define(library, f"{name}_forward", types, None, _copies, _copies, self._batched)
        library.impl(f"{name}_forward", self._differentiable, "Autograd")

    def __call__(self, body: Callable[..., Any], tensors: Values, attributes: Any = ()) -> Values:
        if not internals.is_capturing():
            return self._call(body, tensors, attributes)

        def recorded(*given: Any) -> Values:
            inputs, input_nesting = _packed(given)
            results, nesting = _packed(
                body(*_unpacked([x.detach() for x in inputs], input_nesting))
            )
            settings = json.dumps([input_nesting, nesting]), *self._attributes.encoded(attributes)
            return _unpacked(self._op(inputs, results, *settings, 0), nesting)

        if internals.is_transforming():
            return self._call(recorded, tensors, attributes)
        return recorded(*tensors)

    def _differentiable(self, inputs: Values, results: Values, *settings: Any) -> Values:
        def copies() -> Values:
            with internals.below_autograd():
                return self._op(inputs, results, *settings)

        nestings, *attributes, batch = settings
        if not autograd.is_differentiated(self._name, inputs, batch):
            return copies()
        input_nesting, nesting = json.loads(nestings)
        outputs = self._call(
            lambda *_: _unpacked(copies(), nesting),
            _unpacked(inputs, input_nesting),
            self._attributes.decoded(attributes),
        )
        return _packed(outputs)[0]

    def _batched(self, size: int, in_dims: Any, inputs: Values, results: Values, *rest: Any) -> Any:
        moved = [
            x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(results, in_dims[1], strict=True)
        ]
        return self._op(inputs, moved, *rest[:-1], rest[-1] + 1)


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
