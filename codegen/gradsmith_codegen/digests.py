"""The digest that names a package's ops in pickles and exported programs."""

from __future__ import annotations

import dataclasses
import unicodedata
from collections.abc import Mapping
from typing import Any

from gradsmith_runtime.toolchain.binaries import digest

from .definitions.source import Text
from .definitions.spec import Forward, Value
from .plan import PackagePlan


def definitions_digest(plan: PackagePlan) -> str:
    """Covers what the entries mean, but not their order, their files, or how YAML holds them."""
    return digest(*sorted(repr(_meaning(op.spec)) for op in plan.ops.values()))


def _meaning(part: Any) -> Any:
    if isinstance(part, Text):
        return unicodedata.normalize("NFKC", part.value).strip()
    if dataclasses.is_dataclass(part):
        places = ("text", "offset") if isinstance(part, Value | Forward) else ()
        names = [field.name for field in dataclasses.fields(part) if field.name not in places]
        return type(part).__name__, [_meaning(getattr(part, name)) for name in names]
    if isinstance(part, frozenset | Mapping):
        return sorted(part.items() if isinstance(part, Mapping) else part)
    return list(map(_meaning, part)) if isinstance(part, tuple) else part
