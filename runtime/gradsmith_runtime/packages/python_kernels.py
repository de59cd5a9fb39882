"""Ops whose body is a Python function on NumPy arrays."""

from __future__ import annotations

import functools
import itertools
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from ..errors import UnboundKernelError
from ..launch.native import Array
from ..tensors.editing import view_of
from ..tensors.sharing import pop_unshared, read_only, writeable_again
from ..tensors.tensor import Tensor, adopt, refuse_masked
from ..tensors.wrappers import is_stand_in
from .shape_only import ShapeOnly

_PLAIN_ERRORS = (ValueError, TypeError, IndexError)
CALL_ERRORS = (*_PLAIN_ERRORS, OverflowError)
# Its kernels neither edit their inputs nor keep their results, so they run without a guard.
_STANDARD_PACKAGE = "gradsmith_ops"
# `np.add.at` and SciPy's `overwrite_a` write through a read-only flag, so inputs are also compared.
# Larger ones only on a kernel's calls 1, 2, 4, 8 and so on, or one that reads a row of a table
# would always pay for all of it.
_MOST_BYTES_COMPARED = 1 << 18
_MUST_NOT_EDIT = "a kernel must not change its inputs, so work on a copy"


class KernelRegistry:
    """The Python kernels of one package, by the name that definitions give them."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names: set[str] = set()
        self._functions: dict[str, Callable[..., Any]] = {}

    def bind(self, name: str, function: Callable[..., Any]) -> None:
        """Makes `function` the kernel that definitions call `name`."""
        if name not in self._names:
            import difflib

            close = difflib.get_close_matches(name, self._names, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"no op of {self._package} has a kernel called {name!r}{hint}")
        if not callable(function):
            raise TypeError(f"the kernel {name!r} must be callable, not {type(function).__name__}")
        self._functions[name] = functools.partial(_guarded, function, itertools.count(1))

    def declare(self, op: str, name: str, outputs: int = 1) -> Callable[..., Any]:
        """The function through which `op` calls the kernel `name`."""
        self._names.add(name)
        functions = self._functions

        def call(*arguments: Any) -> Any:
            function = functions.get(name) or self._resolve(op, name)
            try:
                results = function(*arguments)
            except _PLAIN_ERRORS as error:
                _name_the_call(error, op, arguments)
                raise
            if outputs > 1 and not (isinstance(results, tuple | list) and len(results) == outputs):
                raise TypeError(
                    f"{op}: the kernel {name!r} must return a tuple of {outputs} results"
                )
            return results

        return call

    def _resolve(self, op: str, name: str) -> Callable[..., Any]:
        if ":" not in name:
            raise UnboundKernelError(
                f"{op} calls the kernel {name!r}, which is not bound. "
                f"Call {self._package}.bind_kernel({name!r}, function) first."
            )
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ImportError(f"{op}: cannot import its kernel {name!r}: {error}") from error
        if self._package == _STANDARD_PACKAGE:
            self._functions[name] = function
        else:
            self.bind(name, function)
        return self._functions[name]


def _guarded(function: Callable[..., Any], calls: Iterator[int], *arguments: Any) -> Any:
    """Calls a kernel so that it can change neither its inputs nor, later, its results."""
    is_thorough = next(calls).bit_count() == 1
    stored = map(_without_repeats, _arrays_among(arguments))
    contents = [(x, x.tobytes()) for x in stored if is_thorough or x.nbytes <= _MOST_BYTES_COMPARED]
    try:
        results = _pop_result([function(*map(_read_only, arguments))])
    except ValueError as error:
        if type(error) is ValueError and re.search("read-only|writeable", str(error), re.I):
            error.args = (f"{error}; {_MUST_NOT_EDIT}",)
        raise
    finally:
        edited = [(x, content) for x, content in contents if x.tobytes() != content]
        for x, content in edited:
            if x.flags.writeable:
                x[...] = np.frombuffer(content, x.dtype).reshape(x.shape)
    if edited:
        raise ValueError(_MUST_NOT_EDIT)
    return results


def _without_repeats(array: Array) -> Array:
    if all(array.strides):
        return array
    return array[tuple([slice(None if stride else 1) for stride in array.strides])]


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read_only, value))
    if not isinstance(value, np.ndarray):
        return value
    return ShapeOnly(value) if is_stand_in(value) else read_only(value)


def _pop_result(results: list[Any]) -> Any:
    """Pops a result, with copies for the arrays that its kernel can still reach.

    References tell which those are, so no variable may hold one here.
    """
    if isinstance(results[-1], list | tuple):
        items = list(reversed(results.pop()))
        return [_pop_result(items) for _ in range(len(items))]
    if results[-1] is None or isinstance(results[-1], int | float):
        return results.pop()
    results[-1] = _unwrapped(results[-1])
    # A read-only view may be of an input. It is copied later, unless it is declared a view.
    is_read_only_view = results[-1].base is not None and not results[-1].flags.writeable
    return results.pop() if is_read_only_view else pop_unshared(results)


def _unwrapped(value: Any) -> Array:
    if isinstance(value, Tensor):
        return value._data
    refuse_masked("the kernel's result", value)
    return np.asarray(value)


def refusal(op: str, message: str, *tensors: Any) -> ValueError:
    """The error for a call that fails a condition of `require`."""
    error = ValueError(message)
    _name_the_call(error, op, tensors)
    return error


def name_caller(op: str, callees: Sequence[str]) -> None:
    """Makes the error in hand name `op` in place of a private op, which its caller never saw."""
    error = sys.exception()
    assert error
    callee = re.compile(rf"^(in )?({'|'.join(callees)})\b")
    if isinstance(error, AxisError) and error.args[-1] in callees:
        error.args = (*error.args[:2], op)
        AxisError.__init__(error, *error.args)  # it prints its fields, and not `args`
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (callee.sub(rf"\g<1>{op}", error.args[0]),)
    if notes := getattr(error, "__notes__", None):
        error.__notes__ = [callee.sub(rf"\g<1>{op}", note) for note in notes]


def _name_the_call(error: Exception, op: str, arguments: Sequence[Any]) -> None:
    shapes = ", ".join(str(array.shape) for array in _arrays_among(arguments))
    operands = f" (operands: {shapes})" if shapes else ""
    if type(error) in _PLAIN_ERRORS:
        error.args = (f"{op}: {str(error).removeprefix(op + ': ')}{operands}",)
    else:
        error.add_note(f"in {op}{operands}")


def _arrays_among(values: Sequence[Any]) -> list[Array]:
    arrays = []
    for value in values:
        if isinstance(value, Tensor):
            arrays.append(value._data)
        elif isinstance(value, np.ndarray):
            arrays.append(value)
        elif isinstance(value, list):
            arrays += _arrays_among(value)
    return arrays


def arrays_of(tensors: Sequence[Tensor] | None) -> list[Array] | None:
    return None if tensors is None else [tensor._data for tensor in tensors]


def array_of(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor._data


def _as_array(op: str, value: Any) -> Array:
    array: Array = value if type(value) is np.ndarray else _unwrapped(value)
    if array.dtype.kind not in "biufc":
        found = "None" if array.ndim == 0 and array.item() is None else f"dtype {array.dtype}"
        raise TypeError(f"{op}: its kernel must return an array of numbers, not {found}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _owns_any(array: Array, values: Sequence[Any]) -> bool:
    for value in values:
        data = value._data if isinstance(value, Tensor) else value
        if isinstance(data, np.ndarray):
            if data is array or data.base is array:
                return True
        elif isinstance(data, list) and _owns_any(array, data):
            return True
    return False


def result(op: str, value: Any, *others: Any) -> Tensor:
    """A tensor for what a body returned, copied if it is part of any of `others`."""
    array = _as_array(op, value)
    if array.base is None:
        return adopt(array.copy("K") if _owns_any(array, others) else array)
    if not array.flags.writeable or any(
        np.may_share_memory(array, x) for x in _arrays_among(others)
    ):
        array = array.copy("K")
    return adopt(array)


def view_result(op: str, value: Any, source: Tensor | None) -> Tensor:
    """A tensor for an output that is declared a view, and is one unless the kernel had to copy."""
    array = _as_array(op, value)
    if source is not None:
        data = source._data
        owner = data if data.base is None else data.base
        if array.base is owner or array is data:
            return view_of(source, array)
        if np.may_share_memory(array, data):
            return view_of(source, array if array.flags.writeable else writeable_again(array, data))
    return adopt(array if array.flags.writeable else array.copy("K"))


def list_result(op: str, values: Any, *others: Any, view: Tensor | None = None) -> list[Tensor]:
    if not isinstance(values, list | tuple):
        raise TypeError(
            f"{op}: its kernel must return a list of arrays, not {type(values).__name__}"
        )
    if view is not None:
        return [view_result(op, value, view) for value in values]
    tensors: list[Tensor] = []
    owners: set[int] = set()
    for array in [_as_array(op, value) for value in values]:
        owner = id(array if array.base is None else array.base)
        tensors.append(result(op, array.copy("K") if owner in owners else array, *others))
        owners.add(owner)
    return tensors
