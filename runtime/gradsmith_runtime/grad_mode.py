"""Whether ops record nodes. Each thread and each asyncio task has its own setting."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

recording: ContextVar[bool] = ContextVar("gradsmith_recording", default=True)
# The modes to go back to. They are not on the manager, so that threads can share one.
_outer_modes: ContextVar[tuple[bool, ...]] = ContextVar("gradsmith_outer_modes", default=())
# True while jvp, jacobian and the like call the function that they differentiate.
is_inside_transform: ContextVar[bool] = ContextVar("gradsmith_inside_transform", default=False)

is_grad_enabled: Callable[[], bool] = recording.get


class _GradMode:
    enabled: bool

    def __enter__(self) -> None:
        _outer_modes.set((*_outer_modes.get(), recording.get()))
        recording.set(self.enabled)

    def __exit__(self, *exception: object) -> None:
        *rest, previous = _outer_modes.get()
        _outer_modes.set(tuple(rest))
        recording.set(previous)

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from self._drive(function(*args, **kwargs)))

        if inspect.isgeneratorfunction(function):
            return cast(_Function, functools.wraps(function)(generate))
        wrapper = wait if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))

    def _drive(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Holds the mode while the generator runs, and drops it at each yield."""
        resume: Callable[[Any], Any] = generator.send
        received: Any = None
        while True:
            try:
                with self:
                    item = resume(received)
            except StopIteration as stop:
                return stop.value
            try:
                resume, received = generator.send, (yield item)
            except GeneratorExit:
                with self:
                    generator.close()
                raise
            except BaseException as error:
                resume, received = generator.throw, error


class no_grad(_GradMode):  # noqa: N801
    """Context manager and decorator, `@no_grad()`, under which ops record nothing."""

    enabled = False


class enable_grad(_GradMode):  # noqa: N801
    """Context manager and decorator that turns recording back on inside `no_grad`."""

    enabled = True
