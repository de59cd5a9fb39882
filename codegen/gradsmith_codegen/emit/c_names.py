"""Names that C will take."""

from __future__ import annotations

import re

_C_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum extern false float for goto if inline int linux long nullptr register restrict return
    short signed sizeof static static_assert struct switch thread_local true typedef typeof union
    unix unsigned void volatile while i386 int32_t int64_t T
"""
RESERVED = frozenset(_C_WORDS.split())


def symbol_of(name: str) -> str:
    """An op's name in file names and linker symbols."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"_u{ord(found[0]):04x}", name)


def local_name(name: str) -> str:
    """No header can have a claim on the result."""
    spelled = symbol_of(name.replace("@", "_"))
    is_safe = re.fullmatch(r"(?!gs_)[a-z]\w*|[A-Z]", spelled) and not spelled.endswith("_t")
    return spelled if is_safe else f"v_{spelled}_"
