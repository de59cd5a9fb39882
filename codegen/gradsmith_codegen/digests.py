"""The digest that names a package's ops in pickles and exported programs."""

from __future__ import annotations

import json
from typing import Any

import yaml

from gradsmith_runtime.toolchain.binaries import digest

from .plan import PackagePlan


def definitions_digest(plan: PackagePlan) -> str:
    """Covers what the entries say, but not their order, files, comments, quoting or line ends."""
    sources = {op.spec.name_text.source for op in plan.ops.values()}
    entries = [
        json.dumps(_content(entry))
        for source in sources
        for document in source.documents()
        for entry in document.value
    ]
    # The names tell which entries were skipped.
    return digest(*sorted(entries), *sorted(plan.ops))


def _content(node: yaml.Node | tuple[yaml.Node, yaml.Node]) -> Any:
    parts = node if isinstance(node, tuple) else node.value
    return parts if isinstance(parts, str) else list(map(_content, parts))
