"""What a pickle keeps of the kernels that a program has bound."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn

from gradsmith_runtime.errors import UnboundKernelError

from .modules import DefinedModule

Kernels = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class LeftBehind:
    """Takes the place of a kernel that cannot be pickled."""

    name: str
    fingerprint: tuple[Any, ...] | None

    def stands_for(self, function: object) -> bool:
        return self.fingerprint is not None and _fingerprint(function) == self.fingerprint

    def __call__(self, *_: Any) -> NoReturn:
        raise UnboundKernelError(
            f"the kernel {self.name!r} could not be pickled with its op. Before pickling, bind a "
            "function that is defined at the top level of a module; or call bind_kernel on the "
            "ops that were loaded."
        )


def _fingerprint(function: object) -> tuple[Any, ...] | None:
    """Identifies a function that has no closure and no defaults."""
    if not isinstance(function, FunctionType):
        return None
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return None
    code = function.__code__
    place = os.path.abspath(code.co_filename), code.co_firstlineno
    return *place, code.co_code, code.co_names, repr(code.co_consts)


class _Trial(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        """A kernel may hold the ops that it is bound to."""
        return "ops" if isinstance(value, DefinedModule) else None


def portable(kernels: Kernels) -> Kernels:
    result = dict(kernels)
    with open(os.devnull, "wb") as nowhere:
        for name, function in kernels.items():
            try:
                _Trial(nowhere).dump(function)
            except Exception:  # an object's own __reduce__ may raise anything
                result[name] = LeftBehind(name, _fingerprint(function))
    return result
