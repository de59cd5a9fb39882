"""Which entries `--skip` leaves out. They may be faulty, so only their names are read."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

import yaml


def skipped_entries(nodes: Sequence[yaml.Node], skip: Collection[str]) -> dict[yaml.Node, str]:
    """The name of each skipped op, and of its backward entries at every order."""
    names = {node: name for node in nodes if (name := _name_of(node))} if skip else {}
    ops, by_name = set(names.values()), {name: node for node, name in names.items()}
    entries_of: dict[str, list[str]] = {}
    for node, name in names.items():
        for op in _first_words(node, "forward"):
            entries_of.setdefault(op, []).append(name)
        for entry in filter(by_name.__contains__, _first_words(node, "backward")):
            # One that belongs to another op stays with that op.
            is_backward = _first_words(by_name[entry], "backward_op")
            if is_backward and ops.isdisjoint(_first_words(by_name[entry], "forward")):
                entries_of.setdefault(name, []).append(entry)
    skipped, pending = set(), list(skip)
    while pending:
        skipped.add(name := pending.pop())
        pending += entries_of.pop(name, ())
    return {node: name for node, name in names.items() if name in skipped}


def _name_of(node: yaml.Node) -> str | None:
    """None where a missing dash has joined two entries, of which one may be wanted."""
    heads = {*_first_words(node, "op"), *_first_words(node, "backward_op")}
    return heads.pop() if len(heads) == 1 else None


def _first_words(node: yaml.Node, key: str) -> list[str]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    texts = [v.value for k, v in pairs if k.value == key and isinstance(v, yaml.ScalarNode)]
    return [re.split(r"[\s(]", unicodedata.normalize("NFKC", text).strip())[0] for text in texts]
