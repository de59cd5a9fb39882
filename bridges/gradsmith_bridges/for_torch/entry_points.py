"""Makes an op's function one call to the tracers that read Python: Dynamo and torch.fx."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.fx import Proxy
from torch.fx.node import map_aggregate

from .internals import is_fx_tracing

_Function = TypeVar("_Function", bound=Callable[..., Any])


def entry_point(function: _Function) -> _Function:
    # Dynamo passes over it, and the tracer behind Dynamo sees the registered ops.
    @functools.wraps(function)
    def opaque(*arguments: Any, **keywords: Any) -> Any:
        if is_fx_tracing() and (proxy := _proxy_among((arguments, keywords))) is not None:
            return proxy.tracer.create_proxy("call_function", marked, arguments, keywords)
        return function(*arguments, **keywords)

    torch.compiler.allow_in_graph(opaque)

    # Dynamo does enter the very function that torch.compile is given, so that is another one.
    @functools.wraps(function)
    def entry(*arguments: Any, **keywords: Any) -> Any:
        return opaque(*arguments, **keywords)

    # Dynamo limits the graphs of each code object.
    renamed: Any = entry
    renamed.__code__ = renamed.__code__.replace(co_name=function.__name__)
    marked: _Function = torch.compiler.allow_in_graph(renamed)
    return marked


def _proxy_among(arguments: Any) -> Proxy | None:
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    return next((leaf for leaf in leaves if isinstance(leaf, Proxy)), None)
