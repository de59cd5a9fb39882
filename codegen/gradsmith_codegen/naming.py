"""Names that are unique within one scope of generated code."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable

# The only global names that the bodies of generated Python use, so no author's name can hide a
# builtin from them.
MODULE_ALIASES = ("_rt", "_std", "_ops", "_nodes", "_kernels", "_math", "_package")


class Namer:
    def __init__(self, taken: Iterable[str], escape: Callable[[str], str] = str) -> None:
        self._taken = set(taken)
        self._escape = escape
        self._counts: Counter[str] = Counter()

    def claim(self, wish: str) -> str:
        """`wish` itself if it is free."""
        name = self._escape(wish)
        if name in self._taken:
            name = f"{name}_"
        if name in self._taken:
            return self.numbered(wish)
        self._taken.add(name)
        return name

    def numbered(self, stem: str) -> str:
        while True:
            self._counts[stem] += 1
            name = self._escape(f"{stem}_{self._counts[stem]}")
            if name not in self._taken:
                self._taken.add(name)
                return name


def natural_sort(names: Iterable[str]) -> list[str]:
    """log2 before log10, which is the order that import sorters and linters expect."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))
