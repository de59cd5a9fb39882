"""Nested dicts, lists and tuples, whose other items are their leaves. None holds no leaf."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [mapped(function, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def with_leaves(tree: Any, new: Iterable[Any]) -> Any:
    remaining = iter(new)
    return mapped(lambda _: next(remaining), tree)
