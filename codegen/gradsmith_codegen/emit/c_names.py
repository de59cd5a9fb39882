"""Names that C will take."""

from __future__ import annotations

import re
import zlib

from ..definitions.limits import LONGEST_NAME

_C_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum extern false float for goto if inline int linux long nullptr register restrict return
    short signed sizeof static static_assert struct switch thread_local true typedef typeof union
    unix unsigned void volatile while i386 int32_t int64_t T math_errhandling _Alignas _Alignof
    _Atomic _Bool _Complex _Generic _Imaginary _Noreturn _Pragma _Static_assert _Thread_local
"""
_CUDA_WORDS = """
    and and_eq bitand bitor catch char8_t class co_await co_return co_yield compl concept const_cast
    consteval constinit decltype delete dynamic_cast explicit export friend mutable namespace new
    noexcept not not_eq operator or or_eq private protected public reinterpret_cast requires
    static_cast template this throw try typeid typename using virtual xor xor_eq launch V M
"""
RESERVED = frozenset(_C_WORDS.split())
RESERVED_IN_CUDA = RESERVED | frozenset(_CUDA_WORDS.split())


def symbol_of(name: str) -> str:
    """An op's name in file names and linker symbols."""
    symbol = re.sub(r"[^A-Za-z0-9_]", lambda found: f"_u{ord(found[0]):04x}", name)
    if len(symbol) > LONGEST_NAME:  # file names end at 255 bytes
        return f"{symbol[:LONGEST_NAME]}_{zlib.crc32(name.encode()):08x}"
    return symbol


def local_name(name: str) -> str:
    """No header can have a claim on the result."""
    symbol = symbol_of(name)
    is_safe = re.fullmatch(r"(?!gs_)[a-z]\w*|[A-Z]", symbol) and not symbol.endswith("_t")
    return symbol if is_safe else f"v_{symbol}_"
