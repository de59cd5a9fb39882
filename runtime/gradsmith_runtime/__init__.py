"""What a generated package needs in order to run. Programs use `gradsmith` instead."""

import linecache
import sys
from typing import TYPE_CHECKING

from .toolchain.binaries import STAMP, other_abi

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        """A package of ABI 1 asks for names here before it says its version."""
        caller = sys._getframe(1).f_globals
        if STAMP in linecache.getline(caller.get("__file__") or "", 1):
            raise other_abi(caller["__package__"])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
