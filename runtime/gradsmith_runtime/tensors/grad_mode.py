"""Whether ops record nodes. Each thread and each asyncio task has its own setting."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from ..launch.settings import Scope, Setting

if TYPE_CHECKING:
    from .node import Edge
    from .tensor import Tensor


class Journal(Protocol):
    """Notes what the replay of a loop's steps changes, so as to undo it."""

    def before_edit(self, target: Tensor) -> None: ...

    def before_backward(self, root: Edge) -> None: ...

    def before_write(self, array: Any) -> None: ...


_Function = TypeVar("_Function", bound=Callable[..., Any])

recording: Setting[bool] = Setting("gradsmith_recording", True)
# True while jvp, jacobian and the like call the function that they differentiate.
is_inside_transform: Setting[bool] = Setting("gradsmith_inside_transform", False)
# While a checkpoint replays its steps: what must hear of each side effect before it happens.
replay_journal: Setting[Journal | None] = Setting("gradsmith_replay_journal", None)

is_grad_enabled: Callable[[], bool] = recording.get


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
