"""Turns the recording of nodes off or on, for a block or for a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from gradsmith_runtime.launch.settings import Scope
from gradsmith_runtime.tensors.grad_mode import recording

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _GradMode(Scope):
    enabled: bool

    def __init__(self) -> None:
        super().__init__(recording, self.enabled)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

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
