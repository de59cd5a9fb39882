"""Whether ops record nodes. Each thread and each asyncio task has a separate setting."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from ..launch.settings import Scope, Setting

if TYPE_CHECKING:
    from .node import Edge
    from .tensor import Tensor


class Journal(Protocol):
    """Notes what the replay of a loop's time steps changes, so as to undo it."""

    def before_edit(self, target: Tensor) -> None: ...

    def before_backward(self, root: Edge) -> None: ...

    def before_write(self, array: Any) -> None: ...


recording: Setting[bool] = Setting("gradsmith_recording", True)
# True while jvp, jacobian and the like call the function that they differentiate.
is_inside_transform: Setting[bool] = Setting("gradsmith_inside_transform", False)
# While a checkpoint replays its time steps: what is told of each side effect beforehand.
replay_journal: Setting[Journal | None] = Setting("gradsmith_replay_journal", None)

is_grad_enabled: Callable[[], bool] = recording.get
# For `with`. The API's namesakes are decorators too.
no_grad = functools.partial(Scope, recording, False)
enable_grad = functools.partial(Scope, recording, True)
