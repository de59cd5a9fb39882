"""A short digest of all that a backward pass through some nodes depends on."""

from __future__ import annotations

import enum
import hashlib
import marshal
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.node import GradNode
from gradsmith_runtime.tensors.tensor import Tensor

# What the engine keeps on every node changes no gradient.
_NOT_RECORDED = set(GradNode.__slots__)


class Fingerprint:
    """Takes in nodes and values. Those must stay alive and unchanged until `digest`."""

    def __init__(self) -> None:
        self._parts: list[Any] = []
        # Each step saves the same weights, and has the same shapes and attributes.
        self._checksums: dict[int, int] = {}
        self._plain: dict[Any, Any] = {}
        self._fields: dict[type, list[str]] = {}

    def add(self, value: Any) -> None:
        try:
            plain = self._plain.get(value)
        except TypeError:  # a list or a slice
            plain = self._as_plain(value)
        if plain is None:
            plain = self._plain[value] = self._as_plain(value)
        self._parts.append(plain)

    def add_numbers(self, numbers: list[int]) -> None:
        self._parts.append(numbers)

    def add_node(self, node: GradNode) -> None:
        """Its kind, shapes, attributes and saved tensors."""
        kind = type(node)
        if (fields := self._fields.get(kind)) is None:
            fields = self._fields[kind] = _fields_of(kind)
        self.add((kind, *[getattr(node, field, None) for field in fields]))
        if kind.wrapper_slots:
            for saved in node.data_wrappers():
                is_intact = saved._storage.version == saved.version and saved.data is not None
                self._parts.append(self._checksum(saved.data) if is_intact else None)

    def digest(self) -> bytes:
        # Later versions of the format depend on which objects are shared.
        return hashlib.blake2b(marshal.dumps(self._parts, 2), digest_size=16).digest()

    def _checksum(self, array: Any) -> int:
        if (known := self._checksums.get(id(array))) is None:
            known = self._checksums[id(array)] = _checksum(array)
        return known

    def _as_plain(self, value: Any) -> Any:
        if value is None or type(value) in (int, float, bool, str, bytes):
            return value
        if isinstance(value, tuple | list):
            return [self._as_plain(item) for item in value]
        if isinstance(value, np.dtype):
            return value.str
        if isinstance(value, type):
            return id(value)
        if isinstance(value, Tensor | np.ndarray):
            array = value._data if isinstance(value, Tensor) else value
            return array.shape, array.dtype.str, self._checksum(array)
        if isinstance(value, slice | enum.Enum | np.generic):
            return repr(value)
        fields = [*_slots_of(type(value)), *getattr(value, "__dict__", ())]
        return self._as_plain([type(value), *[getattr(value, name, None) for name in fields]])


def _slots_of(kind: type) -> Iterable[str]:
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    return (name for name in slots if name not in _NOT_RECORDED)


def _fields_of(kind: type[GradNode]) -> list[str]:
    if kind.has_steps:
        return ["fingerprint"]  # the steps have the rest
    return [name for name in _slots_of(kind) if name not in kind.wrapper_slots]


def _checksum(array: Array) -> int:
    if not array.flags.c_contiguous:
        # One of each, where the array is broadcast.
        distinct = tuple([slice(None if stride else 1) for stride in array.strides])
        array = np.ascontiguousarray(array[distinct])
    return zlib.crc32(array.data)
