"""Ranges that users name."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from gradsmith_runtime.launch.settings import Setting

from .events import TracerEventType
from .recorder import Range

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Not on the RecordEvent, so that threads and tasks can share one.
_begun: Setting[tuple[tuple[RecordEvent, Range], ...]] = Setting("gradsmith_ranges", ())


class RecordEvent:
    """Context manager and decorator that gives a range of time a name in the profile."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"RecordEvent: name must be a string, not {type(name).__name__}")
        self.name = name

    def _range(self) -> Range:
        return Range(TracerEventType.UserDefined, self.name)

    def begin(self) -> None:
        _begun.set((*_begun.get(), (self, self._range().begin())))

    def end(self) -> None:
        """Ends the latest `begin` of this thread, if there is one."""
        begun = _begun.get()
        for index in reversed(range(len(begun))):
            if begun[index][0] is self:
                begun[index][1].end()
                _begun.set(begun[:index] + begun[index + 1 :])
                return

    def __enter__(self) -> RecordEvent:
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._range():
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with self._range():
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with self._range():
                return (yield from function(*args, **kwargs))

        if inspect.isgeneratorfunction(function):
            return cast(_Function, functools.wraps(function)(generate))
        wrapper = wait if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))
