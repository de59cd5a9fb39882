"""What a node keeps of a tensor until backward has used it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import GradError
from ..launch.native import Array, DType, Shape, Storage, core, quickened
from .node import GradNode
from .sharing import has_changed_since_export
from .tensor import Tensor, adopt


class Wrapper:
    """Holds nothing: the wrapper of a tensor that is absent, or that no wanted gradient reads."""

    __slots__ = ()

    def array(self, node: GradNode) -> Any:
        """The data, for a kernel."""
        return None

    def recover(self, node: GradNode) -> Any:
        """The tensor with its history, for ops."""
        return None

    def clear(self) -> None:
        pass

    @property
    def nbytes(self) -> int:
        return 0

    def parts(self) -> list[TensorWrapper]:
        """Those of its wrappers that are made to hold data."""
        return []

    def __bool__(self) -> bool:
        return self is not UNSAVED


UNSAVED = Wrapper()


class TensorWrapper(Wrapper):
    """The data and version of a tensor.

    An output is held without its node, as the number `output`, so that there is no cycle.
    """

    __slots__ = ("_edge", "_output", "_storage", "claim", "data", "name", "version")

    claim: object  # set by the profiler, which sees when it is dropped

    def __init__(self, name: str, tensor: Tensor, output: int | None = None) -> None:
        self.name = name
        self.data: Array | None = tensor._data
        self._storage = storage = tensor._storage
        if storage.borrowed:
            self.data = tensor._data.copy("K")
            self._storage = storage = Storage()
        self.version = storage.version
        self._edge = tensor._edge if output is None else None
        self._output = output

    @quickened("array")
    def array(self, node: GradNode) -> Array:
        data = self.data
        if data is None:
            raise GradError(
                f"{node.name()} has already cleared {self.name!r}: backward frees what it used. "
                "Pass retain_graph=True to the earlier call to go through the graph again."
            )
        if self._storage.version != self.version:
            raise GradError(
                f"{node.name()} needs {self.name!r}, which was changed in place: it was wrapped at "
                f"version {self.version} and is now at version {self._storage.version}."
            )
        if self._storage.borrowed and has_changed_since_export(data):
            raise GradError(
                f"{node.name()} needs {self.name!r}, which was changed in place by a library that "
                "got its memory through DLPack. Export a copy, or edit it after backward."
            )
        return data

    def recover(self, node: GradNode) -> Tensor:
        tensor = adopt(self.array(node))
        tensor._storage = self._storage
        if self._output is None:
            tensor._edge = self._edge
        elif tensor._data.dtype.kind == "f":
            tensor._edge = (node, self._output)
        return tensor

    @quickened("clear")
    def clear(self) -> None:
        self.claim = self.data = self._edge = None

    @property
    def nbytes(self) -> int:
        return 0 if self.data is None else self.data.nbytes

    def parts(self) -> list[TensorWrapper]:
        return [self]


core.set_wrapper_type(TensorWrapper)
# Its constructor, without a Python call where nothing is copied.
wrap: Callable[..., TensorWrapper] = core.wrap


class ShapeWrapper(Wrapper):
    """A `no_need_buffer` tensor. It comes back as one repeated NaN, which nothing may read."""

    __slots__ = ("dtype", "name", "shape")

    def __init__(self, name: str, tensor: Tensor, output: int | None = None) -> None:
        self.name, self.shape, self.dtype = name, tensor._data.shape, tensor._data.dtype

    def array(self, node: GradNode) -> Array:
        return _repeated(self.shape, self.dtype, is_poison=True)

    def recover(self, node: GradNode) -> Tensor:
        return adopt(self.array(node))


class ListWrapper(Wrapper):
    """A `Tensor[]`."""

    __slots__ = ("items", "name")

    def __init__(
        self,
        name: str,
        tensors: Sequence[Tensor],
        output: int | None = None,
        kind: type[TensorWrapper | ShapeWrapper] = TensorWrapper,
    ) -> None:
        self.name = name
        self.items = [
            kind(f"{name}[{index}]", tensor, None if output is None else output + index)
            for index, tensor in enumerate(tensors)
        ]

    def recover(self, node: GradNode) -> list[Tensor]:
        return [item.recover(node) for item in self.items]

    def clear(self) -> None:
        for item in self.items:
            item.clear()

    @property
    def nbytes(self) -> int:
        return sum(item.nbytes for item in self.items)

    def parts(self) -> list[TensorWrapper]:
        return [part for item in self.items for part in item.parts()]


@functools.cache
def _one_item(dtype: DType, is_poison: bool) -> bytes:
    return np.array(np.nan if is_poison and dtype.kind == "f" else 0, dtype).tobytes()


def _repeated(shape: Shape, dtype: DType, *, is_poison: bool) -> Array:
    return np.ndarray(shape, dtype, _one_item(dtype, is_poison), 0, (0,) * len(shape))


def is_stand_in(array: Array) -> bool:
    """Whether a ShapeWrapper gave it."""
    base: object = array.base
    return type(base) is bytes and base is _one_item(array.dtype, True)


def zero_gradient(shape: Shape, dtype: DType) -> Tensor:
    """A read-only gradient of zeros that takes no memory."""
    return adopt(_repeated(shape, dtype, is_poison=False))
