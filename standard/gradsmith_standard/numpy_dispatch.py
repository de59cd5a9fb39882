"""What NumPy's ufuncs and functions do when they are given a tensor.

With no history at stake they see arrays. Otherwise they run the ops of `numpy_table`, or refuse.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.tensors.grad_mode import is_grad_enabled
from gradsmith_runtime.tensors.operands import holds_history
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor

_ARRAY_TYPES = (np.ndarray, np.generic)
# NumPy turns `array + tensor` into a call of the ufunc, and that must give a tensor.
_OPERATORS = {
    np.add: "add",
    np.subtract: "subtract",
    np.multiply: "multiply",
    np.divide: "divide",
    np.floor_divide: "floor_divide",
    np.remainder: "remainder",
    np.power: "pow",
    np.matmul: "matmul",
    np.bitwise_and: "bitwise_and",
    np.bitwise_or: "bitwise_or",
    np.bitwise_xor: "bitwise_xor",
    np.left_shift: "bitwise_left_shift",
    np.right_shift: "bitwise_right_shift",
    np.less: "less",
    np.less_equal: "less_equal",
    np.greater: "greater",
    np.greater_equal: "greater_equal",
    np.equal: "equal",
    np.not_equal: "not_equal",
}


class UnsupportedError(Exception):
    """No standard op does what this argument of NumPy's asks for."""


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not options and method == "__call__" and isinstance(inputs[0], _ARRAY_TYPES):
        op = _OPERATORS.get(ufunc)
        if op:
            return getattr(ops, op)(*inputs)
    # NumPy's writes would raise no version.
    targets = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(target, Tensor) for target in targets):
        raise TypeError(
            f"{ufunc.__name__} cannot write into a tensor; assign to it, as in x[...] = y, or "
            "write into a copy such as np.array(x.detach())"
        )
    if not _has_history([*inputs, *options.values()]):
        return _on_arrays(getattr(ufunc, method), inputs, options)
    from . import numpy_table

    if ufunc in numpy_table.WITHOUT_GRADIENT:
        return _on_arrays(getattr(ufunc, method), inputs, options)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _on_tensors(name, numpy_table.for_ufunc(ufunc, method), inputs, options)


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not _has_history([*args, *options.values()]):
        return _on_arrays(function, args, options)
    from . import numpy_table

    # Of these two arguments only the shape, or only the truth, is read.
    if function in (np.full_like, np.where) and not _has_history([*args[1:], *options.values()]):
        return _on_arrays(function, args, options)
    if function in numpy_table.WITHOUT_GRADIENT:
        return _on_arrays(function, args, options)
    name = f"{function.__module__}.{function.__name__}"
    return _on_tensors(name, numpy_table.FUNCTIONS.get(function), args, options)


def _has_history(values: Iterable[Any]) -> bool:
    return is_grad_enabled() and holds_history(values)


def _on_arrays(function: Any, args: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    return function(*_as_arrays(args), **{key: _as_arrays(x) for key, x in options.items()})


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_arrays, value))
    return value.numpy() if isinstance(value, Tensor) else value


def _on_tensors(
    name: str, rule: Callable[..., Any] | None, args: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    try:
        if rule is not None:
            _check_arguments(rule, args, options)
            return rule(*args, **options)
    except UnsupportedError as error:
        name = f"{name} with {error}"
    raise GradError(
        f"{name} would drop the history of a tensor that requires a gradient. Write it with "
        "gradsmith's ops, or pass x.detach() if the tensor is a constant here."
    )


def _check_arguments(rule: Any, args: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    """Refuses each argument that the rule does not name, and an `out`."""
    code = rule.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    given = {**dict(zip(names[: code.co_argcount], args, strict=False)), **options}
    if given.get("out") is not None:
        raise UnsupportedError("an array to write into, as in `array += x`,")
    if unknown := [f"{key}=" for key in options if key not in names]:
        raise UnsupportedError(" and ".join(unknown))
    if len(args) > code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
        raise UnsupportedError(f"{len(args)} positional arguments")
