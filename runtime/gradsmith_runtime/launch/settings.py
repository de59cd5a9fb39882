"""Values that belong to one thread or asyncio task, such as the grad mode.

A task starts with the values of its creator. A thread starts with the defaults, even where it
inherits the context, as on free-threaded Python.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, TypeVar

from . import native

__all__ = ["Scope", "Setting"]

if TYPE_CHECKING:
    _Value = TypeVar("_Value")

    class Setting(Generic[_Value]):
        """It is used as a ContextVar is."""

        def __init__(self, name: str, default: _Value, /) -> None: ...
        def get(self) -> _Value: ...
        def set(self, value: _Value, /) -> object: ...
        def reset(self, token: object, /) -> None: ...

    class Scope:
        """Holds a setting at a value for a `with` block. No interrupt can leave it there."""

        def __init__(self, setting: Setting[_Value], value: _Value, /) -> None: ...
        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...
else:
    Scope, Setting = native.core.Scope, native.core.Setting
