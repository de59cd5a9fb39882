"""Takes back what a replayed loop body does to the things that it captured."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import Array, Storage, next_order
from gradsmith_runtime.tensors.editing import _move_history, _set_edge
from gradsmith_runtime.tensors.node import Edge, Edges, GradNode
from gradsmith_runtime.tensors.tensor import Tensor

from .steps import edges_leaving

if TYPE_CHECKING:
    from .slots import Slots
    from .tensor_array import TensorArray


class Journal:
    """How things were before a replay changed them. Editors find it in `replay_journal`."""

    def __init__(self, captured: Edges) -> None:
        self._start, self._serial = next_order(), Storage().serial
        self._values: dict[int, tuple[Array, Array]] = {}
        self._versions: dict[Storage, int] = {}
        self._tensors: dict[int, tuple[Tensor, Edge, Any]] = {}
        self._arrays: dict[TensorArray, Slots] = {}
        self._hooks = {edge: set(_hooks_at(edge)) for edge in captured if edge}

    def before_edit(self, target: Tensor) -> None:
        storage, data = target._storage, target._data
        if storage.serial > self._serial and not storage.borrowed:
            return  # the replay made it
        if id(data) not in self._values:
            self._values[id(data)] = data, data.copy("K")
        self._keep([target, target._base])
        if storage not in self._versions:
            self._versions[storage] = storage.version
            self._keep(view() for view in storage.views or ())

    def _keep(self, tensors: Iterable[Tensor | None]) -> None:
        for tensor in tensors:
            if tensor is not None:
                memory = tensor._data, tensor._storage, tensor._base
                self._tensors.setdefault(id(tensor), (tensor, tensor._edge, memory))

    def before_write(self, array: TensorArray) -> None:
        if array._order > self._start:
            self._arrays.setdefault(array, array._slots)

    def before_backward(self, root: Edge) -> None:
        if any(node.order > self._start for node, _ in edges_leaving([root], self._start)):
            raise GradError(
                "while_loop: the body calls backward(), which checkpoint_every would repeat, "
                "adding to each grad twice. Use gradsmith.grad there, or drop checkpoint_every."
            )

    def undo(self) -> None:
        for data, values in reversed(self._values.values()):
            np.copyto(data, values)
        for storage, version in self._versions.items():
            storage.version = version
        for tensor, edge, memory in self._tensors.values():
            tensor._data, tensor._storage, tensor._base = memory
            if tensor._base is None and tensor._edge != edge:
                _move_history(tensor, edge)
        for tensor, edge, _ in self._tensors.values():
            _set_edge(tensor, edge)  # for the views, which would else get new histories
        for array, slots in self._arrays.items():
            array._slots = slots
        for edge, known in self._hooks.items():
            hooks = _hooks_at(edge)
            for key in hooks.keys() - known:
                del hooks[key]


def _hooks_at(edge: tuple[GradNode, int]) -> dict[object, Any]:
    node, output = edge
    return node.hooks[output].functions if node.hooks and output in node.hooks else {}
