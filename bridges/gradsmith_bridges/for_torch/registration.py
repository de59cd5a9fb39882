"""Defines ops in PyTorch's dispatcher, in terms that a saved program can hold."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradsmith_runtime.tensors.indexing import Placeholder

from ..differentiation import Values, scatter
from .internals import is_batched, is_recording, without_transforms

_SCHEMA_TYPES = {"int": "SymInt"} | {x: x for x in ("bool", "float", "Scalar", "str", "int[]")}
# They follow an op's numbers: the values of those that are traced floats, and which those are.
TRACED_TYPES = ("Tensor?", "int[]")
_NAMED_PARTS = {"...": ..., "array": Placeholder.ARRAY}
_MOST_ARGUMENTS = 64  # PyTorch's dispatcher takes no more


def define(
    library: Any,
    name: str,
    types: Sequence[str],
    result_count: int | None,
    run: Callable[..., Any],
    fake: Callable[..., Any],
    batched: Callable[..., Any],
) -> Callable[..., Sequence[Tensor]]:
    """The three functions return a list, and so does the op as it is returned here.

    Without a `result_count`, the op's one result is that list.
    """

    def refuse(*arguments: Any) -> Sequence[Tensor]:
        raise NotImplementedError(
            f"{name} has {len(types)} arguments, and PyTorch can trace or transform an op with at "
            f"most {_MOST_ARGUMENTS}. Call it on plain tensors, or split it into smaller ops."
        )

    if len(types) > _MOST_ARGUMENTS:
        return refuse
    overload = _declare(library, name, types, result_count, batched)
    packed = list if result_count is None else returned
    library.impl(name, lambda *arguments: packed(run(*arguments)), "CompositeExplicitAutograd")
    torch.library.register_fake(overload, lambda *given: packed(fake(*given)), lib=library)
    return _returning_list(overload, result_count)


def define_mapped(
    library: Any,
    name: str,
    types: Sequence[str],
    result_count: int | None,
    op: Callable[..., Any],
    batched: Callable[..., Any],
) -> Callable[..., Sequence[Tensor]]:
    """`op`, for a caller that has dealt with every transform of torch.func but vmap.

    `op` itself would deal with them again, so tensors that are still batched go to its twin.
    """
    if len(types) > _MOST_ARGUMENTS:
        return op
    twin = _returning_list(_declare(library, name, types, result_count, batched), result_count)

    def call(*arguments: Any) -> Sequence[Tensor]:
        lists = (x if isinstance(x, list | tuple) else [x] for x in arguments)
        if any(isinstance(x, Tensor) and is_batched(x) for items in lists for x in items):
            return twin(*arguments)
        with without_transforms():
            found: Sequence[Tensor] = op(*arguments)
            return found

    return call


def _declare(
    library: Any,
    name: str,
    types: Sequence[str],
    result_count: int | None,
    batched: Callable[..., Any],
) -> Any:
    parameters = ", ".join(f"{kind} a{position}" for position, kind in enumerate(types))
    results = "Tensor[]" if result_count is None else f"({', '.join(['Tensor'] * result_count)})"
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
    library.define(f"{name}({parameters}) -> {results}", tags=tags)
    overload = getattr(getattr(torch.ops, library.ns), name).default
    packed = list if result_count is None else returned

    def vmap_rule(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return packed(batched(info.batch_size, in_dims, *arguments)), 0

    torch.library.register_vmap(overload, vmap_rule, lib=library)
    return overload


def _returning_list(overload: Any, result_count: int | None) -> Callable[..., Sequence[Tensor]]:
    return overload if result_count != 1 else lambda *arguments: (overload(*arguments),)


def traced_number(value: Any) -> Tensor:
    """torch.compile keeps a float open only where it meets a tensor in arithmetic."""
    one: Tensor = torch.ones((), dtype=torch.float64, device="cpu") * value
    return one


def with_floats_apart(numbers: Values) -> list[Any]:
    """The numbers as arguments, followed by those of TRACED_TYPES."""
    places = [k for k, x in enumerate(numbers) if isinstance(x, torch.SymFloat | Tensor)]
    traced = torch.stack([traced_number(numbers[k]) for k in places]) if places else None
    return [*scatter([0.0] * len(places), places, numbers), traced, places]


def with_floats_back(arguments: Values) -> list[Any]:
    """Under a tracer, each of them stays a tensor."""
    *numbers, traced, places = arguments
    if traced is None:
        return numbers
    return scatter(traced.unbind() if is_recording() else traced.tolist(), places, numbers)


def returned(results: Values) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class Attributes:
    """An op's attributes as arguments. Those that a tracer or a file cannot hold go as JSON."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        types = [_SCHEMA_TYPES.get(kind.rstrip("?")) for kind in kinds.values()]
        self._is_text = [kind is None for kind in types]
        marks = ["?" if kind.endswith("?") else "" for kind in kinds.values()]
        self.types = [
            kind + mark if kind else "str" for kind, mark in zip(types, marks, strict=True)
        ]
        self.types += TRACED_TYPES

    def encoded(self, attributes: Values) -> list[Any]:
        pairs = zip(attributes, self._is_text, strict=True)
        return with_floats_apart(
            [json.dumps(x, default=_as_json) if text else x for x, text in pairs]
        )

    def decoded(self, arguments: Values) -> tuple[Any, ...]:
        values = (
            json.loads(value, object_hook=_from_json) if is_text else value
            for value, is_text in zip(with_floats_back(arguments), self._is_text, strict=True)
        )
        return tuple([tuple(value) if isinstance(value, list) else value for value in values])


def _as_json(value: Any) -> Any:
    """For a dtype, a part of an index, or a traced number."""
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    if isinstance(value, slice):
        return {"slice": [value.start, value.stop, value.step]}
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        return value.tolist()
    if isinstance(value, torch.SymFloat):
        return float(value)
    named = [name for name, part in _NAMED_PARTS.items() if part is value]
    return {"part": named[0]} if named else operator.index(value)


def _from_json(fields: dict[str, Any]) -> Any:
    if "dtype" in fields:
        return np.dtype(fields["dtype"])
    return slice(*fields["slice"]) if "slice" in fields else _NAMED_PARTS[fields["part"]]
