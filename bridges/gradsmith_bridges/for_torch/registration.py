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

from ..differentiation import Values

_SCHEMA_TYPES = ("bool", "int", "SymInt", "float", "Scalar", "str", "int[]")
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
    parameters = ", ".join(f"{kind} a{position}" for position, kind in enumerate(types))
    results = "Tensor[]" if result_count is None else f"({', '.join(['Tensor'] * result_count)})"
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
    library.define(f"{name}({parameters}) -> {results}", tags=tags)
    overload = getattr(getattr(torch.ops, library.ns), name).default
    packed = list if result_count is None else returned

    def vmap_rule(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return packed(batched(info.batch_size, in_dims, *arguments)), 0

    # Without a tensor, the dispatcher knows no device.
    key = "CPU" if any("Tensor" in kind for kind in types) else "CompositeExplicitAutograd"
    library.impl(name, lambda *arguments: packed(run(*arguments)), key)
    torch.library.register_fake(overload, lambda *given: packed(fake(*given)), lib=library)
    torch.library.register_vmap(overload, vmap_rule, lib=library)
    return overload if result_count != 1 else lambda *arguments: (overload(*arguments),)


def returned(results: Values) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


class Attributes:
    """An op's attributes as arguments. Those that a tracer or a file cannot hold go as JSON."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._is_text = [kind.rstrip("?") not in _SCHEMA_TYPES for kind in kinds.values()]
        pairs = zip(kinds.values(), self._is_text, strict=True)
        self.types = ["str" if is_text else kind for kind, is_text in pairs]

    def encoded(self, attributes: Values) -> list[Any]:
        return [
            json.dumps(value, default=_as_json) if is_text else value
            for value, is_text in zip(attributes, self._is_text, strict=True)
        ]

    def decoded(self, arguments: Values) -> tuple[Any, ...]:
        values = (
            json.loads(value, object_hook=_from_json) if is_text else value
            for value, is_text in zip(arguments, self._is_text, strict=True)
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
